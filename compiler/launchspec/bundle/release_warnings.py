"""What is worth a warning in a release, though `generate` has nothing against it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from launchspec.base.late_text import Late, Variable
from launchspec.base.problems import Position, Report, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.secrets import HIDDEN, secrets_in_data
from launchspec.bundle.oci import tag_of
from launchspec.pipeline.render.option_positions import position_of
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.layers.reader import VALUE_SECTIONS
from launchspec.pipeline.resolve.lock.references import report_floating


def release_warnings(launches: Sequence[Launch], version: str | None) -> Report:
    found, shown, secrets = Report(), Report(), set[str]()
    report_floating(launches, found)
    for launch in launches:
        for name, secret, at in _secrets(launch):
            secrets.add(secret)
            hint = 'read it at start with {$expand: "${NAME}"}, and revoke it if it was ever committed'
            found.add(
                Rule.LITERAL_SECRET.problem(
                    f"{name} holds a secret, which the bundle would carry", at, hint=hint
                ),
                launch,
            )
        for target in launch.targets:
            image = target.options.get("bundle-image")
            if (
                isinstance(image, str)
                and "@" not in image
                and image.rpartition(":")[2] != tag_of(version or "")
            ):
                message = f"the pods mount {image}, whose tag is not this bundle's version"
                hint = "give the bundle a version, and that as the tag"
                found.add(
                    Rule.FLOATING_REFERENCE.problem(message, position_of(image, launch, target), hint=hint),
                    launch,
                )
    for problem in found.problems:
        shown.add(problem._replace(positions=tuple(_without(secrets, at) for at in problem.positions)))
    return shown


def _secrets(launch: Launch) -> Iterator[tuple[str, str, Position]]:
    for section in VALUE_SECTIONS:
        for key, setting in getattr(launch, section).items():
            for value in filter(None, (case.value for case in setting.cases)):
                for secret in secrets_in_data(_texts(value.data, launch), key):
                    yield f"{section}.{key}", secret, value.at
    for switch in launch.switches.values():
        yield from (
            (switch.name, one, switch.default_at) for one in secrets_in_data(switch.default, switch.name)
        )
    for target in launch.targets:
        for secret in secrets_in_data(dict(target.options)):
            yield f"targets.{target.name}", secret, position_of(secret, launch, target)


def _texts(data: Any, launch: Launch) -> Any:
    """The data, with a start-time value as what it is by default."""
    if isinstance(data, dict):
        return {key: _texts(item, launch) for key, item in data.items()}
    if isinstance(data, list):
        return [_texts(item, launch) for item in data]
    if not isinstance(data, Late):
        return data
    switches = {name: switch.default for name, switch in launch.switches.items()}
    return "".join(
        (switches.get(part.name) or part.default_text or "${}") if isinstance(part, Variable) else part
        for part in data.parts
    )


def _without(secrets: set[str], at: Position) -> Position:
    """The position in a copy of its line that has no secret, since a message shows the line."""
    hidden = line = at.file.lines[min(at.line, len(at.file.lines)) - 1]
    for secret in sorted(secrets, key=len, reverse=True):
        hidden = hidden.replace(secret, HIDDEN)
    return at if hidden == line else at._replace(file=SourceFile(at.file.name, "\n" * (at.line - 1) + hidden))
