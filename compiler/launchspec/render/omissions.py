"""A target holds all of a launch, or its `omit` says what it does not."""

from __future__ import annotations

from collections.abc import Collection

from launchspec.diagnostics import Position, Problem, Report, SpecError
from launchspec.resolve._launch.model import Launch, Target
from launchspec.resolve._launch.tables import RUNTIME_FLAGS, TABLE_VARIABLES
from launchspec.resolve._layers.reader import VALUE_SECTIONS, serve_path


def held(launch: Launch, target: Target, holds: Collection[str]) -> Launch:
    """The launch without the sections and keys that the target omits."""
    if omitted := _omitted(target):
        sections = {
            name: {key: s for key, s in getattr(launch, name).items() if not _is_in(omitted, name, key)}
            for name in VALUE_SECTIONS
            if any(entry.startswith(name) for entry in omitted)
        }
        reading = tuple((name, s) for name, s in launch.reading if not _is_in(omitted, name, s.key))
        launch = launch._replace(reading=reading, **sections)  # type: ignore[arg-type]
    if foreign := [name for name in VALUE_SECTIONS if name not in holds and getattr(launch, name)]:
        raise SpecError.of(
            Problem(
                f"the {target.name} target cannot hold {name}",
                (next(iter(getattr(launch, name).values())).at,),
                omit_hint(target, *foreign),
            )
            for name in foreign
        )
    return launch


def cannot_hold(target: Target, name: str, at: Position, why: str) -> SpecError:
    """For one key, named as `section.key`."""
    return SpecError(
        f"the {target.name} target cannot hold {name}: {why}",
        at,
        hint=omit_hint(target, name),
    )


def omit_hint(target: Target, *more: str) -> str:
    names = ", ".join([*target.options.get("omit", ()), *more])
    return f"to leave it out, write targets: {{{target.name}: {{omit: [{names}]}}}}"


def check_runtime_is_kept(launch: Launch, report: Report) -> None:
    """Two files may share the work, such as docker-env and serve. But one of them has to have each part."""
    flags = [
        ("serve", flag)
        for flag, name in RUNTIME_FLAGS.items()
        if flag in launch.serve and (value := launch.serve[flag].fixed) and value.data == name
    ]
    for section, key in (*flags, *(("env", name) for name in TABLE_VARIABLES if name in launch.env)):
        if launch.targets and all(_is_in(_omitted(target), section, key) for target in launch.targets):
            report.error(
                f"every target omits {section}.{key}, so vLLM could start without its pins and warmup",
                getattr(launch, section)[key].at,
                launch.targets[0].at,
                hint=f"add a target that holds {section}",
                launch=launch.name,
            )
            return


def _omitted(target: Target) -> list[str]:
    return [
        f"serve.{serve_path(entry.removeprefix('serve.'))[0]}" if entry.startswith("serve.") else entry
        for entry in target.options.get("omit", ())
    ]


def _is_in(omitted: Collection[str], section: str, key: str) -> bool:
    return section in omitted or f"{section}.{key}" in omitted
