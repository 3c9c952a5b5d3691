"""Whether a vLLM release would take a launch's flags and variables."""
