"""Check for deployment mistakes that vLLM's engine cannot see or does not refuse."""
