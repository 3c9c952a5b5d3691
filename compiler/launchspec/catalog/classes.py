"""Look up the keyword arguments of vLLM's engine classes."""

from __future__ import annotations

from functools import cache

from launchspec.catalog.model import Catalog
from launchspec.catalog.store import built_in_section, release_name

CLASSES = "LLM", "EngineArgs", "AsyncEngineArgs"
# Ray Serve shares these out between AsyncEngineArgs and the API server's settings.
ENGINE_KWARGS = "engine_kwargs"


@cache
def keywords_of(catalog: Catalog, name: str) -> frozenset[str]:
    """Return the keywords that the class takes in this release, or none if they are not known."""
    history, release = built_in_section("classes"), release_name(catalog.release) or ""
    table = catalog.classes or (history.section("classes", release) if release in history.releases else {})
    owners = "EngineArgs", "AsyncEngineArgs" if name == ENGINE_KWARGS else name
    found = {keyword for owner, _, keyword in (one.partition(".") for one in table) if owner in owners}
    if found and name == ENGINE_KWARGS:
        found |= {flag.replace("-", "_") for flag in catalog.flags}
    return frozenset(found)
