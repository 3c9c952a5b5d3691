"""Describes a release's public surface: names, signatures, fields, commands and flags.

Run with a release's `compiler` and `runtime` folders, it prints that release's `tests/released/api.json`.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import json
import sys
from pathlib import Path


def public_names(*roots):
    """Each `module:name` that a module defines or lists in `__all__`, unless either has a leading _."""
    for root in map(Path, roots):
        for path in sorted(root.rglob("*.py")):
            parts = [part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"]
            if not any(part.startswith("_") for part in parts):
                names = _defined(ast.parse(path.read_text()).body)
                yield from (f"{'.'.join(parts)}:{name}" for name in dict.fromkeys(names) if _is_public(name))


def _is_public(name):
    return not name.startswith("_") or name == "__version__"


def _defined(statements):
    for statement in statements:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            stored = [node.id for node in ast.walk(statement) if _stores(node, ast.Name)]
            loops = [node.target for node in ast.walk(statement) if isinstance(node, ast.comprehension)]
            inner = {node.id for loop in loops for node in ast.walk(loop) if isinstance(node, ast.Name)}
            yield from (name for name in stored if name not in inner)
            if stored == ["__all__"]:
                yield from ast.literal_eval(statement.value)


def _stores(node, kind):
    return isinstance(node, kind) and isinstance(node.ctx, ast.Store)


def describe(dotted):
    """The entries of one `module:name`: itself and, for a class, each of its members."""
    module, name = dotted.split(":")
    value = getattr(importlib.import_module(module), name)
    if not inspect.isclass(value) or not value.__module__.startswith("launchspec"):
        return {dotted: _describe_value(value)}
    own = [base for base in value.__mro__ if base.__module__.startswith("launchspec")]
    facts = {
        "is": "class",
        "bases": [base.__name__ for base in value.__mro__[1:-1] if _is_public(base.__name__)],
    }
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        facts["fields"] = list(getattr(value, "_fields", None) or value.__dataclass_fields__)
    if any("__init__" in vars(base) or "__new__" in vars(base) for base in own):
        facts["parameters"] = _parameters(value)
    entries = {dotted: facts}
    for base in reversed(own):
        for member in [*getattr(base, "__annotations__", ()), *_attributes(base), *vars(base)]:
            if not member.startswith("_") and member not in facts.get("fields", ()):
                entries[f"{dotted}.{member}"] = _describe_value(getattr(value, member, None))
    return entries


def _attributes(cls):
    try:
        tree = ast.parse(inspect.getsource(cls))
    except OSError:
        return []
    stored = (node for node in ast.walk(tree) if _stores(node, ast.Attribute))
    return [node.attr for node in stored if getattr(node.value, "id", "") == "self"]


def _describe_value(value):
    if inspect.isfunction(inspect.unwrap(value)) or inspect.ismethod(value):
        return {"is": "function", "parameters": _parameters(value)}
    return {"is": "value"}


def _parameters(function):
    """Each as its name, its kind and, where it has one, its default."""
    return [
        [parameter.name, parameter.kind.name.lower().removesuffix("_or_keyword")]
        + ([] if parameter.default is parameter.empty else [_spell(parameter.default)])
        for parameter in inspect.signature(function).parameters.values()
    ]


def _spell(default):
    plain = default is None or isinstance(default, str | bytes | int | float) or default in ((), [], {})
    return repr(default) if plain and default != sys.executable else "..."


def commands():
    """Each command's and action's arguments, by the words that lead to them."""
    from launchspec.commands.cli import COMMANDS, build_parser

    found = {}
    for command in COMMANDS:
        found.update(_arguments("launchspec", build_parser(command)))
    return found


def _arguments(words, parser):
    positions = iter(range(1, 100))
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _arguments(f"{words} {name}", inner)
            continue
        facts = {
            "is": type(action).__name__.strip("_"),
            "dest": action.dest,
            "nargs": action.nargs,
            "required": action.required,
            "default": _spell(action.default),
        }
        if action.choices:
            facts["choices"] = list(action.choices)
        for spelling in action.option_strings or [f"<{next(positions)}>"]:
            yield f"{words} {spelling}", facts


def breaks(was, now):
    """Why a program that was written against one entry may fail with the other."""
    for fact, old in was.items():
        new = now.get(fact)
        if fact in ("bases", "choices"):
            kept = set(old) <= set(new or ())
        elif fact == "fields":
            kept = old == (new or [])[: len(old)]
        elif fact == "parameters":
            kept = new is not None and _takes_the_same(old, new)
        else:
            kept = old == new or (fact, old) in (("is", "value"), ("required", True))
        if not kept:
            yield f"{fact}: {old} became {new}"


def _takes_the_same(old, new):
    def ordered(parameters):
        return [parameter[:2] for parameter in parameters if "positional" in parameter[1]]

    by_name = {parameter[0]: parameter for parameter in new}
    added = [parameter for parameter in new if parameter[0] not in {name for name, *_ in old}]
    return (
        ordered(old) == ordered(new)[: len(ordered(old))]
        and all(parameter == by_name.get(parameter[0], [])[: len(parameter)] for parameter in old)
        and all(len(parameter) == 3 or parameter[1].startswith("var_") for parameter in added)
    )


if __name__ == "__main__":
    sys.path[:0] = sys.argv[1:]
    entries = {key: facts for name in public_names(*sys.argv[1:]) for key, facts in describe(name).items()}
    lines = (f"{json.dumps(key)}: {json.dumps(facts)}" for key, facts in (entries | commands()).items())
    print("{\n" + ",\n".join(lines) + "\n}")
