"""Describe a Triton launch as plain data, and build stand-in arguments that compile the same kernel.

Only what Triton specializes on is kept. Triton's own serialization is not used, because it is long, differs
between releases and holds paths of the machine.
"""

from __future__ import annotations

import enum
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from launchspec_runtime.warmup.names import find, find_kernel, name_of
from launchspec_runtime.warmup.table import Parameters, WarmupError

# Triton's generated binder takes **options, so no kernel can have a parameter of this name.
OPTIONS = "options"
MULTIPLE = "/16"
OFFSET = " offset"

_POINTER = re.compile(r"(\w+)\*( large)?( offset)?")
# The smallest multiple of 16 above zero that Triton gives each type.
INTEGERS = {"i32": 16, "i64": 2**31, "u64": 2**63}
_SCALARS: dict[str, Any] = {
    "bool": True,
    "float": 0.5,
    **{name: value + 1 for name, value in INTEGERS.items()},
    **{name + MULTIPLE: value for name, value in INTEGERS.items()},
}
# The parameter flags for an item of a tuple, which Triton always specializes.
_IN_TUPLE = SimpleNamespace(do_not_specialize=False, do_not_specialize_on_alignment=False)


class Pointer:
    """A stand-in for a tensor, with only the attributes that Triton reads to compile."""

    def __init__(self, dtype: str, offset: bool = False, large: bool = False) -> None:
        self.dtype, self._offset, self._large = dtype, offset, large

    def data_ptr(self) -> int:
        return int(self._offset)

    def ptr_range(self) -> int:
        return 2**31 if self._large else 0


def bind(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Return a launch's arguments by name, in the order of the kernel's parameters."""
    passed = dict(zip(kernel.arg_names, args, strict=False), **kwargs)
    return {name: passed[name] for name in kernel.arg_names if name in passed}


def describe(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Parameters:
    """Return a launch's arguments in the notation of a warmup table."""
    passed = bind(kernel, args, kwargs)
    described = {}
    for parameter in kernel.params:
        if parameter.name in passed:
            value = passed[parameter.name]
            try:
                if parameter.is_constexpr:
                    described[parameter.name] = _describe_constant(value)
                else:
                    described[parameter.name] = _describe_variable(value, parameter)
            except WarmupError as error:
                raise WarmupError(f"argument {parameter.name}: {error}") from None
    # The order of the options is part of Triton's cache key.
    options = {name: _describe_constant(value) for name, value in kwargs.items() if name not in passed}
    return {**described, OPTIONS: options} if options else described


def stand_ins(kernel: Any, described: Parameters) -> dict[str, Any]:
    """Build keyword arguments that make `kernel` compile as it did for the described launch."""
    declared = {parameter.name: parameter for parameter in kernel.params}
    unknown = [name for name in described if name not in declared and name != OPTIONS]
    missing = [name for name, p in declared.items() if name not in described and not p.has_default]
    if unknown or missing:
        errors = [f"no parameter {name}" for name in unknown] + [f"needs {name}" for name in missing]
        raise WarmupError(f"the kernel has another signature ({', '.join(errors)})")
    passed = dict(described)
    if not isinstance(options := passed.pop(OPTIONS, {}), dict):
        raise WarmupError(f"{OPTIONS} must be a mapping, such as {{num_warps: 4}}")
    built = {name: _build(value, declared[name].is_constexpr) for name, value in passed.items()}
    return built | {name: _build(value, True) for name, value in options.items()}


def specialized_integers(
    kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[tuple[str, int]]:
    """Return the integer arguments that Triton specializes on being 1 or a multiple of 16."""
    passed = bind(kernel, args, kwargs)
    return [
        (p.name, passed[p.name])
        for p in kernel.params
        if type(passed.get(p.name)) is int and not (p.is_constexpr or p.do_not_specialize)
    ]


def is_pointer(word: Any) -> bool:
    return isinstance(word, str) and _POINTER.fullmatch(word) is not None


def _describe_variable(value: Any, parameter: Any) -> Any:
    from triton.runtime.jit import mangle_type

    on_alignment = not (parameter.do_not_specialize or parameter.do_not_specialize_on_alignment)
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, float):
        return "float"
    if isinstance(value, int):
        if value == 1 and not parameter.do_not_specialize:
            return 1
        return mangle_type(value) + (MULTIPLE if on_alignment and value % 16 == 0 else "")
    if isinstance(value, tuple):
        return _describe_tuple(value, [_describe_variable(item, _IN_TUPLE) for item in value])
    if hasattr(value, "data_ptr"):
        offset = on_alignment and value.data_ptr() % 16 != 0
        return f"{mangle_type(value)[1:]}*{' large' if _is_large(value) else ''}{OFFSET if offset else ''}"
    if type(value).__module__ == "triton.tools.tensor_descriptor":
        return {"descriptor": mangle_type(value.base)[1:], "block": list(value.block_shape)}
    return _describe_constant(value)


def _is_large(tensor: Any) -> bool:
    """Check whether the tensor's storage exceeds 2 GiB on ROCm, where Triton specializes on that."""
    from triton.runtime import driver

    if driver.active.get_current_target().backend != "hip":
        return False
    from triton.backends.amd.compiler import HIPBackend

    return not HIPBackend.is_within_2gb(tensor)


def _describe_constant(value: Any) -> Any:
    import triton.language as tl
    from triton.runtime.jit import JITCallable

    if isinstance(value, enum.Enum):
        return {"enum": name_of(type(value)), "member": value.name}
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, tuple):
        return _describe_tuple(value, [_describe_constant(item) for item in value])
    if isinstance(value, tl.constexpr):
        return {"constexpr": _describe_constant(value.value)}
    if type(value) is tl.dtype:
        return {"dtype": value.name}
    if isinstance(value, JITCallable):
        return {"function": name_of(value)}
    raise WarmupError(f"a table cannot hold a {type(value).__module__}.{type(value).__qualname__}")


