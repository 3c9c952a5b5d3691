"""The specs' JSON Schema for editors, and the reference pages."""

from __future__ import annotations

import contextlib
import json
import os
import re

from launchspec._rules import Rule
from launchspec.catalog.store import load_catalog
from launchspec.diagnostics import Report, SpecError
from launchspec.load._paths import has_specs
from launchspec.load.documents import load_documents
from launchspec.load.source import MAX_FILE_BYTES, Folder
from launchspec.load.tree import Map, Real
from launchspec.validate.editor import editor_schema
from launchspec.write.atomic import replace_file

# The schema's title, or the note at the top of a page.
_OURS = re.compile(rb'"title":\s*"launchspec"|\A# [^\n]*\s+<!-- Written by `make docs`')


def schema_text(specs: str, release: str | None = None) -> str:
    """The schema with the flags of `release`, else of the one that the specs name, else of the newest."""
    return json.dumps(editor_schema(release or _release_of(Folder(specs))), indent=1) + "\n"


def save(path: str, text: str) -> None:
    """Write the schema or a page, but over nothing else."""
    if os.path.isfile(path):
        with open(path, "rb") as stream:
            content = stream.read(MAX_FILE_BYTES)
        if content.strip() and not _OURS.search(content):
            raise Rule.FILE_IN_THE_WAY.error(
                f"{path} exists, and this command did not write it", hint="choose another name, or delete it"
            )
    replace_file(path, text.encode())


def _release_of(source: Folder) -> str | None:
    """The project's release, else the first that a document names. Specs with errors need a schema too."""
    documents = load_documents(source, Report()) if has_specs(source) else []
    for document in sorted(documents, key=lambda document: document.kind != "project"):
        release = document.data.get("vllm")
        if isinstance(release, Map):
            release = None if "catalog" in release else release.get("release")
        if isinstance(release, str | Real):
            with contextlib.suppress(SpecError):
                return load_catalog(str(release)).release
    return None
