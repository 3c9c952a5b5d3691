"""Evaluate `$template`. Jinja parses it, and this runs the subset of the language that always ends quickly.

Jinja's own sandbox limits neither time nor memory.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from launchspec.base.phrases import count
from launchspec.base.problems import Position, SpecError, suggest
from launchspec.base.rules import Rule
from launchspec.base.value_text import as_text
from launchspec.pipeline.resolve.dollar_template import filters_and_operators
from launchspec.pipeline.resolve.dollar_template.filters_and_operators import (
    TemplateError,
    UndefinedError,
    concatenate,
    number,
)
from launchspec.pipeline.resolve.layers.ambiguous_text import as_boolean

MAX_SOURCE = 16 * 1024

Scope = Mapping[str, Any]
Thunk = Callable[[Scope], Any]  # a compiled expression

_NO_NAMES: Scope = {}
_JINJA = Environment(keep_trailing_newline=True)
_LITERAL = "write a literal {{ as {{ '{{' }}, and likewise {% and {#"
_ALLOWED = "a template has variables, conditionals, arithmetic and filters; no loops, calls or assignments"


class Lookup:
    """A name in scope whose keys are evaluated on demand."""

    def has(self, scope: Scope, key: str) -> bool:
        raise NotImplementedError

    def get(self, scope: Scope, path: list[Any]) -> Any:
        """Return the value at the start of `path`, and remove the keys that were followed from that list."""
        raise NotImplementedError


class Template:
    """A parsed `$template`."""

    def __init__(self, source: str, at: Position) -> None:
        self.source = source
        self.at = at
        try:
            self._thunk = _compile(source)
        except TemplateSyntaxError as error:
            raise self._error(TemplateError(error.message, _LITERAL)) from None
        except (TemplateError, RecursionError, ValueError) as error:
            raise self._error(error) from None

    def __repr__(self) -> str:
        return f"$template {self.source}"

    def evaluate(self, scope: Scope = _NO_NAMES) -> Any:
        """Return the template's value. A single expression keeps its type, and anything else is text."""
        try:
            return self._thunk(scope)
        except (TemplateError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise self._error(error) from None

    def render(self, scope: Scope) -> str:
        return as_text(self.evaluate(scope))

    def _error(self, error: Exception) -> SpecError:
        reason, hint = (*error.args, "")[:2] if isinstance(error, TemplateError) else (str(error)[:200], "")
        if isinstance(error, RecursionError):
            reason = "it is nested too deeply"
        return Rule.BAD_TEMPLATE.error(f"cannot evaluate this template: {reason}", self.at, hint=hint)


@lru_cache(maxsize=4096)
def _compile(source: str) -> Thunk:
    if not any(opening in source for opening in ("{{", "{%", "{#")):
        return lambda _: source
    if len(source) > MAX_SOURCE:
        raise TemplateError(f"it is longer than {MAX_SOURCE >> 10} KiB")
    return _body(_JINJA.parse(source).body)


def _body(statements: list[nodes.Node]) -> Thunk:
    pieces = [
        _thunk(node)
        for statement in statements
        for node in (statement.nodes if isinstance(statement, nodes.Output) else [statement])
    ]
    return pieces[0] if len(pieces) == 1 else lambda scope: concatenate(piece(scope) for piece in pieces)


def _thunk(node: nodes.Node) -> Thunk:
    match node:
        case nodes.TemplateData():
            return lambda _: node.data
        case nodes.Const():
            value = number(node.value) if type(node.value) in (int, float) else node.value
            if isinstance(value, str):
                value.encode()  # refuses half a surrogate pair
            return lambda _: value
        case nodes.Name():
            return lambda scope: _look_up_value(scope, node.name)
        case nodes.Getattr() | nodes.Getitem():
            return _key_chain(node)
        case nodes.Slice():
            bounds = [_thunk(bound or nodes.Const(None)) for bound in (node.start, node.stop, node.step)]
            return lambda scope: slice(*(bound(scope) for bound in bounds))
        case nodes.List() | nodes.Tuple():
            items = list(map(_thunk, node.items))
            return lambda scope: filters_and_operators.bounded_list(item(scope) for item in items)
        case nodes.Concat():
            pieces = list(map(_thunk, node.nodes))
            return lambda scope: concatenate(piece(scope) for piece in pieces)
        case nodes.If():
            arms = [(_thunk(arm.test), _body(arm.body)) for arm in (node, *node.elif_)]
            otherwise = _body(node.else_)
            return lambda scope: next((body for test, body in arms if _is_true(test(scope))), otherwise)(
                scope
            )
        case nodes.CondExpr():
            test, yes, no = map(_thunk, (node.test, node.expr1, node.expr2 or nodes.Const("")))
            return lambda scope: yes(scope) if _is_true(test(scope)) else no(scope)
        case nodes.UnaryExpr():
            operand = _thunk(node.node)
            if isinstance(node, nodes.Not):
                return lambda scope: not _is_true(operand(scope))
            return lambda scope: number(operand(scope)) * (-1 if isinstance(node, nodes.Neg) else 1)
        case nodes.BinExpr():
            return _binary(node)
        case nodes.Compare():
            return _comparison(node)
        case nodes.Filter(kwargs=[], dyn_args=None, dyn_kwargs=None) if node.node:
            return _filter(node.name, _thunk(node.node), list(map(_thunk, node.args)))
        case nodes.Test(name="defined" | "undefined"):
            subject = _thunk(node.node)
            return lambda scope: (
                (_unless_undefined(subject, scope, node) is node) == (node.name == "undefined")
            )
    raise TemplateError(f"{type(node).__name__} is not allowed here", _ALLOWED)


def _is_true(value: Any) -> bool:
    """Return whether a value is truthy. An unquoted `False` is not, though it is text outside `serve`."""
    return bool(as_boolean(value))


def _binary(node: nodes.BinExpr) -> Thunk:
    left, right = _thunk(node.left), _thunk(node.right)
    if isinstance(node, nodes.And):
        return lambda scope: right(scope) if _is_true(first := left(scope)) else first
    if isinstance(node, nodes.Or):
        return lambda scope: first if _is_true(first := left(scope)) else right(scope)
    apply = filters_and_operators.OPERATORS[node.operator]
    return lambda scope: apply(left(scope), right(scope))


def _comparison(node: nodes.Compare) -> Thunk:
    first = _thunk(node.expr)
    steps = [
        (
            filters_and_operators.OPERATORS[step.op],
            (_thunk_or_section if "in" in step.op else _thunk)(step.expr),
        )
        for step in node.ops
    ]

    def compare(scope: Scope) -> bool:
        left = first(scope)
        for is_satisfied, operand in steps:
            right = operand(scope)
            if isinstance(right, Lookup):
                right = [left] if right.has(scope, as_text(left)) else []
            if not is_satisfied(left, right):
                return False
            left = right
        return True

    return compare


def _filter(name: str, subject: Thunk, arguments: list[Thunk]) -> Thunk:
    if name == "default":
        fallback, when_false = [*arguments, _compile(""), _compile("")][:2]

        def default(scope: Scope) -> Any:
            value = _unless_undefined(subject, scope, default)
            return (
                fallback(scope) if value is default or (when_false(scope) and not _is_true(value)) else value
            )

        return default
    if name not in filters_and_operators.FILTERS:
        raise TemplateError(
            f'there is no filter "{name}"', suggest(name, [*filters_and_operators.FILTERS, "default"])
        )
    hint = filters_and_operators.hint_on_arguments(name, len(arguments))

    def apply(scope: Scope) -> Any:
        if hint:
            raise TemplateError(f"the filter {name} is given {count(len(arguments), 'argument')}", hint)
        return filters_and_operators.FILTERS[name](
            subject(scope), *(argument(scope) for argument in arguments)
        )

    return apply


def _unless_undefined(thunk: Thunk, scope: Scope, otherwise: object) -> Any:
    try:
        return thunk(scope)
    except UndefinedError:
        return otherwise


def _thunk_or_section(node: nodes.Node) -> Thunk:
    """Compile an expression that may also be a whole section, as in `"KEY" in env` or `env.KEY`."""
    return (lambda scope: _look_up(scope, node.name)) if isinstance(node, nodes.Name) else _thunk(node)


def _look_up(scope: Scope, name: str) -> Any:
    if name not in scope:
        raise UndefinedError(
            f'"{name}" is undefined', suggest(name, scope, "only a matrix axis can stand here")
        )
    return scope[name]


def _look_up_value(scope: Scope, name: str) -> Any:
    value = _look_up(scope, name)
    if isinstance(value, Lookup):
        raise TemplateError(f'"{name}" is a whole section', f"name one of its keys, as in {name}.KEY")
    return value


def _key_chain(node: nodes.Node) -> Thunk:
    """Compile `a.b.c` as one lookup, so that reading c does not evaluate the other keys of b."""
    keys: list[Thunk] = []
    while isinstance(node, nodes.Getattr | nodes.Getitem):
        keys.insert(0, _thunk(nodes.Const(node.attr) if isinstance(node, nodes.Getattr) else node.arg))
        node = node.node
    owner = _thunk_or_section(node)

    def follow(scope: Scope) -> Any:
        value, path = owner(scope), [key(scope) for key in keys]
        if isinstance(value, Lookup):
            value = value.get(scope, path)
        for key in path:
            value = member(value, key)
        return value

    return follow


def member(owner: Any, key: Any) -> Any:
    """Return `owner[key]`, or raise UndefinedError with a hint."""
    if isinstance(owner, dict) and as_text(key) in owner:
        return owner[as_text(key)]
    if isinstance(owner, list | str) and isinstance(key, int | slice):
        return owner[key]
    if isinstance(owner, dict):
        raise UndefinedError(f'the mapping has no key "{as_text(key)[:40]}"', suggest(as_text(key), owner))
    raise UndefinedError(f'"{as_text(owner)[:40]}" has no key "{as_text(key)[:40]}"', _ALLOWED)
