"""Let launches share one compiled kernel when they differ only in a constant that the kernel never reads.

FLA's l2norm takes a block count as a constexpr only to key its autotuner. Triton compiles the same code
again for each count, so no finite table could cover every length.
"""

from __future__ import annotations

import ast
import inspect
from typing import Any

_COMPILE_PARAMETERS = ["key", "signature", "device", "constexprs", "options", "attrs", "warmup"]


def share(kernel: Any) -> frozenset[str]:
    """Make `kernel` ignore its unread integer constants from now on, and return their names."""
    original = getattr(kernel, "_do_compile", None)
    if isinstance(original, _Sharing):
        return original.names
    if original is None or list(inspect.signature(original).parameters) != _COMPILE_PARAMETERS:
        return frozenset()
    read = {node.id for node in ast.walk(kernel.parse()) if isinstance(node, ast.Name)}
    names = frozenset(p.name for p in kernel.params if p.is_constexpr and p.name not in read)
    # Triton calls this only on a miss, so a warm launch pays nothing.
    kernel._do_compile = _Sharing(kernel, original, names)
    return names


class _Sharing:
    def __init__(self, kernel: Any, original_compile: Any, names: frozenset[str]) -> None:
        self.names = names
        self._kernel = kernel
        self._original_compile = original_compile
        self._paths = {(kernel.arg_names.index(name),) for name in names}
        self._keys: dict[str, str] = {}

    def __call__(
        self, key: str, signature: Any, device: int, constexprs: Any, options: Any, attrs: Any, warmup: bool
    ) -> Any:
        if not self.names:
            return self._original_compile(key, signature, device, constexprs, options, attrs, warmup)
        read = {
            path: getattr(value, "cache_key", value)
            for path, value in constexprs.items()
            if path not in self._paths or type(value) is not int
        }
        identity = repr((device, signature, read, options, attrs))
        compiled = self._kernel.device_caches[device][0]
        shared = compiled.get(self._keys.get(identity))
        if shared is not None:
            compiled[key] = shared
            return shared
        self._keys[identity] = key
        return self._original_compile(key, signature, device, constexprs, options, attrs, warmup)
