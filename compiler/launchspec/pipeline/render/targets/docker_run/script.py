"""The `docker-run` target: a POSIX script that starts a launch's container, and honours switches."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from launchspec.base.late_text import Parts, Variable, join_parts
from launchspec.base.value_text import to_parts
from launchspec.pipeline.render.container import (
    Unsupported,
    check_container,
    command_words,
    entrypoint_words,
    has_own_entrypoint,
)
from launchspec.pipeline.render.nodes import watching_entrypoint
from launchspec.pipeline.render.omissions import cannot_hold
from launchspec.pipeline.render.output import Output
from launchspec.pipeline.render.quoting import shell
from launchspec.pipeline.render.runtime_paths import CONTAINER_ROOT, RUNTIME_PACKAGE, Mounts
from launchspec.pipeline.render.serve_arguments import Engine
from launchspec.pipeline.render.shell_script import ScriptWriter, setup_block, start_statements
from launchspec.pipeline.render.targets.docker_run.flags import HERE, flag_words
from launchspec.pipeline.resolve.launch.evaluate import bind
from launchspec.pipeline.resolve.launch.model import ROOT, Case, Launch, Setting, Value
from launchspec.pipeline.resolve.sections.cache import START_FOLDER
from launchspec.pipeline.resolve.sections.targets import NOWHERE

_COMMAND = "docker", "run"
_CLIENTS = "docker", "podman", "nerdctl"
# Exporting one of these would change what the Docker client itself does.
_READ_BY_CLIENT = re.compile(
    r"PATH|HOME|TMPDIR|(LD|DOCKER|XDG|CONTAINERS?|SSH)_.*|.*_PROXY", re.IGNORECASE
).fullmatch
_POSITIONAL_KEYS = "image", "entrypoint", "command"


class Writer(ScriptWriter):
    sections = ("env", "serve", "container")

    def render(self, launch: Launch) -> Iterator[Output]:
        target = self._target
        check_container(launch, target, "image")
        mounts = Mounts(launch, target)
        launch = _with_container_root(launch)
        exported = {key: setting for key, setting in launch.env.items() if self._is_exported(setting, launch)}
        flags = [(key, s) for key, s in launch.container.items() if key not in _POSITIONAL_KEYS]
        settings = [
            *(_with_words(setting, partial(self._flag, key)) for key, setting in flags),
            *map(_fixed_words, self._automatic_flags(mounts)),
            *(
                _with_words(s, partial(_env_flag, key, key in exported, mounts))
                for key, s in launch.env.items()
            ),
            *map(_fixed_words, self._image_and_command(mounts)),
            *launch.serve.values(),
        ]
        start = start_statements(target, _COMMAND, settings)
        blocks = self._blocks(launch, start, exported.values(), on_host=False)
        yield self._executable(
            f"{launch.stem}.docker.sh",
            launch,
            setup=setup_block(target),
            reads_place=mounts.runtime or HERE.name in blocks["start"],
            mounts_runtime=mounts.runtime,
            docker_run=blocks.pop("start"),
            **blocks,
        )

    def _flag(self, key: str, value: Value) -> list[Parts]:
        try:
            return [] if key.startswith("x-") else flag_words(key, value)
        except Unsupported as reason:
            raise cannot_hold(self._target, f"container.{key}", value.at, str(reason)) from None

    def _is_exported(self, setting: Setting, launch: Launch) -> bool:
        """Return whether to export a value, which keeps a secret off the command line. sudo would drop it."""
        key, program = setting.key, posixpath.basename(self._target.options.get("command", _COMMAND)[0])
        is_late = any(variable.name not in launch.switches for variable in setting.variables())
        return (
            is_late
            and program in _CLIENTS
            and not _READ_BY_CLIENT(key)
            and key not in {*shell.RESERVED, "PYTHONPATH"}
        )

    def _automatic_flags(self, mounts: Mounts) -> Iterator[list[Parts]]:
        launch, options = mounts.snapshot.launch, self._target.options
        seconds = Engine(launch, self._target, mounts.snapshot.serve).seconds_to_stop()
        if seconds and "stop_grace_period" not in launch.container:
            yield [("--stop-timeout",), (str(seconds),)]
        restarts = self._group(launch).digest and "--rm" not in options.get("flags", ())
        if restarts and "restart" not in launch.container:
            yield [("--restart",), ("unless-stopped",)]
        # Unlike --volume, this fails where the source is missing.
        for path in mounts.paths:
            source = (Variable("_launchspec_runtime"),) if path == RUNTIME_PACKAGE else (HERE, f"/../{path}")
            mount = join_parts(("type=bind,readonly,source=", *source, f",target={CONTAINER_ROOT}/{path}"))
            yield [("--mount",), mount]
        if mounts.start_cache:
            yield [("--volume",), (HERE, f"/../{START_FOLDER}:{CONTAINER_ROOT}/{START_FOLDER}:ro")]
        if volume := mounts.cache_volume():
            yield [("--volume",), join_parts((*volume[0], ":", *volume[1]))]
        if mounts.runtime:
            yield [("--env",), (f"PYTHONPATH={mounts.python_path()}",)]
        yield list(map(to_parts, options.get("flags", ())))

    def _image_and_command(self, mounts: Mounts) -> Iterator[list[Parts]]:
        launch = mounts.snapshot.launch
        values = {key: setting.fixed for key, setting in launch.container.items() if setting.fixed}
        watch = self._group(launch).watch(Engine(launch, self._target, mounts.snapshot.serve))
        program: list[Parts] = []
        if watch or "entrypoint" in values or (launch.serve and not has_own_entrypoint(values)):
            program = watching_entrypoint(self._context.templates, watch) if watch else []
            program += entrypoint_words(values)
            yield [("--entrypoint",), program[0] if program else ()]
        yield [values["image"].parts, *program[1:]]
        yield command_words(values["command"]) if "command" in values else []


def _with_container_root(launch: Launch) -> Launch:
    """Replace LAUNCHSPEC_ROOT in the launch's settings with the path that it has in the container."""
    rebound = {
        id(setting): _map_values(setting, lambda value: bind(value, {ROOT: CONTAINER_ROOT}))
        for _, setting in launch.late_settings
    }

    def section(settings: Mapping[str, Setting]) -> dict[str, Setting]:
        return {key: rebound.get(id(setting), setting) for key, setting in settings.items()}

    return replace(
        launch,
        env=section(launch.env),
        serve=section(launch.serve),
        container=section(launch.container),
        late_settings=tuple((name, rebound[id(setting)]) for name, setting in launch.late_settings),
    )


def _env_flag(key: str, is_exported: bool, mounts: Mounts, value: Value) -> list[Parts]:
    # Of two values for one name, Docker takes the last.
    before = f"{mounts.python_path()}:" if mounts.runtime and key == "PYTHONPATH" else ""
    return [("--env",), (key,) if is_exported else join_parts((f"{key}={before}", *value.parts))]


def _map_values(setting: Setting, change: Callable[[Value], Value]) -> Setting:
    return setting._replace(cases=tuple(Case(when, value and change(value)) for when, value in setting.cases))


def _with_words(setting: Setting, words_of: Callable[[Value], Iterable[Parts]]) -> Setting:
    return _map_values(setting, lambda value: value._replace(words=tuple(words_of(value))))


def _fixed_words(words: list[Parts]) -> Setting:
    return Setting("", (Case((), Value(None, (), tuple(words), NOWHERE)),), ())
