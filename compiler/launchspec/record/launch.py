"""The steps of a recording: a plain start, the specs, and a start with them under other traffic."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from launchspec.base.encoding import to_text
from launchspec.base.files import replacing
from launchspec.base.phrases import count
from launchspec.base.problems import Report, suggest
from launchspec.base.rules import Rule
from launchspec.pipeline.compile import compile_project
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.launch.runtime_settings import RUNTIME_FLAGS, TABLE_VARIABLES
from launchspec.pipeline.resolve.sections.cache import start_path
from launchspec.pipeline.write.update import update
from launchspec.preflight.run import cases_of
from launchspec.record import traffic
from launchspec.record.kernels import _choice
from launchspec.record.observe import WARMUP_OBSERVER
from launchspec.record.rescue import rescuing
from launchspec.record.server import Process, RefusedError, Server, process_of, serving
from launchspec.record.spec_draft import Draft
from launchspec.record.start_facts import Seen, facts_of
from launchspec.record.warmup import _learned, _seconds_of
from launchspec_runtime import cache_layout as layout
from launchspec_runtime.observation import observing, read_events
from launchspec_runtime.shortcuts import Shortcut
from launchspec_runtime.startup import cache_archive
from launchspec_runtime.warmup.late_compiles import summarize_compiles

OBSERVERS = "launchspec_runtime.pins.observer", WARMUP_OBSERVER, "launchspec_runtime.startup.observer"
# The first only loads the runtime, and is replaced by the recording.
_NO_TABLE = "{kind: warmup, name: %s, groups: {none: {kernel: 'none:none'}}}"


class Options(NamedTuple):
    given: Mapping[str, str] = MappingProxyType({})  # switches and start-time variables
    command: Sequence[str] = ("vllm", "serve")
    start_cache: bool = False
    checks: int = 2  # the most starts to check with
    timeout: int = 3600
    allow_commands: bool = False


class Outcome(NamedTuple):
    files: list[str]  # that were written
    pinned: int  # kernels
    cases: int
    plain_seconds: float
    timings: int  # in the last check, as are the rest
    late: list[str]
    failures: list[str]
    outputs_equal: bool

    @property
    def passed(self) -> bool:
        return not (self.timings or self.late or self.failures)


def record_launch(
    name: str, specs: str, out: str, options: Options, warnings: Report, progress: Callable[[str], None]
) -> Outcome:
    """Record the launch `name`. Its specs are written last, and not at all if a start fails."""
    launch = _chosen(name, specs, options)
    draft = Draft(specs, launch, options.start_cache)
    # vLLM's logs outlive a failure, and nothing else does.
    logs = Path(tempfile.mkdtemp(prefix=f"launchspec-{launch.name}-"))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(lambda: None if any(logs.iterdir()) else logs.rmdir())
        work = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="launchspec-"))).resolve()
        outcome = _Recorder(launch, draft, options, work, logs, warnings, progress).run(out)
    shutil.rmtree(logs)
    return outcome


def _chosen(name: str, specs: str, options: Options) -> Launch:
    launches = compile_project(specs, options.allow_commands)[0].launches
    launch = launches.get(name) or next((one for one in launches.values() if one.name == name), None)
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
    cases_of([launch], options.given)
    return launch


class _Recorder:
    def __init__(
        self,
        launch: Launch,
        draft: Draft,
        options: Options,
        work: Path,
        logs: Path,
        warnings: Report,
        progress: Callable[[str], None],
    ) -> None:
        self._launch, self._draft, self._options = launch, draft, options
        self._root, self._cache, self._logs = work / "generated", work / "cache", logs
        self._warnings, self._progress = warnings, progress

    def run(self, out: str) -> Outcome:
        # With a stand-in first, so that specs which cannot take a recording do not waste one.
        self._draft.put(None, _NO_TABLE % f'"{self._launch.name}"')
        arguments, env = self._process()
        env = {name: value for name, value in env.items() if name not in (*TABLE_VARIABLES, "FLA_CACHE_MODE")}
        self._progress("starting it with no pins, no warmup and empty caches")
        plain = self._start(Process(arguments, env | {Shortcut.EARLY_IMPORTS.value: "0"}), 0)
        facts = facts_of(plain, env, self._cache)
        starts, failures = [plain], list[str]()
        with contextlib.ExitStack() as rescue:
            for number in range(1, self._options.checks + 1):
                pinned, cases = self._write_draft(starts, facts)
                rescue.close()
                rescue.enter_context(rescuing(self._launch.name, self._recording(), self._warnings))
                # The autotuner's candidates would hide a missing pin, and weigh on a start cache.
                shutil.rmtree(self._cache / layout.PARTS["TRITON_CACHE_DIR"], ignore_errors=True)
                self._progress("starting it with the recording, to check that under other traffic")
                starts.append(self._start(self._process(), number))
                verdict, timed = summarize_compiles(starts[-1].kernels), starts[-1].timed
                failures = [f"warmup failed: {message}" for message in verdict.failures]
                self._progress(
                    f"{count(len(timed), 'kernel')} timed, {count(len(verdict.late), 'late compile')}"
                )
                for late in verdict.late:
                    self._progress(f"late: {late}")
                if not (timed or verdict.late):
                    break
            else:
                pinned, cases = self._write_draft(starts, facts)
                self._process()
            files = self._draft.save()
        for function in sorted(starts[-1].compiled):
            message = f"warmup does not reach {function}, so a request waits while torch.compile compiles it"
            self._warnings.add(Rule.WORKLOAD_FAILED.problem(message, warning=True))
        if self._options.start_cache:
            files.append(self._ship(starts[-1], out))
        return Outcome(
            files=list(map(str, files)),
            pinned=pinned,
            cases=cases,
            plain_seconds=round(plain.seconds, 1),
            timings=sum(event["timings"] for event in timed),
            late=list(map(str, verdict.late)),
            failures=failures,
            outputs_equal=plain.outputs == starts[-1].outputs,
        )

    def _process(self) -> Process:
        """Generates the draft, and takes the launch from it."""
        project, outputs = compile_project(self._draft, self._options.allow_commands)
        launch = project.launches[self._launch.stem]
        if launch.name not in launch.warmup:
            hint = "a later layer replaces its warmup; write that one as warmup+"
            raise Rule.CANNOT_EDIT.error("cannot name the recording in this launch", launch.at, hint=hint)
        update(outputs, str(self._root))
        return process_of(launch, self._options.given, self._root, self._cache)

    def _start(self, process: Process, number: int) -> Seen:
        command = [*self._options.command, *process.arguments]
        log = self._logs / f"start-{number + 1}.log"
        with (
            observing(OBSERVERS, process.env) as (env, events),
            serving(command, env, log, self._options.timeout, self._progress) as server,
        ):
            self._progress(f"healthy after {server.seconds:.0f} s")
            try:
                limits = limits_of(server, Seen([], [], read_events(events[OBSERVERS[2]])))
                driver = traffic.Driver(server, limits)
                outputs = driver.outputs()
            except RefusedError as error:
                raise Rule.WORKLOAD_FAILED.error(f"vLLM refused a plain request: {error}") from None
            rounds = traffic.unlike(limits, number) if number else traffic.thorough(limits)
            driver.drive(list(rounds), number, self._progress)
            if "greedy" in driver.refused:
                raise Rule.WORKLOAD_FAILED.error(f"vLLM refused a plain request: {driver.refused['greedy']}")
            for kind, answer in driver.refused.items() if not number else ():
                self._warnings.add(
                    Rule.WORKLOAD_FAILED.problem(
                        f"{kind} is not recorded, since vLLM refused it: {answer}", warning=True
                    )
                )
            pins, kernels, start = map(read_events, events.values())
            return Seen(pins, kernels, start, server.seconds, outputs)

    def _write_draft(self, starts: list[Seen], facts: Mapping[str, object]) -> tuple[int, int]:
        """Puts all that the starts have shown in the draft. Returns how many pins and cases."""
        launch = self._launch
        timed = [event for seen in starts for event in seen.timed]
        choice = _choice(timed, launch.name, launch.at, self._warnings) if timed else None
        events = [event for seen in starts for event in seen.kernels if not event.get("timed")]
        learned = _learned(events, self._warnings, thorough=True)
        parts = [(part.kernel, part.cases, part.also) for part in learned]
        self._draft.put(choice, self._draft.table.alone(parts, facts, _seconds_of(starts[0].kernels)))
        return len(choice.kernels) if choice else 0, sum(len(part.cases) for part in learned)

    def _recording(self) -> str:
        own = self._draft.root / self._launch.spec
        return "---\n".join(to_text(content) for path, content in self._draft.changed.items() if path != own)

    def _ship(self, seen: Seen, out: str) -> Path:
        path = Path(out, start_path(self._launch.name))
        path.parent.mkdir(parents=True, exist_ok=True)
        if not (ignore := path.with_name(".gitignore")).exists():
            ignore.write_text("*.zip\n")
        facts = {key: seen.engine[key] for key in ("versions", "card", "key")}
        if not any(self._cache.glob("*/torch_compile_cache/*")):
            del facts["key"]
        with replacing(path) as stream:
            cache_archive.pack(self._cache, stream, facts)
        return path


def limits_of(server: Server, seen: Seen) -> traffic.Limits:
    if not any(event["type"] == "engine" for event in seen.start):
        hint = "its workers must be on this machine, and --command must keep PYTHONPATH"
        raise Rule.WORKLOAD_FAILED.error(
            "vLLM is healthy, but none of its workers could be observed", hint=hint
        )
    served = server.ask("/v1/models")["data"]
    models = [served[0]["id"], *(one["id"] for one in served if one.get("parent"))]
    return traffic.Limits(models, served[0]["max_model_len"], **seen.engine["settings"])
