"""`cache`: the one folder that keeps what a start compiles."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.base.late_text import Part, Variable
from launchspec.base.rules import Rule
from launchspec.base.value_text import from_parts, to_parts
from launchspec.pipeline.resolve.launch.model import ROOT, Cache
from launchspec.pipeline.resolve.layers.computed_values import _expand
from launchspec.pipeline.resolve.layers.edits import Edit
from launchspec.pipeline.resolve.layers.merge import Section
from launchspec_runtime import cache_layout as runtime

VARIABLE = runtime.VARIABLE
VARIABLES = (
    *(VARIABLE, runtime.START_VARIABLE, runtime.BYTECODE_VARIABLE, *runtime.PARTS),
    *("PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE"),
)
START_FOLDER = "cache"


def read(section: Section) -> Cache | None:
    entries = section.entries
    if "path" not in entries:
        if entries:
            at = next(iter(entries.values())).edit_of().key_at
            raise Rule.BAD_SETTING.error("cache needs a path", at, hint="such as path: /var/cache/vllm")
        return None
    written, at = entries["path"].data, entries["path"].at
    *before, last = to_parts(written if isinstance(written, str) else _expand(written["$expand"], at)) or (
        "",
    )
    path = to_parts(from_parts((*before, last.rstrip("/") if isinstance(last, str) else last)))
    if not path or (isinstance(path[0], str) and not path[0].startswith("/")):
        hint = 'such as /var/cache/vllm, or path: {$expand: "${HOME}/.cache/start"}'
        raise Rule.BAD_SETTING.error(
            "the cache needs the absolute path of a folder of its own", at, hint=hint
        )
    if any(isinstance(part, str) and (":" in part or not part.isprintable()) for part in path):
        message = 'the cache\'s path cannot hold ":" or a control character, which no mount can'
        raise Rule.BAD_SETTING.error(message, at, hint="choose another folder")
    volume, start, bytecode = (
        entries[key].data if key in entries else None for key in ("volume", "start", "bytecode")
    )
    return Cache(path, at, volume, start, bytecode)


def start_path(name: str) -> str:
    """Of a start cache, from the output folder or a bundle's top."""
    return f"{START_FOLDER}/{name}.zip"


def edits_for(cache: Cache) -> Iterator[Edit]:
    """The variables that point each library at the folder."""
    values: dict[str, tuple[Part, ...]] = {VARIABLE: cache.path}
    values |= {name: (*cache.path, f"/{part}") for name, part in runtime.PARTS.items()}
    if cache.bytecode:
        values |= {
            "PYTHONPYCACHEPREFIX": (*cache.path, f"/{runtime.BYTECODE}"),
            "PYTHONDONTWRITEBYTECODE": (),
        }
    elif cache.bytecode is not None:
        values[runtime.BYTECODE_VARIABLE] = ("0",)
    if cache.start:
        values[runtime.START_VARIABLE] = (Variable(ROOT), f"/{start_path(cache.start)}")
    for name, parts in values.items():
        yield Edit(("env", name), "set", from_parts(parts), cache.at, cache.at)
