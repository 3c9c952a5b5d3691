"""Describe the VLLM_* variables: those of `vllm.envs`, and those that other modules read directly."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .samples import REFUSED, Facts, attempt, default_of, folding
from .variable_names import names_in

# A getter that uses any other name may take its default from this machine.
_PORTABLE = {
    *("os", "getenv", "environ", "get", "int", "float", "bool", "str"),
    *("lower", "upper", "strip", "split", "maybe_convert_int", "maybe_convert_bool"),
}
_YES = ("1", "true", "True", "TRUE", "yes", "on")


def describe_variables(envs: Any, package: Path) -> dict[str, Facts]:
    others = names_in(package, envs.environment_variables)
    variables: dict[str, Facts] = {name: {"types": ["text"], "computed": True} for name in sorted(others)}
    for name in [name for name in os.environ if name.startswith("VLLM_")]:
        del os.environ[name]
    for name, getter in envs.environment_variables.items():
        if name.startswith("VLLM_"):
            variables[name] = _describe(name, getter)
    return variables


def _describe(name: str, getter: Callable[[], Any]) -> Facts:
    def read(text: str) -> Any:
        os.environ[name] = text
        try:
            return attempt(getter)
        finally:
            del os.environ[name]

    def accepts(text: str) -> bool:
        return read(text) is not REFUSED

    cells = zip(getter.__code__.co_freevars, getter.__closure__ or (), strict=True)
    closure = {variable: cell.cell_contents for variable, cell in cells}
    if "removal_version" in closure and "getter" in closure:
        return _describe(name, closure["getter"]) | {"deprecated": True}
    choices = closure.get("choices")
    choices = sorted(choices() if callable(choices) else choices or ())
    facts: Facts = {"types": ["text"]}
    if choices and not accepts("word") and isinstance(read(choices[0]), str):
        facts = {"types": [], "choices": choices} | folding(accepts, choices)
    elif not accepts("word") and accepts("7") and not accepts("[]"):
        facts = {"types": ["number" if accepts("1.5") else "integer"]}
    if facts["types"] != ["text"] and accepts(""):
        facts["types"].append("empty")
    if read("1") is True and read("0") is False:
        facts["on"] = [word for word in _YES if read(word) is True]
    if choices or (not closure and set(getter.__code__.co_names) <= _PORTABLE):
        return facts | default_of(attempt(getter))
    return facts | {"computed": True}
