"""The entry point that vLLM loads in each of its processes."""


def register() -> None:
    """Nothing to install yet."""
