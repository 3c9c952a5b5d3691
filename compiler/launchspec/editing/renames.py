"""Renames a flag or variable, or changes the vLLM release, in a spec's text. Every other character stays.

This goes by the text alone, line ends as saved. The caller proves that the result means what it should.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from launchspec.resolve._layers.reader import serve_path

Node = Any
Path = tuple[str, ...]
# Start, end, new text.
Splice = tuple[int, int, str]

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_LINE_END = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
OPPOSITE = {"true": "false", "false": "true"}


class NotEditable(Exception):
    """The text says why."""


def path_of(name: str) -> Path:
    return ("env", name) if name.startswith("VLLM_") else ("serve", *name.split("."))


def rename(text: str, old: str, new: str, opposite: bool = False) -> str:
    """In every layer and every switch's `sets`. A variable that becomes a flag moves to `serve`."""
    # Lines are moved whole, so the last one needs an end meanwhile.
    added = "" if text.endswith(("\n", "\r")) else _newline(text)
    text += added
    while splices := next(_Spec(text).renames(path_of(old), path_of(new), opposite), None):
        text = _apply(text, splices)
    return text.removesuffix(added)


def set_release(text: str, release: str) -> str:
    """Wherever a layer names one, unless it names a catalog file too."""
    spec, splices = _Spec(text), set()
    for layer in spec.layers():
        node = _get(layer, "vllm")
        if _pairs(node):
            node = None if _get(node, "catalog") else _get(node, "release")
        if isinstance(node, yaml.ScalarNode) and node.value != "null":
            splices.add(spec.respell(node, release))
    return _apply(text, list(splices))


def _apply(text: str, splices: list[Splice]) -> str:
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _newline(text: str) -> str:
    first = re.search("\r\n?|\n", text)
    return first[0] if first else "\n"


def _pairs(node: Node) -> list[tuple[Node, Node]]:
    return node.value if isinstance(node, yaml.MappingNode) else []


def _get(node: Node, name: str) -> Node:
    return next((value for key, value in _pairs(node) if key.value == name), None)


def _values(node: Node) -> list[Node]:
    return [value for _, value in _pairs(node)]


