"""Go through a program's statements to its calls of vLLM's classes, and to the commands that it builds."""

from __future__ import annotations

import ast
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from launchspec.catalog.classes import CLASSES, ENGINE_KWARGS
from launchspec.scan.command import LOGS, MENTIONS_START
from launchspec.scan.model import Search
from launchspec.scan.python.expressions import Expressions, name_of
from launchspec.scan.python.values import Item, Value, either, listed, one_item, updated
from launchspec.shell.approximate import BREAK
from launchspec.shell.traced import Assignment, Traced

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_RUNS = re.compile(r"subprocess\..*|asyncio\.create_subprocess_\w+|os\.(system|popen|exec\w+)")
_SHOWS = re.compile(
    rf"{LOGS.pattern}|\w*(Error|Exception|Warning)|echo|exception|add_argument|option|Field", re.I
)
_SETS_VARIABLES = re.compile(r"(.*\.)?(env|environ)(\.update)?").fullmatch


class ClassCall(NamedTuple):
    name: str
    written: Traced
    keywords: Value
    is_guarded: bool  # a TypeError is caught


class Command(NamedTuple):
    value: Value
    is_run: bool


class Program:
    """Every function is read once, with unknown parameters and with the module's last values."""

    def __init__(self, search: Search, source: Traced, tree: ast.Module) -> None:
        self.calls: list[ClassCall] = []
        self.commands: dict[int, Command] = {}  # the last value of each, by the place that names vLLM
        self.env: dict[str, Assignment] = {}
        self.strings: list[str] = []  # those that name vLLM, among which may be its pin
        self._search = search
        self._expressions = Expressions(
            source, lambda name: self._values.get(name), self._called, self._built
        )
        self._imports = dict(_imports(tree))
        self._module: dict[str, Value] = {}
        self._attributes: dict[str, Value] = {}  # of `self`
        self._values: ChainMap[str, Value] = ChainMap(self._module)
        self._returned: list[Value] = []
        self._results: dict[_Function, Value | None] = {}
        self._is_guarded = False
        functions = [node for node in ast.walk(tree) if isinstance(node, _Function)]
        self._by_name = {node.name: node for node in functions}
        self._block(tree.body)
        for node in ast.walk(tree):
            for name in node.names if isinstance(node, ast.Global) else ():
                self._module.pop(name, None)
        for function in functions:
            self._result_of(function)

    def _result_of(self, function: _Function) -> Value | None:
        if function not in self._results:
            self._results[function] = None
            outer = self._values, self._returned, self._is_guarded
            here = Value("string", self._expressions.written(function).gap())
            parameters = (one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg))
            self._values = ChainMap(dict.fromkeys(parameters, here), self._attributes, self._module)
            self._returned, self._is_guarded = [], False
            self._block(function.body)
            if function.name == "__init__":
                self._attributes = {k: v for k, v in self._values.maps[0].items() if k.startswith("self.")}
            self._results[function] = either(self._returned) if self._returned else None
            self._values, self._returned, self._is_guarded = outer
        return self._results[function]

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._search.spend(0)
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        evaluate = self._expressions.value
        match node:
            case ast.Assign(targets, value):
                result = evaluate(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, _, value) if value:
                self._assign(target, evaluate(value))
            case ast.AugAssign(target, operator, value):
                combined = self._expressions.combined(evaluate(target), operator, evaluate(value))
                self._assign(target, combined or self._expressions.unknown(target))
            case ast.Delete(targets):
                for target in targets:
                    if isinstance(target, ast.Subscript):
                        self._remove(name_of(target.value), evaluate(target.slice))
            case ast.Return(value) if value:
                self._returned.append(self._noted(evaluate(value)))
            case ast.Expr(ast.Constant()) | ast.Raise() | ast.Assert():
                self._search.note_prose(self._expressions.written(node))
            case ast.If(test, body, other) | ast.While(test, body, other):
                evaluate(test)
                self._branches([body, other])
            case ast.For(target, values, body) | ast.AsyncFor(target, values, body):
                evaluate(values)
                self._assign(target, self._expressions.unknown(target))
                self._branches([body, []])
            case ast.Match(_, cases):
                self._branches([*(case.body for case in cases), []])
            case ast.Try(body, handlers, other, last):
                before = self._is_guarded
                self._is_guarded |= any("TypeError" in ast.unparse(one.type) for one in handlers if one.type)
                self._block(body)
                self._is_guarded = before
                self._branches([other, *(handler.body for handler in handlers)])
                self._block(last)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for item in items:
                    evaluate(item.context_expr)
                self._block(body)
            case ast.ClassDef(body=body):
                self._values = self._values.new_child()
                self._block(body)
                self._values = self._values.parents
            case ast.FunctionDef(decorator_list=decorators) | ast.AsyncFunctionDef(decorator_list=decorators):
                for decorator in decorators:
                    evaluate(decorator)
            case _:
                self._expressions.visit(node)

    def _branches(self, blocks: Sequence[Sequence[ast.stmt]]) -> None:
        outer, outcomes = self._values, []
        for block in blocks:
            self._values = outer.new_child()
            self._block(block)
            if not (block and isinstance(block[-1], ast.Return | ast.Raise)):
                outcomes.append(self._values)
        self._values = outer
        for name in dict.fromkeys(name for outcome in outcomes for name in outcome.maps[0]):
            outer[name] = self._noted(either([outcome[name] for outcome in outcomes if name in outcome]))

    def _assign(self, target: ast.expr, value: Value) -> None:
        if name := name_of(target):
            self._values[name] = self._noted(value)
        elif isinstance(target, ast.Subscript):
            self._update(name_of(target.value), one_item(self._expressions.value(target.slice), value))
        else:
            for inner in (one for one in ast.walk(target) if isinstance(one, ast.Name | ast.Attribute)):
                self._values[name_of(inner)] = self._expressions.unknown(inner)

    def _update(self, name: str, items: Value) -> None:
        if _SETS_VARIABLES(name):
            self._export(items)
        if (old := self._values.get(name)) and old.kind == "list":
            self._values[name] = listed(old.text, [old.text.gap()])
        elif name:
            known = old if old and old.kind == "dict" else Value("dict", items.text, {}, is_open=True)
            self._values[name] = updated(known, items)

    def _remove(self, name: str, key: Value) -> None:
        if (old := self._values.get(name)) and old.kind == "dict":
            items = {
                k: item._replace(is_sure=item.is_sure and bool(key.text.known))
                for k, item in old.data.items()
            }
            self._values[name] = old._replace(data={k: v for k, v in items.items() if k != key.text.text})

    def _export(self, items: Value) -> None:
        for name, item in items.data.items() if items.kind == "dict" else ():
            if name.startswith("VLLM_"):
                self.env[name] = Assignment(item.key, item.value.word)

    def _noted(self, value: Value, is_run: bool = False) -> Value:
        """Keep a string or a list that has vLLM's command."""
        if value.kind in ("string", "list"):
            self.strings += [value.text.text.replace(BREAK, " ")] * ("vllm" in value.text.text)
            places = list(_places_of_command(value.text))
            if places and (
                is_run or not any(self.commands[one].is_run for one in places if one in self.commands)
            ):
                for place in places[1:]:
                    self.commands.pop(place, None)
                self.commands[places[0]] = Command(value, is_run)
        return value

    def _built(self, mapping: Value) -> None:
        for key, item in mapping.data.items():
            self._noted(item.value)
            if key == ENGINE_KWARGS and item.value.kind == "dict":
                self.calls.append(ClassCall(ENGINE_KWARGS, item.key, item.value, False))

    def _called(self, node: ast.Call, values: list[Value], keywords: Value) -> Value | None:
        name = name_of(node.func)
        owner, _, method = name.rpartition(".")
        method = node.func.attr if isinstance(node.func, ast.Attribute) else method
        if _SHOWS.fullmatch(method):
            self._search.note_prose(self._expressions.written(node))
            return None
        self._note_class(node, values, keywords)
        is_run = bool(_RUNS.fullmatch(self._imported(name)))
        if is_run and name.endswith("_exec"):
            values = [
                listed(keywords.text, [one.items if one.kind == "list" else one.word for one in values])
            ]
        for value in values:
            self._noted(value, is_run)
        if method == "env" and values:
            self._export(values[0])
        self._change(owner, method, values, keywords)
        function = self._by_name.get(method) if owner in ("", "self", "cls") else None
        return self._result_of(function) if function else None

    def _change(self, name: str, method: str, values: list[Value], keywords: Value) -> None:
        old = self._values.get(name)
        if old and old.kind == "list" and method in ("append", "extend", "insert") and values:
            added = values[0].items if method == "extend" else values[-1].word
            self._values[name] = self._noted(listed(old.text, [old.text, added]))
        elif old and old.kind == "list" and method in ("pop", "remove", "clear"):
            self._values[name] = listed(old.text, [old.text.gap()])
        elif method == "update":
            for items in (*values, keywords):
                self._update(name, items)
        elif method == "setdefault" and len(values) == 2:
            self._update(name, one_item(*values))
        elif method == "pop" and values:
            self._remove(name, values[0])

    def _note_class(self, node: ast.Call, values: list[Value], keywords: Value) -> None:
        called: ast.expr = node.func
        match node:
            case ast.Call(ast.Attribute(inner, "from_cli_args")):
                called, values, keywords = inner, [], keywords._replace(data={}, is_open=True)
            case ast.Call(function, [inner, *_]) if name_of(function).endswith("partial"):
                called, values, keywords = inner, values[1:], keywords._replace(is_open=True)
            case ast.Call(
                ast.Attribute(
                    ast.Call(args=[inner]) | ast.Call(ast.Attribute(ast.Call(args=[inner]))), "remote"
                )
            ):
                called = inner
        module, _, name = self._imported(name_of(called)).rpartition(".")
        if name in CLASSES and module.partition(".")[0] == "vllm":
            written = self._expressions.written(called)
            for value in values[:1]:
                model = {"model": Item(value.text.with_text("model"), value)}
                keywords = keywords._replace(
                    data=model | keywords.data, is_open=keywords.is_open or len(values) > 1
                )
            self.calls.append(ClassCall(name, written, keywords, self._is_guarded))

    def _imported(self, name: str) -> str:
        first, dot, rest = name.partition(".")
        return self._imports.get(first, first) + dot + rest


def _places_of_command(text: Traced) -> Iterator[int]:
    """Yield the offset at which each branch of a value names vLLM's command."""
    if "vllm" in text.text and (found := MENTIONS_START.search(text.text.replace(BREAK, " "))):
        yield text[found.start() :].start
    for _, gap in text.gaps():
        for option in gap.options:
            yield from _places_of_command(option)


def _imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname, alias.name) for alias in node.names if alias.asname)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                names = CLASSES if alias.name == "*" and node.module == "vllm" else [alias.name]
                yield from ((alias.asname or name, f"{node.module}.{name}") for name in names)
