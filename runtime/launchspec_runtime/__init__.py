"""The part of launchspec that runs inside vLLM and applies the generated files."""
