"""What would lose a start, though vLLM's engine cannot see it or does not refuse it."""
