"""The `compose-env` target: an env file for a Compose file that the user keeps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from launchspec._rules import Rule
from launchspec.diagnostics import Position
from launchspec.load.parts import Part, Parts, join_parts, literal_text
from launchspec.render._quoting import compose as compose_text
from launchspec.render._quoting import shell
from launchspec.render.mounts import CONTAINER_ROOT, RUNTIME_FOLDER, Mounts
from launchspec.render.output import Output
from launchspec.render.snapshot import Snapshot
from launchspec.render.templates import Templates
from launchspec.resolve._launch.model import Launch, Target, Value
from launchspec.resolve._launch.text import WHITESPACE
from launchspec.resolve._layers.reader import serve_path


class _Line(NamedTuple):
    name: str
    parts: Parts
    at: Position


class Writer:
    holds = ("vars", "env", "serve")

    def __init__(self, target: Target, templates: Templates) -> None:
        self._target = target
        self._templates = templates
        self._quoted = target.options.get("quote") == "shell"
        self._mapped = {
            name: serve_path(key.removeprefix("serve."))[0]
            for name, key in target.options.get("map", {}).items()
        }

    def render(self, launch: Launch) -> Iterator[Output]:
        mounts = Mounts(launch, self._target)
        snapshot = mounts.snapshot
        if mounts.runtime:
            snapshot.put_first_on_python_path(f"{CONTAINER_ROOT}/{RUNTIME_FOLDER}")
        name = f"{launch.stem}.compose.env"
        usage = [f"docker compose --env-file {name} up"]
        if mounts.paths:
            usage.append(f"Mount these, from the folder above this file, under {CONTAINER_ROOT}:")
            usage += (f"  {path}" for path in mounts.paths)
        if launch.needs_runtime and launch.serve:
            usage.append("Give vLLM the arguments below: one of them loads the runtime.")
        lines = [
            f"{line.name}={compose_text.env_value(line.parts, line.at)}"
            for line in _distinct(self._lines(snapshot))
        ]
        values = {"header": snapshot.heading(*usage), "lines": lines}
        yield Output(f"launch/{name}", self._templates.render("compose-env.j2", values).encode(), launch.at)

    def _lines(self, snapshot: Snapshot) -> Iterator[_Line]:
        options = self._target.options
        yield from (_Line(key, value.parts, value.at) for key, value in snapshot.vars.items())
        if "pack" in options:
            pairs = ((k, v, [join_parts((f"{k}=", *v.parts))]) for k, v in snapshot.env.items())
            yield self._packed(options["pack"], pairs)
        else:
            yield from (_Line(key, value.parts, value.at) for key, value in snapshot.env.items())
        for name, key in self._mapped.items():
            if setting := snapshot.launch.serve.get(key):
                yield _Line(name, snapshot.serve[key].parts if key in snapshot.serve else (), setting.at)
        if snapshot.launch.serve:
            rest = (
                (k, v, list(v.words)) for k, v in snapshot.serve.items() if k not in self._mapped.values()
            )
            yield self._packed(options.get("args", "SERVE_ARGS"), rest)

    def _packed(self, name: str, settings: Iterable[tuple[str, Value, list[Parts]]]) -> _Line:
        spaced: list[Part] = []
        for key, value, words in settings:
            for word in words:
                texts = (part if isinstance(part, str) else part.default or "" for part in word)
                if not self._quoted and (not word or any(map(WHITESPACE.search, texts))):
                    raise Rule.TARGET_CANNOT_HOLD.error(
                        f"{key} {'holds whitespace' if word else 'is empty'}, "
                        f"but the words of {name} are unquoted",
                        value.at,
                        hint="for a Compose command, or a launcher that uses eval, write "
                        "targets: {compose-env: {quote: shell}}",
                    )
                spaced += " ", *(_shell_quoted(word) if self._quoted else word)
                compose_text.interpolate(word, value.at)  # so that a refusal names this line
        return _Line(name, join_parts(spaced[1:]), self._target.at)


def _shell_quoted(word: Parts) -> Iterator[Part]:
    if (text := literal_text(word)) is not None:
        yield shell.quote(text)
        return
    yield "'"
    for part in word:
        if isinstance(part, str):
            yield part.replace("'", "'\\''")
        else:
            yield part._replace(default=part.default and part.default.replace("'", "'\\''"))
    yield "'"


def _distinct(lines: Iterable[_Line]) -> Iterable[_Line]:
    found: dict[str, _Line] = {}
    for line in lines:
        first = found.setdefault(line.name, line)
        if first.parts != line.parts:
            raise Rule.VARIABLE_CLASH.error(
                f"{line.name} would get two values, but a Compose env file has only one",
                *dict.fromkeys((first.at, line.at)),
                hint="rename one of them",
            )
    return found.values()
