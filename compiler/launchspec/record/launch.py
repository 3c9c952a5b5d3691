"""Record a launch: start it plainly, draft the specs, and check them in a start under other traffic."""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from launchspec.base.encoding import to_text
from launchspec.base.files import draft_folder, replace_file, replacing
from launchspec.base.phrases import count
from launchspec.base.problems import Report, SpecError, suggest
from launchspec.base.rules import Rule
from launchspec.pipeline.compile import compile_project
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.launch.runtime_settings import RUNTIME_FLAGS, TABLE_VARIABLES
from launchspec.pipeline.resolve.sections.cache import start_path
from launchspec.pipeline.write.update import update
from launchspec.preflight.cases import cases_of
from launchspec.record import memory
from launchspec.record.kernels import choice_from_events
from launchspec.record.rescue import rescuing
from launchspec.record.server import Progress, server_command
from launchspec.record.spec_draft import SpecDraft
from launchspec.record.starts import ObservedStart, Starter
from launchspec.record.warmup import learn_cases, machine_facts, slow_compiles, summarize_compiles
from launchspec_runtime import cache_layout as layout
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import cache_archive, eager_passes
from launchspec_runtime.startup.compiled_functions import CALLERS

# The first start's table. It only makes the launch load the runtime, and the recording replaces it.
_PLACEHOLDER_TABLE = "{kind: warmup, name: %s, groups: {none: {kernel: 'none:none'}}}"


class RecordOptions(NamedTuple):
    overrides: Mapping[str, str] = MappingProxyType({})  # switches, and variables that are read at start
    command: Sequence[str] = ("vllm", "serve")
    start_cache: bool = False
    checks: int = 2  # the most starts to check with
    timeout: int = 3600
    allow_commands: bool = False


class RecordResult(NamedTuple):
    files: list[str]  # that were written
    pinned: int  # the number of kernels
    cases: int
    plain_seconds: float  # the time of the first start, with no recording
    timings: int  # this field and those below describe the last check
    late: list[str]
    failures: list[str]
    outputs_equal: bool

    @property
    def passed(self) -> bool:
        return not (self.timings or self.late or self.failures)


def record_launch(
    name: str, specs: str, out: str, options: RecordOptions, warnings: Report, progress: Progress
) -> RecordResult:
    """Record the launch `name`. The specs are written last, and not at all if a start fails."""
    launch = _recordable_launch(name, specs, options)
    draft = SpecDraft(specs, launch, options.start_cache)
    # After a failure, only vLLM's logs are kept.
    logs = Path(tempfile.mkdtemp(prefix=f"launchspec-{launch.name}-"))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lambda: None if any(logs.iterdir()) else logs.rmdir())
        work = cleanup.enter_context(draft_folder(Path(tempfile.gettempdir()).resolve(), 0o700))
        root, cache = work / "generated", work / "cache"
        starter = Starter(options.command, options.timeout, logs, progress)
        outcome = _Recorder(launch, draft, options, root, cache, starter, warnings, progress).run(out)
    shutil.rmtree(logs)
    return outcome


def _recordable_launch(name: str, specs: str, options: RecordOptions) -> Launch:
    launches = compile_project(specs, options.allow_commands)[0].launches
    launch = launches.get(name) or next((node for node in launches.values() if node.name == name), None)
    if launch is None:
        raise Rule.UNKNOWN_NAME.error(f'unknown launch "{name}"', hint=suggest(name, launches))
    if launch.node:
        hint = "on each node, run its start under `launchspec kernels record` and `launchspec warmup record`"
        raise Rule.USAGE.error(
            f"{launch.name} has several nodes, and record starts one machine", launch.at, hint=hint
        )
    if not launch.serve.keys() - RUNTIME_FLAGS.keys():
        raise Rule.USAGE.error(f"{name} has no arguments for vLLM", launch.at, hint="give the model in serve")
    if options.start_cache and not launch.cache:
        message = f"a start cache is unpacked into the launch's cache, and {name} has none"
        raise Rule.USAGE.error(message, launch.at, hint="add cache: /var/cache/vllm")
    cases_of([launch], options.overrides)  # raises for a --set that the launch does not have
    return launch


