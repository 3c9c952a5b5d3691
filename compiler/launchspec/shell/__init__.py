"""Parse and evaluate bash scripts, and the env files of bash, Compose and Docker. Nothing is run."""
