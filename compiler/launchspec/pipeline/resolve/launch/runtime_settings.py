"""How a launch hands its kernel choices, warmup tables and cache to the process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from launchspec.base.late_text import Part, Variable
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import from_parts
from launchspec.pipeline.resolve.kinds.kernel_model import KernelChoice, KernelSet
from launchspec.pipeline.resolve.kinds.kernels import select
from launchspec.pipeline.resolve.launch.model import ROOT, Cache
from launchspec.pipeline.resolve.layers.edits import Edit, Layer, settle
from launchspec.pipeline.resolve.layers.merge import EMPTY, MergedKey, State
from launchspec.pipeline.resolve.sections import cache

# vLLM stops when it cannot import the class that one of these names, so a missing runtime is never silent.
RUNTIME_FLAGS = {
    "worker-extension-cls": "launchspec_runtime.worker.Extension",
    "worker-cls": "launchspec_runtime.worker.Worker",
}
TABLE_VARIABLES = ("FLA_CONFIG_DIR", "LAUNCHSPEC_PINS", "LAUNCHSPEC_WARMUP")


class Tables(NamedTuple):
    """A launch's kernel choices and warmup tables, and the layer that points vLLM at them."""

    kernels: KernelChoice | None = None
    warmup: tuple[str, ...] = ()
    needs_runtime: bool = False
    layers: tuple[Layer, ...] = ()


class TableWiring:
    """Works out the Tables of each launch, once for all that agree."""

    def __init__(self, kernel_sets: Mapping[str, KernelSet]) -> None:
        self._sets = kernel_sets
        self._known: dict[tuple[object, ...], Tables] = {}

    def tables(self, state: State) -> Tables:
        kernels, warmup, kept, env, serve = (
            state.get(name, EMPTY) for name in ("kernels", "warmup", "cache", "env", "serve")
        )
        taken = (
            *map(env.entries.get, (*TABLE_VARIABLES, "FLA_CACHE_MODE", *cache.VARIABLES)),
            *map(serve.entries.get, RUNTIME_FLAGS),
        )
        key = (kernels, warmup, kept, bool(serve.entries), *taken)
        if key not in self._known:
            self._known[key] = self._wire(
                kernels.entries, warmup.entries, cache.read(kept), env.entries, serve.entries
            )
        return self._known[key]

    def _wire(
        self,
        kernels: dict[str, MergedKey],
        warmup: dict[str, MergedKey],
        kept: Cache | None,
        env: dict[str, MergedKey],
        serve: dict[str, MergedKey],
    ) -> Tables:
        edits: list[Edit] = []
        choice = None
        if kernels:
            at = next(reversed(kernels.values())).edits[-1].key_at
            set_name, model, device = (
                kernels[key].data if key in kernels else None for key in ("set", "model", "device")
            )
            if set_name and set_name not in self._sets:
                raise SpecError(())  # unknown or faulty, and reported as such
            choice = select(self._sets, set_name, model, device, at)
            folder = from_parts((Variable(ROOT), f"/{choice.folder}"))
            edits.append(Edit(("env", "FLA_CONFIG_DIR"), "set", folder, at, at))
            if "FLA_CACHE_MODE" not in env:
                edits.append(Edit(("env", "FLA_CACHE_MODE"), "set", "full", at, at))
            # The FLA copy inside vLLM ignores FLA_CONFIG_DIR.
            if serve:
                edits.append(Edit(("env", "LAUNCHSPEC_PINS"), "set", folder, at, at))
        names = tuple(dict.fromkeys(settle(warmup["tables"].data))) if warmup else ()
        if names:
            at = warmup["tables"].edits[-1].key_at
            edits.append(
                Edit(("env", "LAUNCHSPEC_WARMUP"), "set", from_parts(tuple(_paths(names))[1:]), at, at)
            )
        cause = edits[-1:]
        edits += cache.edits_for(kept) if kept else ()
        for edit in edits:
            if edit.path[1] in env:
                places = env[edit.path[1]].edit_of().key_at, edit.at
                what = "cache" if edit.path[1] in cache.VARIABLES else "tables"
                raise Rule.VARIABLE_CLASH.error(
                    f"{edit.name} is set here, but launchspec sets it to reach its {what}",
                    *places,
                    hint="remove one of them",
                )
        needs_runtime = bool(names or (choice and serve) or (kept and kept.start))
        if needs_runtime:
            edits.append(_runtime_flag(serve, (cause or edits)[-1]))
        return Tables(choice, names, needs_runtime, (Layer("tables", "", edits),))


def _paths(names: tuple[str, ...]) -> Iterator[Part]:
    for name in names:
        yield from (":", Variable(ROOT), f"/warmup/{name}.json")


def _runtime_flag(serve: dict[str, MergedKey], cause: Edit) -> Edit:
    for flag, name in RUNTIME_FLAGS.items():
        if flag not in serve or serve[flag].data == name:
            return Edit(("serve", flag), "set", name, cause.at, cause.at)
    raise Rule.BAD_SETTING.error(
        "pins and warmup need one of worker-extension-cls and worker-cls, and this launch uses both",
        cause.at,
        *(serve[flag].at for flag in RUNTIME_FLAGS),
        hint="free one of them",
    )
