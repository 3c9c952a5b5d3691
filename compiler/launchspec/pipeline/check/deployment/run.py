"""Runs the checks of a start, once for all the launches that agree on what those read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from launchspec.base.memo import Memo
from launchspec.base.problems import Problem, Report, SpecError
from launchspec.pipeline.check.deployment import (
    api_key,
    chat_template,
    container_gpus,
    debug_variables,
    gpu_count,
    hf_overrides,
    lora_rank,
    path_arguments,
    repeated_command,
    tool_parser,
    unmounted_paths,
    volumes,
)
from launchspec.pipeline.check.deployment.default_values import Start, Values
from launchspec.pipeline.check.deployment.readable_files import Files
from launchspec.pipeline.check.relevant_settings import deciding_switches, flag_among, variable_defaults
from launchspec.pipeline.check.subject import Subject
from launchspec.pipeline.resolve.launch.evaluate import evaluate_section
from launchspec.pipeline.resolve.launch.model import Gpu, Launch, ModelConfig, Setting, Switch, Target
from launchspec.pipeline.resolve.launch.target_options import Omissions

_FLAGS = (
    lora_rank.FLAGS
    | gpu_count.FLAGS
    | unmounted_paths.FLAGS
    | hf_overrides.FLAGS
    | path_arguments.FLAGS
    | tool_parser.FLAGS
)
_FLAGS |= api_key.FLAGS | repeated_command.FLAGS
_VARIABLES = api_key.VARIABLES | debug_variables.VARIABLES | container_gpus.VARIABLES | gpu_count.VARIABLES
_KEYS = repeated_command.KEYS | container_gpus.KEYS | unmounted_paths.KEYS | volumes.KEYS
_GIVING_FLAGS = "--gpus", "--device", "--runtime", "-v", "--volume", "--mount", "--ipc", "--shm-size"
_NAMING_FILES = frozenset({"chat-template", *path_arguments.ADAPTER_FLAGS})


class _Chosen(NamedTuple):
    """The settings of one section that the checks read, by their full names."""

    settings: Mapping[str, Setting]
    varies: bool  # with a switch or a start-time variable


def check_starts(subject: Subject, report: Report) -> None:
    checker = _Checker(subject)
    clusters: dict[str, list[tuple[Launch, Start]]] = {}
    for launch in subject.project.launches.values():
        is_started = launch.serve or launch.env or launch.node or launch.container
        if is_started and (start := checker.start_of(launch)):
            has_arguments = bool(launch.serve)
            for problem in checker.problems(start, has_arguments, launch.model_config, launch.targets):
                report.add(problem, launch)
            if launch.node:
                clusters.setdefault(launch.name, []).append((launch, start))
    for nodes in clusters.values():
        for problem in gpu_count.check_ray_cluster([start for _, start in nodes]):
            report.add(problem, nodes[0][0])


class _Checker:
    def __init__(self, subject: Subject) -> None:
        self._abilities = subject.abilities
        self._files = Files(subject)
        self._serve = _chooser(cache(partial(flag_among, flags=_FLAGS)))
        self._env = _chooser({name: name for name in _VARIABLES}.get)
        self._container = _chooser({key: key for key in _KEYS}.get)
        self._start = Memo(_start)
        self.problems = Memo(self._problems)

    def start_of(self, launch: Launch) -> Start | None:
        sections = self._serve(launch.serve), self._env(launch.env), self._container(launch.container)
        switches: tuple[Switch, ...] = ()
        if launch.switches:
            switches = tuple(
                [launch.switches[name] for name in deciding_switches(launch, _varying(sections))]
            )
        return self._start(*sections, switches, launch.gpu, bool(launch.vars))

    def _problems(
        self, start: Start, has_arguments: bool, config: ModelConfig | None, targets: tuple[Target, ...]
    ) -> list[Problem]:
        problems = [*debug_variables.check_debugging(start.env), *api_key.check_api_key(start)]
        problems += repeated_command.check_arguments(start)
        if not has_arguments:
            return problems
        problems += gpu_count.check_machine(start)
        auto_tools = start.written.get("enable-auto-tool-choice")
        # Under a switch, the parser waits for it.
        if "tool-call-parser" in start.serve and not (auto_tools and any(c.when for c in auto_tools.cases)):
            problems += tool_parser.check_parser_is_used(start.serve)
        if config or not _NAMING_FILES.isdisjoint(start.serve):
            problems += self._file_problems(start, config)
        for target in targets if start.container else ():
            problems += self._container_problems(start, target)
        return problems

    def _file_problems(self, start: Start, config: ModelConfig | None) -> Iterator[Problem]:
        serve, read, read_path = start.serve, self._files.of_model(config), self._files.of_paths(start)
        yield from tool_parser.check_tool_format(serve, read, read_path)
        yield from lora_rank.check_adapter_ranks(serve, read_path)
        if config:
            yield from chat_template.check_chat_template(serve, read, config.at)
            yield from hf_overrides.check_override_levels(serve, read, start.written.get("hf-overrides"))

    def _container_problems(self, whole: Start, target: Target) -> Iterator[Problem]:
        kind, omitted = self._abilities(target.name).container, Omissions(target)
        if kind == "none" or not omitted.names.isdisjoint(("serve", "container")) or _is_amended(target):
            return

        def kept(section: str, values: Values) -> Values:
            return {key: value for key, value in values.items() if not omitted.has(section, key)}

        start = whole._replace(
            serve=kept("serve", whole.serve),
            env=kept("env", whole.env),
            container=kept("container", whole.container),
        )
        # Its own `resources` may ask for other GPUs.
        if "/gpu" not in str(target.options.get("resources")):
            yield from container_gpus.check_gpus(start, target.at, fits_itself=kind == "fitted")
        yield from container_gpus.check_shared_memory(start, fits_itself=kind == "fitted")
        yield from unmounted_paths.check_files_are_mounted(start)


def _is_amended(target: Target) -> bool:
    """Whether the target's options may give the container GPUs and mounts that `container` does not show."""
    options = target.options
    return (
        options.get("service", "vllm") in tuple(options.get("top-level", {}).get("services", ()))
        or not options.keys().isdisjoint(("container", "deployment", "set", "without"))
        or "containers" in options.get("pod", ())
        or any(word.startswith(_GIVING_FLAGS) for word in options.get("flags", ()))
    )


