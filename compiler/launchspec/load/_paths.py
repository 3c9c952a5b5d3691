"""What a file's name says about it."""


def is_yaml(path: str) -> bool:
    """Whether a file of this name in the specs folder is read as specs."""
    return path.lower().endswith((".yaml", ".yml"))
