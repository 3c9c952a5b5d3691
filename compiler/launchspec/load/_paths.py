"""Which files are specs."""

from launchspec.load.source import Source


def is_yaml(path: str) -> bool:
    """Whether a file of this name in the specs folder is read as specs."""
    return path.lower().endswith((".yaml", ".yml"))


def has_specs(source: Source) -> bool:
    """Whether the folder holds a spec file. Loading one that holds none is an error."""
    return any(map(is_yaml, source.files()))