def _chooser(full_name: Callable[[str], str | None]) -> Callable[[Mapping[str, Setting]], _Chosen]:
    """What picks a section's settings, and gives one object for each distinct pick."""
    known: dict[tuple[int, ...], _Chosen] = {}

    def choose(section: Mapping[str, Setting]) -> _Chosen:
        settings = {name: setting for key, setting in section.items() if (name := full_name(key))}
        key = tuple(map(id, settings.values()))
        if key not in known:
            known[key] = _Chosen(settings, any(not one.fixed or one.variables() for one in settings.values()))
        return known[key]

    return Memo(choose)


def _varying(sections: tuple[_Chosen, ...]) -> list[Setting]:
    return [setting for section in sections if section.varies for setting in section.settings.values()]


def _start(
    serve: _Chosen,
    env: _Chosen,
    container: _Chosen,
    switches: tuple[Switch, ...],
    gpu: Gpu | None,
    has_launcher: bool,
) -> Start | None:
    """The plain start, or None where it cannot be evaluated, which the targets report."""
    sections = serve, env, container
    defaults = {switch.name: switch.default for switch in switches}
    variables = variable_defaults(_varying(sections))
    try:
        flags, names, keys = (evaluate_section(one.settings, defaults, variables) for one in sections)
    except SpecError:
        return None
    return Start(flags, names, keys, gpu, has_launcher, serve.settings)
