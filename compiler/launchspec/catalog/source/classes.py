"""Read the keyword arguments that a release's engine classes take."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from launchspec.catalog.model import Facts
from launchspec.catalog.source.package import Package


def read_classes(folder: Path) -> dict[str, Facts]:
    """Return names such as `LLM.model`. Each class has only those that it adds to those of EngineArgs."""
    package = Package(folder)
    names = [
        f"{name}.{field.target.id}"
        for name in ("EngineArgs", "AsyncEngineArgs")
        for node in package.lineage("vllm.engine.arg_utils", name)[:1]
        for field in node.body
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
    ]
    for node in package.lineage("vllm.entrypoints.llm", "LLM")[:1] if names else ():
        names += (f"LLM.{name}" for name in _constructor_keywords(node))
    return {name: {} for name in names}


def _constructor_keywords(node: ast.ClassDef) -> Iterator[str]:
    for method in node.body:
        if isinstance(method, ast.FunctionDef) and method.name == "__init__":
            yield from (one.arg for one in (*method.args.args[1:], *method.args.kwonlyargs))
            for inner in ast.walk(method):
                match inner:
                    # A keyword that is only dropped, with a warning.
                    case ast.Call(ast.Attribute(ast.Name("kwargs"), "pop"), [ast.Constant(str(name)), *_]):
                        yield name
