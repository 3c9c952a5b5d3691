"""Find each start of vLLM in a file that a team already has. Nothing is run."""
