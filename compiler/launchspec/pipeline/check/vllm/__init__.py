"""Check a launch's flags and variables against its vLLM release."""