class _Spec:
    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0, *(match.end() for match in _LINE_END.finditer(text)), len(text)]

    def layers(self) -> Iterator[Node]:
        try:
            pending = list(yaml.compose_all(self.text, _Loader))
        except yaml.YAMLError:
            raise NotEditable("its value cannot be moved as it is written") from None
        for layer in pending:
            yield layer
            pending += (option for axis in _values(_get(layer, "matrix")) for option in _values(axis))
            pending += _values(_get(layer, "nodes"))
            pending += filter(None, (_get(switch, "also") for switch in _values(_get(layer, "switches"))))

    def renames(self, old: Path, new: Path, opposite: bool) -> Iterator[list[Splice]]:
        for layer in self.layers():
            for key, value, above in self._occurrences(_get(layer, old[0]), old[:1], old):
                if old[0] != new[0]:
                    yield self._move(layer, key, value, ".".join(new[1:]))
                    continue
                if new[: len(above)] != above or (len(above) > 1 and len(new) > len(above) + 1):
                    raise NotEditable("it would have to move to another mapping")
                lead = re.match(r"-*(no[-_])?", key.value) if above == ("serve",) else None
                splices = [self.respell(key, (lead[0] if lead else "") + ".".join(new[len(above) :]))]
                if opposite and isinstance(value, yaml.ScalarNode) and value.value in OPPOSITE:
                    splices.append(self.respell(value, OPPOSITE[value.value]))
                yield splices
            for switch in _values(_get(layer, "switches")):
                sets = _get(switch, "sets")
                for target in sets.value if isinstance(sets, yaml.SequenceNode) else filter(None, [sets]):
                    section, _, name = target.value.partition(".")
                    if (section, *(serve_path(name) if section == "serve" else [name])) == old:
                        yield [self.respell(target, ".".join(new))]

    def _occurrences(self, node: Node, above: Path, old: Path) -> Iterator[tuple[Node, Node, Path]]:
        for key, value in _pairs(node):
            path = (*above, key.value)
            if above == ("serve",):
                flag, *inside = serve_path(key.value)
                path = (*above, flag.removeprefix("no-"), *inside)
            if path == old:
                yield key, value, above
            elif path == old[: len(path)]:
                yield from self._occurrences(value, path, old)

    def respell(self, scalar: Node, text: str) -> Splice:
        """Inside its quotes, and after its anchor."""
        end = self._end(scalar) - bool(scalar.style)
        start = end - len(scalar.value)
        if self.text[start:end] != scalar.value:
            raise NotEditable("it is written with escapes or over several lines")
        return start, end, text

    def _move(self, layer: Node, key: Node, value: Node, name: str) -> list[Splice]:
        env, serve = _get(layer, "env"), _get(layer, "serve")
        env_key = next(key for key, section in layer.value if section is env)
        if len(env.value) == 1 and serve is None:
            return [self.respell(env_key, "serve"), self.respell(key, name)]
        on_one_line = key.start_mark.line == value.start_mark.line == value.end_mark.line
        if not on_one_line or not (serve is None or isinstance(serve, yaml.MappingNode)):
            raise NotEditable("it cannot be moved to serve as it is written")
        entry = f"{name}: {self.text[self._start(value) : self._end(value)]}"
        into_flow = layer.flow_style if serve is None else serve.flow_style
        if env.flow_style:
            splices, lines = [self._cut_from_flow(env, key, value)], [entry]
        else:
            splices, lines = self._cut_from_block(key, value, entry, keep_comments=into_flow)
            if len(env.value) == 1:
                # A bare `env:` would be null, which removes what other layers set.
                colon = self.text.index(":", self._end(env_key)) + 1
                splices.append((colon, colon, " {}"))
        if serve is not None:
            return [*splices, self._append(serve, entry, lines)]
        section = f"serve: {{{entry}}}"
        return [
            *splices,
            self._append(layer, section, ["serve:", *(f"  {line}" for line in lines)], after=env),
        ]

    def _cut_from_flow(self, mapping: Node, key: Node, value: Node) -> Splice:
        start, end = self._start(key), self._end(value)
        if comma := re.compile(r"[ \t]*,[ \t]*").match(self.text, end):
            return start, comma.end(), ""
        before = self.text[self._start(mapping) : start]
        return start - len(before) + len(re.sub(r",[ \t]*\Z", "", before)), end, ""

    def _cut_from_block(
        self, key: Node, value: Node, entry: str, keep_comments: bool
    ) -> tuple[list[Splice], list[str]]:
        """The cut, and the entry's lines with the comments that go with it."""
        first = last = key.start_mark.line
        comment = self.text[self._end(value) : self._starts[last + 1]].rstrip()
        if keep_comments and comment:
            return [(self._start(key), self.text.index("#", self._end(value)), "")], [entry]
        while not keep_comments and self._line(first - 1).startswith(" " * key.start_mark.column + "#"):
            first -= 1
        lines = [*(self._line(number).strip() for number in range(first, last)), entry + comment]
        return [(self._starts[first], self._starts[last + 1], "")], lines

    def _append(self, mapping: Node, entry: str, lines: list[str], after: Node = None) -> Splice:
        if mapping.flow_style:
            end = self._end(mapping.value[-1][1]) if mapping.value else self._end(mapping) - 1
            return end, end, (", " if mapping.value else "") + entry
        # A block's own end lies beyond the comments that follow it.
        node = after or mapping
        while not isinstance(node, yaml.ScalarNode) and not node.flow_style:
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        end = self._starts[node.end_mark.line + bool(node.end_mark.column)]
        indent = " " * mapping.value[0][0].start_mark.column
        return end, end, "".join(indent + line + _newline(self.text) for line in lines)

    def _line(self, number: int) -> str:
        return self.text[self._starts[number] : self._starts[number + 1]]

    def _start(self, node: Node) -> int:
        return int(self._starts[node.start_mark.line] + node.start_mark.column)

    def _end(self, node: Node) -> int:
        return int(self._starts[node.end_mark.line] + node.end_mark.column)
