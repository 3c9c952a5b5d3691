"""launchspec kernels record"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import os
import tempfile
from pathlib import Path

from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.commands._flags import add_format, add_specs_folder
from launchspec.commands._kernels.observe import observe_kernels
from launchspec.commands.reporting import print_json, print_problems
from launchspec.commands.workload import add_workload
from launchspec.diagnostics import Position, Report, SourceFile, SpecError
from launchspec.editing._kernels.spec import read_spec, write_spec
from launchspec.editing._kernels.update import update_spec
from launchspec.editing.splice import encode_like
from launchspec.load.documents import Document, load_documents
from launchspec.load.source import Folder, read_file
from launchspec.resolve._kinds.kernels_model import VERSIONS, Entry, Kernel, KernelChoice, canonical
from launchspec.validate.names import check_name
from launchspec.write.atomic import replace_file
from launchspec_runtime.observation import Event

SUMMARY = "run a workload, and write the autotuner's choices into a spec"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--set", metavar="NAME", help="the kernel set (default: the model's, else a new one)")
    parser.add_argument("--model", required=True, metavar="NAME", help="the model's name in the set")
    parser.add_argument("--repo", help="the model's repository, to note in the spec")
    parser.add_argument("--revision", help="that repository's revision")
    parser.add_argument("--replace", action="store_true", help="drop the model's entries that this run lacks")
    add_specs_folder(parser)
    add_format(parser)
    add_workload(parser)


def run(args: argparse.Namespace) -> int:
    at = Position(SourceFile("--model", args.model), length=len(args.model))
    check_name("model", args.model, at)
    name, path = _destination(args)  # before the workload, which may take minutes

    events = observe_kernels(args, {})
    report = Report()
    choice = _choice(events, args, at, report)
    fresh = write_spec(name, [choice], ["Written by `launchspec kernels record`, which keeps your comments."])
    try:
        _save(path, name, choice, fresh, args.replace)
    except (SpecError, OSError):
        with tempfile.NamedTemporaryFile("w", prefix=f"{name}-", suffix=".yaml", delete=False) as rescue:
            rescue.write(fresh)
        report.add(
            Rule.CANNOT_EDIT.problem(
                f"{path} is unchanged; this run's choices are kept in {rescue.name}", warning=True
            )
        )
        print_problems(report.problems)
        raise
    print_problems(report.problems)

    entries = sum(len(kernel.entries) for kernel in choice.kernels.values())
    timings = sum(event["timings"] for event in events)
    if args.format == "json":
        totals = {"kernels": len(choice.kernels), "entries": entries, "timings": timings}
        print_json({"spec": str(path), "set": name, "model": choice.model, "device": choice.device, **totals})
    else:
        found = f"{count(entries, 'choice')} of {count(len(choice.kernels), 'kernel')}"
        print(
            f"recorded {found} for {choice.model} on {choice.device} ({count(timings, 'timing')}) in {path}"
        )
        print(f"`launchspec generate` writes them to {choice.folder}")
    return 0


def _save(path: Path, name: str, choice: KernelChoice, fresh: str, replace: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # recordings on several GPUs take turns, where locks work
            fcntl.flock(folder, fcntl.LOCK_EX)
        if path.exists():
            text = update_spec(read_file(path), name, choice, replace)
            replace_file(path, encode_like(path.read_bytes(), text))
        else:
            read_spec(SourceFile(str(path), fresh), name)
            replace_file(path, fresh.encode())
    finally:
        os.close(folder)


def _destination(args: argparse.Namespace) -> tuple[str, Path]:
    """The set's name and its file, which need not exist yet."""
    source, report = Folder(args.specs), Report()
    has_specs = any(path.lower().endswith((".yaml", ".yml")) for path in source.files())
    documents = load_documents(source, report) if has_specs else []
    report.raise_if_errors()  # a file that cannot be read might hold the set
    sets = {document.name: document for document in documents if document.kind == "kernels"}
    holders = [name for name, document in sets.items() if args.model in _models(source, document)]
    if args.set is None and holders[1:]:
        raise Rule.USAGE.error(
            f'the sets {", ".join(holders)} all have "{args.model}"', hint="pick one with --set"
        )
    name = args.set or (holders[0] if holders else args.model)
    check_name("set", name, Position(SourceFile("--set", name), length=len(name)))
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


def _choice(events: list[Event], args: argparse.Namespace, at: Position, report: Report) -> KernelChoice:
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

    found: dict[str, dict[str, Entry]] = {}
    for event in timed:
        entry = Entry(event["key"], event["config"], at)
        first = found.setdefault(event["kernel"], {}).setdefault(canonical(entry.key), entry)
        if first.config != entry.config:
            report.add(
                Rule.WORKLOAD_FAILED.problem(
                    f"processes chose different configs for one key of {event['kernel']}; the first is kept",
                    warning=True,
                )
            )
    kernels = {
        name: Kernel(tuple(entries.values()), next(iter(entries.values())), at)
        for name, entries in sorted(found.items())
    }
    return KernelChoice(args.model, kernels=kernels, at=at, repo=args.repo, revision=args.revision, **facts)  # type: ignore[arg-type]
