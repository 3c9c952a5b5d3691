"""Build the catalog of a vLLM release or fork, and write it to a file."""

from __future__ import annotations

import os
import sys

from launchspec._rules import Rule
from launchspec.catalog import build
from launchspec.catalog.model import Catalog
from launchspec.catalog.store import read_history, release_order, write_history
from launchspec.load.source import read_file
from launchspec.write.atomic import replace_file


def build_catalog(
    source: str, output: str, *, add: bool = False, release: str | None = None, python: str = sys.executable
) -> Catalog:
    """Probe a wheel, a source tree or "installed", and write its catalog. `add` keeps the file's others."""
    # Read first: the probe is slow, and a file that is no catalog must not be overwritten.
    present = os.path.exists(output) and os.path.getsize(output) > 0
    others = list(read_history(read_file(output)).catalogs()) if present else []
    if len(others) > 1 and not add:
        raise Rule.USAGE.error(f"{output} holds {len(others)} releases", hint="keep them with --add")
    catalog = Catalog(**build.probe_release(source, python))
    catalog.release = release or catalog.release
    if add and not release_order(catalog.release):
        hint = "name it with --release, such as 0.25.0+fork"
        raise Rule.USAGE.error(f'the version "{catalog.release}" cannot be put in order', hint=hint)
    kept = [other for other in others if add and other.release != catalog.release]
    replace_file(output, write_history([*kept, catalog]))
    return catalog
