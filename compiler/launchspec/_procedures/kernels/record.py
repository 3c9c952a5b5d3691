"""Run a workload, and write what Triton's autotuner chose into a spec."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from launchspec._preconditions import option_at
from launchspec._procedures.observing import kernel_events
from launchspec._procedures.rescue import rescuing
from launchspec._rules import Rule
from launchspec.diagnostics import Position, Report, SourceFile
from launchspec.editing._kernels.spec import read_spec, write_spec
from launchspec.editing._kernels.update import update_spec
from launchspec.load._paths import has_specs
from launchspec.load._text import to_bytes, to_text
from launchspec.load.documents import Document, load_documents
from launchspec.load.source import Folder, decode
from launchspec.resolve._kinds.kernels_model import VERSIONS, Kernel, KernelChoice, KernelEntry, canonical
from launchspec.validate.names import check_name
from launchspec.write._lock import locked
from launchspec.write.atomic import replace_file
from launchspec_runtime.observation import Event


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
