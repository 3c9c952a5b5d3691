"""Find and render Jinja templates, with the values that all of them get. Template files are trusted code."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.bccache import Bucket, BytecodeCache

from launchspec.base.late_text import Late, Parts, literal_text
from launchspec.base.memo import Memo
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.source import Folder, Source
from launchspec.base.yaml_tree import map_leaves
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.quoting import comments
from launchspec.pipeline.render.snapshot import Snapshot
from launchspec.pipeline.render.templating.filters import FILTERS, StartTimeText
from launchspec.pipeline.resolve.launch.model import Launch, Target, Value
from launchspec.pipeline.resolve.sections.targets import NOWHERE

BUILT_IN = Folder(Path(__file__).parents[3] / "templates")
# Relative to the specs folder. The first folder that has a template wins.
_USER_FOLDERS = ("templates", "../templates")
GUARDS = "shell/guards.sh.j2"
# In `names_used`, marks a template that includes another by a computed name, and so may read any value.
# The names and the templates that each template's text refers to. `import` compiles a project for every file.
_PARSED_NAMES: dict[str, tuple[list[str], list[str | None]]] = {}
_ANY_NAME = "*"

# docs/reference/templates.md lists these.
LAUNCH_VALUES: dict[str, Callable[[Launch], object]] = {
    "name": lambda launch: launch.name,
    "node": lambda launch: launch.node or "",
    "stem": lambda launch: launch.stem,
    "axes": lambda launch: dict(launch.axes),
    "tables": lambda launch: launch.table_paths,
    "needs_runtime": lambda launch: launch.needs_runtime,
}
SNAPSHOT_VALUES: dict[str, Callable[[Snapshot], object]] = {
    "options": lambda snapshot: _data(snapshot.target.options, snapshot.target.at),
    "vars": lambda snapshot: _texts(snapshot.vars),
    "env": lambda snapshot: _texts(snapshot.env),
    "args": lambda snapshot: [_text(w, value.at) for value in snapshot.serve.values() for w in value.words],
    "serve": lambda snapshot: {key: _data(v.data, v.at) for key, v in snapshot.serve.items()},
    "container": lambda snapshot: {key: _data(v.data, v.at) for key, v in snapshot.container.items()},
}


class _MemoryCache(BytecodeCache):
    """The templates that this process has compiled. `import` and `--watch` compile a project many times."""

    def __init__(self) -> None:
        self._code: dict[tuple[str, str], CodeType | None] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key, bucket.checksum] = bucket.code


_BYTECODE = _MemoryCache()


class Templates:
    """The templates of one run. A user's file replaces the built-in one of its name."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._files: dict[str, SourceFile] = {}
        # Cached, since each launch with its own `targets` gets a writer, and each writer calls this.
        self.names_used = Memo(self._read_names)
        # The user's templates: name to path from the specs folder.
        self.user_paths = {
            path.removeprefix(f"{folder}/"): path
            for folder in reversed(_USER_FOLDERS)
            for path in source.files(folder)
            if path.endswith(".j2")
        }
        # A top-level template belongs to the target that its name starts with, up to the first dot.
        self.by_target: dict[str, list[str]] = {}
        for file in sorted(file for file in self.user_paths if "/" not in file):
            self.by_target.setdefault(file.split(".")[0], []).append(file)
        self.environment = Environment(
            loader=FunctionLoader(self._load),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            optimized=False,
            bytecode_cache=_BYTECODE,
        )
        self.environment.globals = {
            name: self.environment.globals[name] for name in ("range", "dict", "namespace")
        }
        self.environment.filters.update(FILTERS)
        self._template = cache(self.environment.get_template)

    def _load(self, name: str) -> tuple[str, str, None]:
        file = self._source.read(self.user_paths[name]) if name in self.user_paths else BUILT_IN.read(name)
        self._files[file.name] = file
        return file.text, file.name, None

    def render(self, name: str, values: dict[str, Any]) -> str:
        try:
            template = self._template(name)
            # This is `Template.render` without its copies of the values, for speed.
            context = template.new_context(values | self.environment.globals, shared=True)
            try:
                return "".join(template.root_render_func(context))
            except Exception:
                self.environment.handle_exception()
        except Exception as error:
            raise self._as_spec_error(name, error) from None

    def call_macro(self, name: str, macro: str, *arguments: object) -> str:
        """Return the output of a macro of the template `name`."""
        try:
            return str(getattr(self._template(name).module, macro)(*arguments))
        except Exception as error:
            raise self._as_spec_error(name, error) from None

    def _read_names(self, first: str) -> frozenset[str]:
        """Return the names that a template reads, also through the user's templates that it includes."""
        names: set[str] = set()
        queue = [first]
        for file in queue:
            try:
                text, path, _ = self._load(file)
                if text not in _PARSED_NAMES:
                    tree = self.environment.parse(text, file, path)
                    used = [node.name for node in tree.find_all(nodes.Name)]
                    _PARSED_NAMES[text] = used, list(meta.find_referenced_templates(tree))
            except TemplateSyntaxError as error:
                raise self._as_spec_error(file, error) from None
            used, referenced = _PARSED_NAMES[text]
            names.update(used)
            if None in referenced:
                names.add(_ANY_NAME)
            queue += [name for name in referenced if name and name in self.user_paths and name not in queue]
        return frozenset(names)

    def _as_spec_error(self, name: str, error: Exception) -> SpecError:
        frames = traceback.extract_tb(error.__traceback__)
        places = [
            Position(self._files[f.filename], f.lineno or 1) for f in frames if f.filename in self._files
        ]
        if isinstance(error, SpecError):
            # A filter does not know where plain text came from, so the error points at the template's line.
            here = tuple(places[-1:])
            return SpecError(
                p._replace(positions=here) if NOWHERE in p.positions else p for p in error.problems
            )
        reason = error.message if isinstance(error, TemplateSyntaxError) else error
        return Rule.BAD_TARGET_TEMPLATE.error(f"the template {name} failed: {reason}", *places[-1:])


