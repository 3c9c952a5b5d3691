"""Add the variables and flags that pass a launch's kernel choices, warmup tables and cache to vLLM."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from launchspec.base.late_text import Variable
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import from_parts
from launchspec.pipeline.resolve.kinds.kernel_model import KernelChoice, KernelSet
from launchspec.pipeline.resolve.kinds.kernels import select
from launchspec.pipeline.resolve.launch.model import ROOT, Cache
from launchspec.pipeline.resolve.layers.edits import Edit, Layer
from launchspec.pipeline.resolve.layers.merge import EMPTY, MergedKey, Section, State
from launchspec.pipeline.resolve.sections import cache

# vLLM stops when it cannot import the class that one of these names, so a missing runtime is never silent.
RUNTIME_FLAGS = {
    "worker-extension-cls": "launchspec_runtime.worker.Extension",
    "worker-cls": "launchspec_runtime.worker.Worker",
}
TABLE_VARIABLES = ("FLA_CONFIG_DIR", "LAUNCHSPEC_PINS", "LAUNCHSPEC_WARMUP")

_Keys = dict[str, MergedKey]


class Tables(NamedTuple):
    """A launch's kernel choices and warmup tables, and the layer that points vLLM at them."""

    kernels: KernelChoice | None = None
    warmup: tuple[str, ...] = ()
    needs_runtime: bool = False
    layers: tuple[Layer, ...] = ()


class TableWiring:
    """Computes each launch's Tables, once for all launches with the same inputs."""

    def __init__(self, kernel_sets: Mapping[str, KernelSet]) -> None:
        self._sets = kernel_sets
        self._known: dict[tuple[object, ...], Tables] = {}

    def tables(self, state: State) -> Tables:
        kernels, warmup, cached, env, serve = (
            state.get(name, EMPTY) for name in ("kernels", "warmup", "cache", "env", "serve")
        )
        user_values = (
            *map(env.entries.get, (*TABLE_VARIABLES, "FLA_CACHE_MODE", *cache.VARIABLES)),
            *map(serve.entries.get, RUNTIME_FLAGS),
        )
        key = (kernels, warmup, cached, bool(serve.entries), *user_values)
        if key not in self._known:
            self._known[key] = self._wire(kernels, warmup, cache.read(cached), env.entries, serve.entries)
        return self._known[key]

    def _wire(
        self, kernels: Section, warmup: Section, cached: Cache | None, env: _Keys, serve: _Keys
    ) -> Tables:
        edits: list[Edit] = []
        choice = None
        if kernels.entries:
            at = next(reversed(kernels.entries.values())).edits[-1].key_at
            set_name, model, device = map(kernels.get, ("set", "model", "device"))
            if set_name and set_name not in self._sets:
                raise SpecError(())  # the set is unknown or invalid, which is already reported
            choice = select(self._sets, set_name, model, device, at)
            folder = from_parts((Variable(ROOT), f"/{choice.folder}"))
            edits.append(Edit(("env", "FLA_CONFIG_DIR"), "set", folder, at, at))
            if "FLA_CACHE_MODE" not in env:
                edits.append(Edit(("env", "FLA_CACHE_MODE"), "set", "full", at, at))
            # The FLA copy inside vLLM ignores FLA_CONFIG_DIR.
            if serve:
                edits.append(Edit(("env", "LAUNCHSPEC_PINS"), "set", folder, at, at))
        if names := warmup.words("tables"):
            at = warmup.entries["tables"].edits[-1].key_at
            parts = tuple(part for name in names for part in (":", Variable(ROOT), f"/warmup/{name}.json"))
            edits.append(Edit(("env", "LAUNCHSPEC_WARMUP"), "set", from_parts(parts[1:]), at, at))
        cause = edits[-1:]
        edits += cache.edits_for(cached, env) if cached else ()
        for edit in edits:
            if edit.path[1] in env:
                places = env[edit.path[1]].edit_of().key_at, edit.at
                what = "cache" if edit.path[1] in cache.VARIABLES else "tables"
                raise Rule.VARIABLE_CLASH.error(
                    f"{edit.name} is set here, but launchspec sets it to reach its {what}",
                    *places,
                    hint="remove one of them",
                )
        needs_runtime = bool(names or (choice and serve) or (cached and cached.start))
        if needs_runtime:
            edits.append(_runtime_flag(serve, (cause or edits)[-1]))
        return Tables(choice, names, needs_runtime, (Layer("tables", "", edits),))


def _runtime_flag(serve: _Keys, cause: Edit) -> Edit:
    for flag, name in RUNTIME_FLAGS.items():
        if flag not in serve or serve[flag].data == name:
            return Edit(("serve", flag), "set", name, cause.at, cause.at)
    raise Rule.BAD_SETTING.error(
        "pins and warmup need one of worker-extension-cls and worker-cls, and this launch uses both",
        cause.at,
        *(serve[flag].at for flag in RUNTIME_FLAGS),
        hint="free one of them",
    )
