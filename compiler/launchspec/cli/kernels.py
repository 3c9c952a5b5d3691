"""Record the configs that Triton's autotuner chooses, so that later starts use them without timing.

`launchspec generate` turns the recorded choices into a folder of pins for each model.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from pathlib import Path

from launchspec.base.phrases import count
from launchspec.cli.flags import add_repeatable, add_shared, add_toggle, keywords
from launchspec.cli.parser import add_actions
from launchspec.cli.printing.problems import printed_warnings
from launchspec.cli.printing.results import print_json
from launchspec.cli.workload_flags import add_workload, workload_command
from launchspec.importer.kernel_export import export_choices
from launchspec.record.kernels import record_choices, verify_pins
from launchspec.record.observe import INNER_FAILED, exit_status
from launchspec_runtime.observation import Event


def configure(parser: argparse.ArgumentParser) -> None:
    add = add_actions(parser)
    _configure_export(add("export", _export, "convert a kernel_choices.json into FLA's config folders"))
    _configure_record(add("record", _record, "run a workload, and save the autotuner's choices in a spec"))
    _configure_verify(add("verify", _verify, "run a workload, and check that every kernel uses a pin"))


def _configure_export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("choices", type=Path, metavar="CHOICES.json", help="the kernel_choices.json to read")
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder to write the models' folders in")
    parser.add_argument(
        "--model",
        required=True,
        action="extend",
        nargs="+",
        metavar="REPO=NAME",
        help="a model's repository, and the name of its folder in OUT",
    )
    parser.add_argument(
        "--device-class",
        metavar="CLASS",
        help="the device class to export, such as rocm:gfx942 (default: the only one recorded)",
    )
    parser.add_argument(
        "--fla",
        metavar="VERSION",
        help="the FLA version that will read the files (default: the only one recorded)",
    )
    add_repeatable(parser, "--unchecked", "KERNEL", "accept this kernel although FLA does not have it")


def _export(args: argparse.Namespace) -> int:
    """Convert a kernel_choices.json into the files OUT/NAME/<kernel>.json that FLA reads, with no spec.

    It removes the files of other kernels from those folders.
    """
    options = keywords(args, "device_class", "fla", "unchecked")
    with printed_warnings() as warnings:
        choices, removed = export_choices(args.choices, args.out, args.model, warnings, **options)
    rows = [
        {"repo": c.repo, "revision": c.revision, "name": c.model, "kernels": len(c.kernels)} for c in choices
    ]
    if args.format == "json":
        result = {"device_class": choices[0].device, "fla": choices[0].fla, "models": rows}
        print_json({**result, "removed": list(map(str, removed))} if removed else result)
    else:
        for choice in choices:
            source = f"{choice.repo}@{choice.revision}" if choice.revision else choice.repo
            print(f"{source} -> {args.out / choice.model}: {count(len(choice.kernels), 'kernel')}")
        for path in removed:
            print(f"removed {path}")
    return 0


def _configure_record(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        metavar="NAME",
        help="the kernel set to write to (default: the one that has the model, else a new one)",
    )
    parser.add_argument("--model", required=True, metavar="NAME", help="the model's name in the kernel set")
    parser.add_argument("--repo", help="the model's repository, to store in the spec")
    parser.add_argument("--revision", help="the model's revision, to store in the spec")
    add_toggle(parser, "--replace", "drop the model's entries that this run did not use")
    add_shared(parser, "--specs")
    add_workload(parser)


def _record(args: argparse.Namespace) -> int:
    """Run a workload, and save the configs that Triton's autotuner chooses in a `kind: kernels` spec.

    An existing spec keeps its comments and layout, and a new one is written to kernels/NAME.yaml in the specs
    folder.
    """
    command, options = workload_command(args), keywords(args, "repo", "revision", "replace")
    with printed_warnings() as warnings:
        path, name, choice, timings = record_choices(
            command, args.specs, args.model, warnings, set_name=args.set, stdout=_stdout(args), **options
        )
    entries = sum(len(kernel.entries) for kernel in choice.kernels.values())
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


def _configure_verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="a folder of pins, such as generated/fla/cuda-sm90/MODEL"
    )
    add_toggle(parser, "--fla-only", "test FLA's own loading of FLA_CONFIG_DIR, without the runtime")
    add_workload(parser)


def _verify(args: argparse.Namespace) -> int:
    """Run a workload with a folder of pins, and print how each kernel got its config.

    Exits 1 if the autotuner timed a kernel, or if the device class or a version is not the recorded one.
    """
    use = verify_pins(workload_command(args), args.folder, fla_only=args.fla_only, stdout=_stdout(args))
    calls, differences, unused, device, inner_failed = use
    passed, timings = use.passed, sum(call["timings"] for call in calls)
    if args.format == "json":
        print_json(
            {"ok": passed, "timings": timings, "differences": differences, "calls": calls, "unused": unused}
        )
        return exit_status(passed)

    for call in calls:
        print("\n  ".join(_describe(call)))
    if unused:
        print(f"never called: {', '.join(unused)}")
    for difference in differences:
        print(f"mismatch: the choices were {difference}")
    if not device:
        print("the folder does not say which device class it was recorded on, so that was not compared")
    counts = ", ".join(f"{n} {match}" for match, n in Counter(call["match"] for call in calls).items())
    print(f"{'ok' if passed else 'FAILED'}: {counts}; {count(timings, 'timing')}")
    if inner_failed:
        print(INNER_FAILED)
    if not use._replace(inner_failed=False).passed:
        print("record this workload here with: launchspec kernels record")
    return exit_status(passed)


def _stdout(args: argparse.Namespace) -> int | None:
    """Return the descriptor for the workload's output: stderr if stdout is needed for JSON."""
    return 2 if args.format == "json" else None


def _describe(call: Event) -> list[str]:
    lines = [f"{call['match']:<9}{call['kernel']} {_format_key(call['key'])}"]
    if call["match"] == "similar":
        lines.append(f"fell back to the entry {_format_key(call['entry'])}")
    if call["match"] == "timed":
        earlier = "an earlier process timed it, and left the choice in Triton's cache"
        lines.append(count(call["timings"], "timing") if call["timings"] else earlier)
    return lines + [f"a pin was skipped: {reason}" for reason in call["refusals"]]


def _format_key(key: list[object]) -> str:
    items = (item.removeprefix("torch.") if isinstance(item, str) else json.dumps(item) for item in key)
    return f"[{', '.join(items)}]"