class _Recorder(NamedTuple):
    """The starts that record one launch and check the recording."""

    launch: Launch
    draft: SpecDraft
    options: RecordOptions
    root: Path  # the output folder for the draft
    cache: Path
    starter: Starter
    warnings: Report
    progress: Progress

    def run(self, out: str) -> RecordResult:
        # Try the edit with a placeholder first, so that specs which cannot be edited do not waste a start.
        self.draft.put(None, _PLACEHOLDER_TABLE % f'"{self.launch.name}"')
        arguments, env = self._generate_draft()
        env = {name: value for name, value in env.items() if name not in (*TABLE_VARIABLES, "FLA_CACHE_MODE")}
        self.progress("starting it with no pins, no warmup and empty caches")
        plain = self.starter.observe(0, arguments, env | {Shortcut.EARLY_IMPORTS.value: "0"})
        for kind, answer in plain.refused.items():
            message = f"{kind} is not recorded, since vLLM refused it: {answer}"
            self.warnings.add(Rule.WORKLOAD_FAILED.problem(message, warning=True))
        facts = recorded_facts(plain, env, self.cache)
        starts = [plain]
        with contextlib.ExitStack() as rescue:
            for number in range(1, self.options.checks + 1):
                pinned, cases = self._write_draft(starts, facts)
                rescue.close()
                rescue.enter_context(rescuing(self.launch.name, self._recording_text(), self.warnings))
                # The autotuner's candidates would hide a missing pin, and enlarge a start cache.
                shutil.rmtree(self.cache / layout.PARTS["TRITON_CACHE_DIR"], ignore_errors=True)
                self.progress("starting it with the recording, to check that under other traffic")
                starts.append(self._check(number, starts, facts))
                summary, timed = summarize_compiles(starts[-1].kernels), starts[-1].timed
                self.progress(
                    f"{count(len(timed), 'kernel')} timed, {count(len(summary.late), 'late compile')}"
                )
                for late in summary.late:
                    self.progress(f"late: {late}")
                if not (timed or summary.late):
                    break
            else:
                pinned, cases = self._write_draft(starts, facts)
                self._generate_draft()
            files = self.draft.save()
        for function in sorted(starts[-1].compiled):
            message = f"warmup does not reach {function}, so a request waits while torch.compile compiles it"
            self.warnings.add(Rule.WORKLOAD_FAILED.problem(message, warning=True))
        if self.options.start_cache:
            files.append(self._pack_start_cache(starts[-1], out))
        if overload := self.starter.overload:
            flags, replay = plain.engine["memory"], self.starter.replay
            self.warnings.add(memory.finding(self.launch, overload, flags, replay, self.progress))
        return RecordResult(
            files=list(map(str, files)),
            pinned=pinned,
            cases=cases,
            plain_seconds=round(plain.seconds, 1),
            timings=sum(event["timings"] for event in timed),
            late=list(map(str, summary.late)),
            failures=summary.failures,
            outputs_equal=plain.outputs == starts[-1].outputs,
        )

    def _generate_draft(self) -> tuple[list[str], dict[str, str]]:
        """Generate the draft into the work folder, and return the launch's arguments and environment."""
        project, outputs = compile_project(self.draft, self.options.allow_commands)
        launch = project.launches[self.launch.stem]
        if launch.name not in launch.warmup:
            hint = "a later layer replaces its warmup; write that one as warmup+"
            raise Rule.CANNOT_EDIT.error("cannot name the recording in this launch", launch.at, hint=hint)
        update(outputs, str(self.root))
        return server_command(launch, self.options.overrides, self.root, self.cache)

    def _check(self, number: int, starts: list[ObservedStart], facts: dict[str, Any]) -> ObservedStart:
        """Start with the draft. If skipping eager passes may have broken that, drop it from `facts`."""
        if eager_passes.FACT in facts:
            with contextlib.suppress(SpecError):
                return self.starter.observe(number, *self._generate_draft())
            self.progress("that failed, so starting it with an eager pass before every CUDA graph")
            del facts[eager_passes.FACT]
            self._write_draft(starts, facts)
        return self.starter.observe(number, *self._generate_draft())

    def _write_draft(self, starts: list[ObservedStart], facts: Mapping[str, object]) -> tuple[int, int]:
        """Put the results of all starts into the draft. Return the numbers of pinned kernels and of cases."""
        timed = [event for observed in starts for event in observed.timed]
        choice = choice_from_events(timed, self.launch.name, self.launch.at, self.warnings) if timed else None
        events = [event for observed in starts for event in observed.kernels if not event.get("timed")]
        learned = learn_cases(events, self.warnings, thorough=True)
        self.draft.put(choice, self.draft.table.as_new_spec(learned, facts, slow_compiles(starts[0].kernels)))
        return len(choice.kernels) if choice else 0, sum(len(part.cases) for part in learned)

    def _recording_text(self) -> str:
        """Return the kernel set and the warmup table as one spec file, for a rescue."""
        launch_file = self.draft.root / self.launch.spec
        specs = (to_text(content) for path, content in self.draft.changed.items() if path != launch_file)
        return "---\n".join(specs)

    def _pack_start_cache(self, observed: ObservedStart, out: str) -> Path:
        path = Path(out, start_path(self.launch.name))
        if not (ignore := path.with_name(".gitignore")).exists():
            replace_file(ignore, b"*.zip\n")
        facts = {key: observed.engine[key] for key in ("versions", "card", "key")}
        if not any(self.cache.glob("*/torch_compile_cache/*")):
            del facts["key"]
        with replacing(path) as stream:
            cache_archive.pack(self.cache, stream, facts)
        return path


def recorded_facts(observed: ObservedStart, env: Mapping[str, str], cache: Path) -> dict[str, Any]:
    """Build a warmup table's `recorded` section. `env` is the environment that the server started with."""
    imports = (event for event in observed.start if event["type"] == "import")
    after_cuda = {one["module"]: one["cuda"] for one in imports if one["pid"] == observed.engine["pid"]}
    passes = [event["safe"] for event in observed.start if event["type"] == "pass"]
    spawned = (event["variables"] for event in observed.start if event["type"] == "spawned")
    engine_env: dict[str, str] = next(spawned, {})
    inspected = sorted((cache / layout.PARTS["VLLM_CACHE_ROOT"] / "modelinfos").glob("*.json"))
    facts = {
        **machine_facts(observed.kernels),
        "vllm": observed.engine["versions"]["vllm"],
        # Keep only 0 and 1: any other value may be a secret, or differ at every start.
        "engine-env": {
            name: value
            for name, value in sorted(engine_env.items())
            if name not in env and value in ("0", "1") and name != "VLLM_OMP_NUM_THREADS_SET_BY_VLLM"
        },
        "engine-imports": [name for name, is_after in after_cuda.items() if not is_after],
        "engine-imports-after-cuda": [name for name, is_after in after_cuda.items() if is_after],
        "torch-compiled": sorted(observed.compiled & CALLERS.keys()),
        eager_passes.FACT: passes and all(passes) and observed.engine["start"],
        "inspection": {path.name: json.loads(path.read_bytes()) for path in inspected},
    }
    return {key: value for key, value in facts.items() if value}
