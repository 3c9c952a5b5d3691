"""What each vLLM release accepts: `vllm serve` flags, the keys of JSON flags, and VLLM_* variables."""

from launchspec.catalog.model import Catalog, Flag, Values
from launchspec.catalog.schema import env_properties, serve_properties
from launchspec.catalog.store import load_catalog, read_catalog, releases

__all__ = [
    "Catalog",
    "Flag",
    "Values",
    "env_properties",
    "load_catalog",
    "read_catalog",
    "releases",
    "serve_properties",
]
