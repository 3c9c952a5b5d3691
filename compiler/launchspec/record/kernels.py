"""Record the autotuner's choices from a workload into a spec, and verify that pins are used."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from launchspec.base.encoding import to_bytes, to_text
from launchspec.base.files import locked, replace_file
from launchspec.base.problems import Position, Report, SourceFile, option_at
from launchspec.base.rules import Rule
from launchspec.base.source import Folder, decode
from launchspec.edit.kernel_spec import read_spec, write_spec
from launchspec.edit.kernel_update import update_spec
from launchspec.pipeline.load.documents import Document, has_specs, load_documents
from launchspec.pipeline.resolve.kinds.kernel_model import (
    VERSIONS,
    Kernel,
    KernelChoice,
    KernelEntry,
    canonical,
)
from launchspec.pipeline.validate.names import check_name
from launchspec.record.observe import kernel_events, read_pins
from launchspec.record.rescue import rescuing
from launchspec_runtime.observation import Event
from launchspec_runtime.pins import observer

_MATCHES = ("exact", "similar", "default", "borrowed", "timed")


class Recording(NamedTuple):
    """One model's choices, and where they were written."""

    path: Path
    set_name: str
    choice: KernelChoice
    timings: int  # how many configs the autotuner timed


def record_choices(
    command: Sequence[str],
    specs: str,
    model: str,
    warnings: Report,
    *,
    set_name: str | None = None,
    repo: str | None = None,
    revision: str | None = None,
    replace: bool = False,
    stdout: int | None = None,
) -> Recording:
    """Record the workload `command`. Where the spec cannot be written, a warning says what keeps the run."""
    at = option_at("--model", model)
    check_name("model", model, at)
    name, path = _destination(specs, model, set_name)  # before the workload, which may take minutes

    events = kernel_events(command, {}, stdout)
    choice = _choice(events, model, at, warnings)._replace(repo=repo, revision=revision)
    fresh = write_spec(name, [choice], ["Written by `launchspec kernels record`, which keeps your comments."])
    with rescuing(name, fresh, warnings):
        _save(path, name, choice, fresh, replace)
    return Recording(path, name, choice, sum(event["timings"] for event in events))


def _save(path: Path, name: str, choice: KernelChoice, fresh: str, replace: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.parent):  # recordings on several GPUs take turns
        if path.exists():
            content = path.read_bytes()
            text = update_spec(decode(str(path), content), name, choice, replace, saved=to_text(content))
            replace_file(path, to_bytes(text, like=content))
        else:
            read_spec(SourceFile(str(path), fresh), name)
            replace_file(path, fresh.encode())


def _destination(specs: str, model: str, set_name: str | None) -> tuple[str, Path]:
    """The set's name and its file, which need not exist yet."""
    source, report = Folder(specs), Report()
    documents = load_documents(source, report) if has_specs(source) else []
    report.raise_if_errors()  # a file that cannot be read might hold the set
    sets = {document.name: document for document in documents if document.kind == "kernels"}
    holders = [name for name, document in sets.items() if model in _models(source, document)]
    if set_name is None and holders[1:]:
        raise Rule.USAGE.error(
            f'the sets {", ".join(holders)} all have "{model}"', hint="pick one with --set"
        )
    name = set_name or (holders[0] if holders else model)
    check_name("set", name, option_at("--set", name))
    if name in sets:
        return name, source.root / sets[name].path
    path = source.root / "kernels" / f"{name}.yaml"
    if os.path.lexists(path):
        raise Rule.FILE_IN_THE_WAY.error(
            f'{path} exists, but holds no kernel set "{name}"', hint="choose another --set"
        )
    return name, path


def _models(source: Folder, document: Document) -> set[str]:
    if not document.name:
        raise Rule.MISSING_KEY.error("this kernel set needs a name, as text", document.at)
    return {choice.model for choice in read_spec(source.read(document.path), document.name)[1].choices}


def _choice(events: list[Event], model: str, at: Position, warnings: Report) -> KernelChoice:
    timed = [event for event in events if event["match"] == "timed"]
    if not timed:
        raise Rule.WORKLOAD_FAILED.error(
            "every kernel was pinned already, so the autotuner chose nothing",
            hint="run the workload without its pins: leave `kernels` out of the launch that it sources",
        )
    facts = {}
    for field in ("device", *VERSIONS):
        seen = sorted({event["environment"][field] for event in timed if field in event["environment"]})
        if seen[1:]:
            raise Rule.WORKLOAD_FAILED.error(
                f"the workload's processes differ in {field}: {', '.join(seen)}", hint="record each apart"
            )
        facts[field] = seen[0] if seen else None

    found: dict[str, dict[str, KernelEntry]] = {}
    for event in timed:
        entry = KernelEntry(event["key"], event["config"], at)
        first = found.setdefault(event["kernel"], {}).setdefault(canonical(entry.key), entry)
        if first.config != entry.config:
            warnings.add(
                Rule.WORKLOAD_FAILED.problem(
                    f"processes chose different configs for one key of {event['kernel']}; the first is kept",
                    warning=True,
                )
            )
    kernels = {
        name: Kernel(tuple(entries.values()), next(iter(entries.values())), at)
        for name, entries in sorted(found.items())
    }
    return KernelChoice(model, kernels=kernels, at=at, **facts)  # type: ignore[arg-type]


class PinUse(NamedTuple):
    """How a workload used a folder of pins."""

    calls: list[Event]  # one for each kernel and key, the best matches first
    differences: list[str]  # between this machine and the one that recorded the pins
    unused: list[str]  # the pinned kernels that were never called
    device: str | None  # the class that the folder says it was recorded on
    inner_failed: bool = False  # a verification inside the workload

    @property
    def passed(self) -> bool:
        return not (self.differences or self.inner_failed) and all(
            call["match"] != "timed" for call in self.calls
        )


def verify_pins(
    command: Sequence[str], folder: Path, *, fla_only: bool = False, stdout: int | None = None
) -> PinUse:
    """How the workload `command` uses the pins. With `fla_only`, FLA loads them and not the runtime."""
    pinned, path = read_pins(folder), str(folder.absolute())
    variables = {"FLA_CONFIG_DIR": path, "FLA_CACHE_MODE": "full"} if fla_only else {observer.ACTIVATE: path}
    events = kernel_events(command, variables, stdout)
    differences = sorted({text for event in events for text in event["differences"]})
    unused = sorted(pinned.kernels.keys() - {event["kernel"] for event in events})
    return PinUse(_distinct(events), differences, unused, pinned.recorded.get("device"), events.inner_failed)


def _distinct(events: list[Event]) -> list[Event]:
    """Each call once, since the workers of one engine report the same calls."""
    calls: dict[str, Event] = {}
    for event in events:
        call = {field: event[field] for field in ("kernel", "key", "match", "entry", "config", "refusals")}
        calls.setdefault(canonical(call), {**call, "timings": 0})["timings"] += event["timings"]
    return sorted(calls.values(), key=lambda call: (_MATCHES.index(call["match"]), call["kernel"]))
