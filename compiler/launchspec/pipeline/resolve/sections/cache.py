"""Read `cache`, the one folder for everything that vLLM compiles at start."""

from __future__ import annotations

from collections.abc import Container, Iterator

from launchspec.base.late_text import Part, Variable, join_parts
from launchspec.base.rules import Rule
from launchspec.base.value_text import from_parts, to_parts
from launchspec.pipeline.resolve.launch.model import ROOT, Cache
from launchspec.pipeline.resolve.layers.computed_values import parse_expand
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
    if not section.has_required(
        "path", Rule.BAD_SETTING, "cache needs a path", "such as path: /var/cache/vllm"
    ):
        return None
    written, at = section.get("path"), section.entries["path"].at
    parts = to_parts(written if isinstance(written, str) else parse_expand(written["$expand"], at))
    *before, last = parts or ("",)
    path = join_parts((*before, last.rstrip("/") if isinstance(last, str) else last))
    if not path or (isinstance(path[0], str) and not path[0].startswith("/")):
        hint = 'such as /var/cache/vllm, or path: {$expand: "${HOME}/.cache/start"}'
        raise Rule.BAD_SETTING.error(
            "the cache needs the absolute path of a folder of its own", at, hint=hint
        )
    if any(isinstance(part, str) and (":" in part or not part.isprintable()) for part in path):
        message = 'the cache\'s path cannot hold ":" or a control character, since it could not be mounted'
        raise Rule.BAD_SETTING.error(message, at, hint="choose another folder")
    return Cache(path, at, section.get("volume"), section.get("start"), section.get("bytecode"))


def start_path(name: str) -> str:
    """Return a start cache's path, relative to the output folder or the top of a bundle."""
    return f"{START_FOLDER}/{name}.zip"


def edits_for(cache: Cache, env: Container[str]) -> Iterator[Edit]:
    """Yield the edits of `env` that point each library at the cache folder, given the launch's own `env`."""
    values: dict[str, tuple[Part, ...]] = {VARIABLE: cache.path}
    for name, part in runtime.PARTS.items():
        if not (name in runtime.OPTIONAL_PARTS and name in env):
            values[name] = (*cache.path, f"/{part}")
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