def _describe_tuple(value: tuple[Any, ...], items: list[Any]) -> Parameters:
    return {"tuple": items, "type": name_of(type(value))} if hasattr(value, "_fields") else {"tuple": items}


def _build(value: Any, constant: bool) -> Any:
    if isinstance(value, dict):
        return _build_tagged(value, constant)
    if constant or not isinstance(value, str):
        return value
    if value in _SCALARS:
        return _SCALARS[value]
    if pointer := _POINTER.fullmatch(value):
        return Pointer(pointer[1], offset=bool(pointer[3]), large=bool(pointer[2]))
    raise WarmupError(f'"{value}" is no argument type; write one such as bf16*, i32, i32/16, float or bool')


def _build_tagged(value: Parameters, constant: bool) -> Any:
    import triton.language as tl

    match value:
        case {"tuple": list(items)}:
            kind = _find_class(value["type"], tuple) if "type" in value else tuple
            return tuple.__new__(kind, [_build(item, constant) for item in items])
        case {"dtype": str(name)}:
            return tl.dtype(name)
        case {"constexpr": inner}:
            return tl.constexpr(_build(inner, True))
        case {"float": str(text)}:
            return float(text)
        case {"function": str(reference)}:
            return find_kernel(reference)
        case {"enum": str(reference), "member": str(member)}:
            return _find_class(reference, enum.Enum)[member]
        case {"descriptor": str(dtype), "block": list(block)}:
            from triton.tools.tensor_descriptor import TensorDescriptor

            # Its constructor checks a real tensor, of which the compiler needs only the type.
            descriptor = object.__new__(TensorDescriptor)
            descriptor.base, descriptor.block_shape = Pointer(dtype), block
            return descriptor
    raise WarmupError(f"{value} is no argument value")


def _find_class(reference: str, base: type) -> Any:
    found = find(reference)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise WarmupError(f"{reference} is not a subclass of {base.__name__}")
    return found
