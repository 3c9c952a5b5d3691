"""Evaluate expressions as far as constants, strings, lists and dicts go."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from launchspec.base.late_text import Variable
from launchspec.scan.python.values import Value, either, listed, one_item, string, updated
from launchspec.shell.approximate import BREAK, unsplit
from launchspec.shell.traced import GAP, Traced, split_words

_FORMAT_FIELD = re.compile(r"\{\{|\}\}|\{[^{}]*\}")
_UNCHANGED_BY = frozenset(("str", "list", "tuple", "copy", "deepcopy", "dedent", "strip", "quote"))


def name_of(node: ast.expr) -> str:
    """Return a name such as `a.b.c`, or "" for any other expression."""
    if isinstance(node, ast.Attribute):
        return f"{owner}.{node.attr}" if (owner := name_of(node.value)) else ""
    return node.id if isinstance(node, ast.Name) else ""


class Expressions:
    """`look_up` gives a name's value, and `on_call` sees each call and may give its result."""

    def __init__(
        self,
        source: Traced,
        look_up: Callable[[str], Value | None],
        on_call: Callable[[ast.Call, list[Value], Value], Value | None],
        on_dict: Callable[[Value], None],
    ) -> None:
        self._source, self._look_up, self._on_call, self._on_dict = source, look_up, on_call, on_dict
        self._lines = source.text.split("\n")
        self._starts = [0, *(found.end() for found in re.finditer("\n", source.text))]

    def written(self, node: ast.expr | ast.keyword | ast.stmt) -> Traced:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._source[self._offset(node.lineno, node.col_offset) : end]

    def _offset(self, line: int, byte: int) -> int:
        text = self._lines[line - 1]
        return self._starts[line - 1] + (
            byte if text.isascii() else len(text.encode()[:byte].decode(errors="ignore"))
        )

    def unknown(self, node: ast.expr) -> Value:
        name = name_of(node)
        return Value("string", self.written(node).gap(Variable(name)) if name else self.written(node).gap())

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(str(text)):
                return string(self.written(node).decoded(text))
            case ast.Constant(None | bool() | int() | float() as data):
                return Value("constant", self.written(node).with_text(str(data)), data)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as data)):
                return Value("constant", self.written(node), -data)
            case ast.Name() | ast.Attribute() if name := name_of(node):
                return self._look_up(name) or self.unknown(node)
            case ast.JoinedStr():
                return self._formatted(node)
            case ast.List(items) | ast.Tuple(items):
                values = [
                    (one, self.value(one.value if isinstance(one, ast.Starred) else one)) for one in items
                ]
                words = [v.items if isinstance(one, ast.Starred) else v.word for one, v in values]
                return listed(self.written(node), words)
            case ast.Dict():
                return self._dict(node)
            case ast.BinOp(left, operator, right):
                return self.combined(self.value(left), operator, self.value(right)) or self.unknown(node)
            case ast.IfExp(test, body, other):
                self.value(test)
                return either([self.value(body), self.value(other)])
            case ast.Subscript(owner, ast.Constant(str(key))):
                found = self.value(owner)
                is_there = found.kind == "dict" and key in found.data
                return found.data[key].value if is_there else self.unknown(node)
            case ast.DictComp(
                ast.Name(), _, [ast.comprehension(iter=ast.Call(ast.Attribute(owner, "items")))]
            ):
                # It may filter any of the items out.
                return either([self.value(owner), Value("dict", self.written(node), {})])
            case ast.Call():
                return self._call(node)
            case ast.Await(inner):
                return self.value(inner)
        self.visit(node)
        return self.unknown(node)

    def visit(self, node: ast.AST) -> None:
        """Evaluate the expressions within a node, for the calls in them."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.value(child)
            else:
                self.visit(child)

    def combined(self, left: Value, operator: ast.operator, right: Value) -> Value | None:
        kinds = {left.kind, right.kind}
        if isinstance(operator, ast.BitOr) and left.kind == "dict":
            return updated(left, right)
        if isinstance(operator, ast.Mod) and left.kind == "string":
            return string(left.text.sub(r"%(\(\w+\))?[\d.]*[sdfr]", lambda _: GAP))
        if not isinstance(operator, ast.Add) or kinds & {"constant", "dict"}:
            return None
        if "list" in kinds:
            return listed(left.text, [left.items, right.items])
        return None if left.is_unknown and right.is_unknown else string(left.text + right.text)

    def _formatted(self, node: ast.JoinedStr) -> Value:
        """Before Python 3.12, the parts of an f-string have no positions of their own."""
        rest, pieces = self.written(node), []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                known = None if part.format_spec else self._look_up(name_of(part.value))
                pieces.append(known.word if known else rest.gap(Variable(name_of(part.value) or "...")))
            elif isinstance(part, ast.Constant):
                pieces.append(text := rest.decoded(str(part.value)))
                rest = rest[max(0, text[-1:].start - rest.start) :]
        return string(rest.join(pieces))

    def _dict(self, node: ast.Dict) -> Value:
        result = Value("dict", self.written(node), {})
        for key, inner in zip(node.keys, node.values, strict=True):
            value = self.value(inner)
            result = updated(result, one_item(self.value(key), value) if key else value)
        self._on_dict(result)
        return result

    def _call(self, node: ast.Call) -> Value:
        values = [self.value(one.value if isinstance(one, ast.Starred) else one) for one in node.args]
        keywords = Value("dict", self.written(node), {})
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg:
                value = one_item(string(self.written(keyword)[: len(keyword.arg)]), value)
            keywords = updated(keywords, value)
        self._on_dict(keywords)
        function = node.func
        name = function.attr if isinstance(function, ast.Attribute) else name_of(function)
        is_method = isinstance(function, ast.Attribute) and name_of(function.value) not in (
            "shlex",
            "copy",
            "textwrap",
        )
        owner = self.value(function.value) if isinstance(function, ast.Attribute) and is_method else None
        if result := self._on_call(node, values, keywords):
            return result
        subject = owner or next(iter(values), None)
        if name == "dict" and not owner:
            base = Value("dict", keywords.text, {})
            return updated(updated(base, subject) if subject else base, keywords)
        return (subject and self._builtin(name, subject, values[:1] if owner else [])) or self.unknown(node)

    def _builtin(self, name: str, subject: Value, arguments: list[Value]) -> Value | None:
        if name in _UNCHANGED_BY:
            return string(subject.word) if name == "str" else subject
        if (
            name == "split"
            and subject.kind == "string"
            and not any(one.text.text.strip() for one in arguments)
        ):
            return listed(subject.text, split_words(subject.text))
        if name == "format" and subject.kind == "string":
            return string(subject.text.sub(_FORMAT_FIELD, lambda f: f[0][0] if f[0] in ("{{", "}}") else GAP))
        words = arguments[0] if arguments and not subject.text.text.strip(" \\\n") else subject
        if name == "join" and words.kind == "list":
            return string(unsplit(words.text.sub(rf"(?<={BREAK})\{{[^{BREAK}]*", lambda _: GAP)))
        return None