class _ShellSection(dict[str, Any]):
    """A section in a shell file's template. Printed whole, it would put Python's syntax into the script."""

    def __str__(self) -> str:
        raise TypeError("a section is not shell code; write {{ statements.env }} or {{ statements.vars }}")


class Layout:
    """Renders a target's file from its template, which is `<target>.j2` by default."""

    def __init__(self, target: Target, templates: Templates, template: str = "") -> None:
        self._target = target
        self._templates = templates
        self._template = template or f"{target.name}.j2"
        # A value is computed only if the template reads it, since most cost more than the rest of a file.
        self.names = templates.names_used(self._template)
        self._launch_values = [(name, make) for name, make in LAUNCH_VALUES.items() if self._reads(name)]
        self._snapshot_values = [(name, make) for name, make in SNAPSHOT_VALUES.items() if self._reads(name)]

    def _reads(self, name: str) -> bool:
        return name in self.names or _ANY_NAME in self.names

    def output(self, file: str, subject: Launch | Snapshot, header: str = "", **extra: object) -> Output:
        """Render `launch/<file>`. `extra` are this target's own values. `header` defaults to one line."""
        launch = subject.launch if isinstance(subject, Snapshot) else subject
        values: dict[str, Any] = {name: make(launch) for name, make in self._launch_values}
        if self._snapshot_values:
            snapshot = subject if isinstance(subject, Snapshot) else Snapshot(launch, self._target)
            values.update((name, make(snapshot)) for name, make in self._snapshot_values)
            if "statements" in extra:
                values.update({name: _ShellSection(values[name]) for name in values.keys() & {"vars", "env"}})
        values.update(extra, header=header or comments.header(launch.spec))
        return Output(f"launch/{file}", self._templates.render(self._template, values).encode(), launch.at)


def _text(parts: Parts, at: Position) -> str | StartTimeText:
    text = literal_text(parts)
    return StartTimeText(parts, at) if text is None else text


def _texts(section: Mapping[str, Value]) -> dict[str, str | StartTimeText]:
    return {key: _text(value.parts, value.at) for key, value in section.items()}


def _data(data: Any, at: Position) -> Any:
    return map_leaves(data, lambda leaf: _text(leaf.parts, at) if isinstance(leaf, Late) else leaf)
