"""Readers of the env files and scripts of bash, Compose and Docker. They run nothing."""
