"""Whether a generated manifest has the objects of the imported one."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from launchspec.base.problems import SourceFile
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import read_documents
from launchspec.base.yaml_tree import spell
from launchspec.importer.draft import Draft
from launchspec.scan.yaml_input import as_stored

# A secret leaves these on purpose. What they then mean is proven as for any other input.
_MAY_HOLD_SECRETS = ("env", "args", "command")


def prove_manifest(draft: Draft, text: str) -> None:
    """Raise an error at the first field that would change, and so restart the pods."""
    lost_secrets = any(problem.rule == str(Rule.IMPORTED_SECRET) for problem in draft.warnings)
    generated = list(map(as_stored, read_documents(SourceFile("", text))))
    for path, was, now in _differences(draft.objects, generated, ()):
        if not (lost_secrets and any(key in path for key in _MAY_HOLD_SECRETS)):
            name = next((key for key in reversed(path) if isinstance(key, str)), "the manifest")
            message = f"{name} has {_shown(was)} here, but would be generated with {_shown(now)}"
            raise Rule.CANNOT_IMPORT.error(message, draft.places.get(("container", name), draft.at))


def _differences(old: Any, new: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (was, now) in enumerate(zip_longest(old, new)):
            yield from _differences(was, now, (*path, index))
    elif _shown(old) != _shown(new) and not (_is_unset(old, path) and _is_unset(new, path)):
        yield path, old, new


def _is_unset(value: Any, path: tuple[Any, ...]) -> bool:
    """Whether the API server reads it as not given. Another empty mapping, as in `emptyDir`, counts."""
    may_be_empty = "metadata", "labels", "annotations", "resources", "limits", "requests"
    return value in (None, "", []) or (value == {} and path[-1] in may_be_empty)


def _shown(value: Any) -> str:
    return "nothing" if value is None else json.dumps(value, default=spell)
