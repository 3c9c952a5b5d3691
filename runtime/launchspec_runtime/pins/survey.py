"""List the autotuned kernels of the installed FLA, for the compiler's checks. It needs no GPU.

python -m launchspec_runtime.pins.survey > compiler/launchspec/catalog/fla/VERSION.json
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import multiprocessing
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.pins.kernel import has_loader, offered_values

FORMAT = 1
_DECORATED = re.compile(r"^@(?:fla_cache_autotune|triton\.autotune)\(.*?^def (\w+)", re.MULTILINE | re.DOTALL)
_SIZES = (16, 32, 64, 128, 256)
_LARGE_SIZE = 1024
# One GPU of each class that FLA tells apart: its compute capability, and shared memory per block in bytes.
_SHARED_MEMORY = {80: 166912, 86: 101376, 90: 232448, 100: 232448, 120: 101376}
_Offers = dict[str, list[Any]]


def survey() -> dict[str, list[dict[str, Any]]]:
    """Return each kernel's definitions, by name. The list is empty if only other hardware can import it."""
    import torch._dynamo  # noqa: F401 - once, before the forks

    # FLA builds its configs as it is imported, so each class of GPU needs a process.
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        plain, *classes = pool.map(_survey_as, [None, *_SHARED_MEMORY], chunksize=1)
    kernels: dict[str, list[dict[str, Any]]] = {}
    for name, tuners in sorted(plain.items()):
        found = kernels[name] = []
        for module, (description, _) in tuners.items():
            offers = {
                sm: surveyed[name][module][1]
                for sm, surveyed in zip(_SHARED_MEMORY, classes, strict=True)
                if module in surveyed[name]
            }
            if withheld := _withheld(offers):
                description["withheld"] = withheld
            if description not in found:
                found.append(description)
    return kernels


def _survey_as(capability: int | None) -> dict[str, dict[str, tuple[dict[str, Any], _Offers]]]:
    """Import FLA as if on that GPU. Return descriptions and offered values, by kernel name and module."""
    when_imported("fla.utils", lambda module: vars(module).update(_fla_utils_for(capability, module)))
    import fla

    root = Path(fla.__file__).parent
    kernels: dict[str, dict[str, tuple[dict[str, Any], _Offers]]] = {}
    for file in sorted(root.rglob("*.py")):
        names = _DECORATED.findall(file.read_text(encoding="utf-8"))
        for name in names:
            kernels.setdefault(name, {})
        module = ".".join(file.relative_to(root.parent).with_suffix("").parts)
        for tuner in _tuners(module) if names else ():
            description = {} if capability else _describe(tuner)
            kernels.setdefault(tuner.base_fn.__name__, {})[module] = description, offered_values(tuner)
    return kernels


def _fla_utils_for(capability: int | None, utilities: Any) -> dict[str, Any]:
    """Return the attributes that `fla.utils` would have on a GPU of that compute capability."""
    if capability is None:
        # As on a large GPU, where the smallest block on offer is largest and so pruning is most lenient.
        return {"check_shared_mem": lambda *_, **__: True}
    needed = utilities.Backend.get_shared_memory
    return {
        "check_shared_mem": lambda arch="none", tensor_idx=0: _SHARED_MEMORY[capability] >= needed(arch),
        "IS_NVIDIA": True,
        "IS_NVIDIA_HOPPER": capability == 90,
        "IS_NVIDIA_SM100": capability == 100,
        "IS_NVIDIA_SM120": capability == 120,
        "IS_NVIDIA_BLACKWELL": capability >= 100,
    }


def _withheld(offers: dict[int, _Offers]) -> dict[str, _Offers]:
    """Return, for each class of GPU, the values that the kernel offers only on other classes."""
    anywhere = {
        (name, value) for offered in offers.values() for name, values in offered.items() for value in values
    }
    withheld: dict[str, _Offers] = {}
    for capability, offered in offers.items():
        for name, value in sorted(anywhere):
            if value not in offered.get(name, [value]):
                withheld.setdefault(f"sm{capability}", {}).setdefault(name, []).append(value)
    return withheld


def _tuners(module: str) -> Iterator[Any]:
    from triton.runtime.autotuner import Autotuner, Heuristics

    try:
        members = vars(importlib.import_module(module))
    except (ImportError, AttributeError, RuntimeError):
        return
    for member in list(members.values()):
        while isinstance(member, Heuristics):
            member = member.fn
        if isinstance(member, Autotuner) and member.base_fn.__module__ == module:
            yield member


def _describe(tuner: Any) -> dict[str, Any]:
    names = sorted({name for config in tuner.configs for name in config.kwargs})
    source = inspect.getsource(tuner.base_fn)
    description = {
        "loader": has_loader(tuner),
        "key": [name for name in tuner.keys if name in tuner.arg_names],
        "tunes": names,
        "ranges": [name for name in names if f"arange(0, {name})" in source],
    }
    if has_loader(tuner) and "early_config_prune" in inspect.getsource(tuner.maybe_load_cached_config):
        description["pruned"] = list(_pruned_blocks(tuner, names)) if tuner.early_config_prune else []
    return {name: value for name, value in description.items() if value != []}


def _pruned_blocks(tuner: Any, blocks: list[str]) -> Iterator[list[Any]]:
    """Yield [block, argument, size, limit]: up to that size, FLA drops any block over the limit."""
    for block in blocks:
        for argument in tuner.keys:
            # A rule that needs tensors or a device cannot be probed, and is left to `kernels verify`.
            with contextlib.suppress(KeyError, AttributeError, TypeError, RuntimeError):
                unconstrained = _largest_kept(tuner, block, {})
                for size in _SIZES:
                    if 0 < (limit := _largest_kept(tuner, block, {argument: size})) < unconstrained:
                        yield [block, argument, size, limit]


def _largest_kept(tuner: Any, block: str, arguments: dict[str, int]) -> int:
    offered = [
        type(own)({**own.kwargs, block: size}, num_warps=own.num_warps, num_stages=own.num_stages)
        for own in tuner.configs
        for size in (*_SIZES, 512)
    ]
    named = {**dict.fromkeys(tuner.keys, _LARGE_SIZE), **arguments}
    kept = [0]
    for config in offered:  # one at a time beside the kernel's own, as FLA offers a pin
        if config in tuner.early_config_prune([*tuner.configs, config], named):
            kept.append(config.kwargs[block])
    return int(max(kept))


def main() -> None:
    with contextlib.redirect_stdout(sys.stderr):
        kernels = survey()
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(found)}" for name, found in kernels.items())
    print(f'{{"format": {FORMAT}, "kernels": {{\n{lines}\n}}}}')


if __name__ == "__main__":
    main()
