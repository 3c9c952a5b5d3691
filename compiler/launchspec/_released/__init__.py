"""Keeps each module of the first release importable under the path that it had then.

An old path gives the very module that it moved to. Where no module has all of its names any more, or one
of its functions now does less, it gives a module of this package. Nothing else may import those.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Old path: new path, both below `launchspec`.
MOVED = {
    "bundles.deflate": "_released.deflate",
    "check.fit": "check._fit.launches",
    "check.fit_model": "check._fit.model",
    "check.fit_pool": "check._fit.pool",
    "check.kernels": "check._kernels.choices",
    "check.kernels_catalog": "check._kernels.fla",
    "check.launches": "_released.launch_checks",
    "check.vllm": "check._vllm.launches",
    "check.vllm_advice": "check._vllm.advice",
    "check.vllm_judge": "check._vllm.judge",
    "check.vllm_upgrade": "check._vllm.upgrade",
    "check.vllm_values": "check._vllm.values",
    "commands.kernels": "commands._kernels",
    "commands.kernels_export": "commands._kernels.export",
    "commands.kernels_observe": "commands._kernels.observe",
    "commands.kernels_record": "commands._kernels.record",
    "commands.kernels_verify": "commands._kernels.verify",
    "commands.trace": "commands._trace",
    "commands.trace_analyse": "commands._trace.analyse",
    "commands.trace_capture": "commands._trace.capture",
    "commands.warmup": "commands._warmup",
    "commands.warmup_adapters": "check._warmup",
    "commands.warmup_inputs": "_released.warmup_inputs",
    "commands.warmup_plan": "commands._warmup.plan",
    "commands.warmup_record": "commands._warmup.record",
    "commands.warmup_run": "commands._warmup.warm",
    "commands.warmup_verify": "commands._warmup.verify",
    "editing.kernel_spec": "editing._kernels.spec",
    "editing.kernel_update": "editing._kernels.update",
    "importing.case_guards": "importing._readers.case_guards",
    "importing.compose_command": "importing._readers.compose_command",
    "importing.from_compose": "importing._readers.compose",
    "importing.from_recipe": "importing._readers.recipe",
    "importing.from_serve_config": "importing._readers.serve_config",
    "importing.from_shell": "importing._readers.shell",
    "importing.from_variables": "importing._readers.variables",
    "importing.kernel_files": "importing._readers.kernel_files",
    "importing.secrets": "importing._secrets",
    "importing.yaml_input": "importing._readers.yaml_input",
    "load.envfile": "load._envfile.variables",
    "load.envfile_bash": "load._envfile.bash",
    "load.envfile_compose": "load._envfile.compose",
    "load.envfile_forms": "load._envfile.forms",
    "load.envfile_grammar": "load._envfile.grammar",
    "load.envfile_scope": "load._envfile.scope",
    "load.envfile_words": "load._envfile.words",
    "render.comments": "render._quoting.comments",
    "render.compose_text": "render._quoting.compose",
    "render.kernels": "render._kinds.kernels",
    "render.omissions": "_released.omissions",
    "render.shell": "render._quoting.shell",
    "render.shell_required": "render._quoting.shell",
    "render.systemd_text": "render._quoting.systemd",
    "render.templates": "render._templating.templates",
    "render.trace": "render._kinds.trace",
    "render.warmup": "render._kinds.warmup",
    "render.yaml_text": "render._quoting.yaml",
    "resolve.ancestry": "resolve._layers.ancestry",
    "resolve.assembly": "resolve._launch.assembly",
    "resolve.bundle": "resolve._kinds.bundle",
    "resolve.command": "resolve._layers.command",
    "resolve.conflicts": "resolve._layers.conflicts",
    "resolve.edits": "resolve._layers.edits",
    "resolve.evaluate": "resolve._launch.evaluate",
    "resolve.forms": "resolve._layers.forms",
    "resolve.guards": "resolve._launch.guards",
    "resolve.kernels": "_released.kernels",
    "resolve.kernels_model": "resolve._kinds.kernels_model",
    "resolve.launch_file": "resolve._layers.launch_file",
    "resolve.launches": "resolve._launch.launches",
    "resolve.layers": "resolve._layers.reader",
    "resolve.matrix": "resolve._launch.matrix",
    "resolve.merge": "resolve._layers.merge",
    "resolve.model": "resolve._launch.model",
    "resolve.nodes": "resolve._launch.nodes",
    "resolve.operations": "resolve._template.operations",
    "resolve.options": "_released.options",
    "resolve.scope": "resolve._launch.scope",
    "resolve.settings": "resolve._launch.settings",
    "resolve.switches": "resolve._launch.switches",
    "resolve.tables": "resolve._launch.tables",
    "resolve.template": "resolve._template.evaluator",
    "resolve.text": "resolve._launch.text",
    "resolve.trace": "resolve._kinds.trace",
    "resolve.trace_fixture": "resolve._kinds.trace_fixture",
    "resolve.warmup": "resolve._kinds.warmup",
    "validate.quick": "_released.quick",
}
# By old path, old name: new name.
RENAMED = {
    "importing.secrets": {"Screen": "SecretFilter"},
    "load.envfile_scope": {"Entry": "Binding"},
    "resolve.kernels_model": {"Entry": "KernelEntry"},
    "resolve.merge": {"Entry": "MergedKey"},
}


class Finder:
    """An import finder and loader for the old paths."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inside = name.partition(".")
        return ModuleSpec(name, self) if package == "launchspec" and inside in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.partition(".")[2]
        moved = importlib.import_module(f"launchspec.{MOVED[path]}")
        for old, new in RENAMED.get(path, {}).items():
            setattr(moved, old, getattr(moved, new))
        # An import returns whatever stands in sys.modules once this has run.
        sys.modules[module.__name__] = moved
