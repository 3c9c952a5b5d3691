"""launchspec import"""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.commands._flags import add_format, add_specs
from launchspec.commands.reporting import print_json, print_problems
from launchspec.diagnostics import SourceFile, SpecError
from launchspec.load.source import MAX_FILE_BYTES, decode, read_file
from launchspec.write.atomic import write_new

if TYPE_CHECKING:
    from launchspec.importing.plan import Plan


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a .env file, vllm serve command or --config file, recipe, Compose file or kernel choices; "
        "- reads standard input",
    )
    add_specs(parser)
    add_format(parser)
    parser.add_argument(
        "--dialect", choices=["bash", "compose", "docker"], help="of .env files (default: detect)"
    )
    parser.add_argument("--name", help="for the spec of a single input (default: from the file's name)")
    parser.add_argument("--dry-run", action="store_true", help="print the specs, and write nothing")
    parser.add_argument(
        "--keep-going", action="store_true", help="import the other files when one is refused"
    )


def run(args: argparse.Namespace) -> int:
    plan = _plan(args)
    if plan.refused and not args.keep_going:
        plan.specs, plan.warnings, held = [], [], len(plan.specs)
    else:
        held = 0
    paths = [os.path.join(args.specs, f"{spec.name}.yaml") for spec in plan.specs]
    if not args.dry_run:
        _write_all(dict(zip(paths, (spec.text for spec in plan.specs), strict=True)))
    problems = [*plan.warnings, *(problem for found in plan.refused.values() for problem in found)]
    # Errors first where the list is long enough to be cut.
    print_problems(
        sorted(problems, key=lambda problem: problem.severity) if len(problems) > 100 else problems
    )
    if args.format == "json":
        specs = [{"path": path, **spec._asdict()} for path, spec in zip(paths, plan.specs, strict=True)]
        print_json(
            {"specs": specs, "refused": list(plan.refused), "problems": [p.to_json() for p in problems]}
        )
    elif args.dry_run:
        print("---\n".join(spec.text for spec in plan.specs), end="")
    else:
        _summarize(plan, paths)
    if held:
        print(
            f"\nnothing was written; --keep-going imports all but {', '.join(plan.refused)}", file=sys.stderr
        )
    return 2 if plan.refused else 0


def _plan(args: argparse.Namespace) -> Plan:
    from launchspec.importing.kernels import import_kernels, is_kernel_choices
    from launchspec.importing.plan import NewSpec, Planner, names_for

    sources = list(dict.fromkeys(args.files))
    if args.name is not None and len(sources) > 1:
        raise Rule.USAGE.error("--name names one spec, and there are several files", hint="leave it out")
    planner, names, files = Planner(args.specs, args.allow_commands), names_for(sources), []
    for source in sources:
        pasted = source == "-" or (
            re.search(r"vllm( serve |\.entrypoints)", source) and not os.path.lexists(source)
        )
        name = args.name if args.name is not None else "imported" if pasted else names[source]
        try:
            if source == "-":
                files.append((decode("<stdin>", sys.stdin.buffer.read(MAX_FILE_BYTES + 1)), name))
            elif pasted:
                files.append((decode("<command>", os.fsencode(source)), name))
            elif is_kernel_choices(Path(source)):
                planner.claim(name, "kernels", source)
                text = import_kernels(Path(source), name)
                planner.plan.specs.append(NewSpec("kernels", name, text, source, "kernel choices"))
            else:
                files.append((_read(source), name))
        except SpecError as error:
            planner.refuse(source, error)
    planner.add_launches(files, args.dialect)
    return planner.plan


def _read(path: str) -> SourceFile:
    if os.path.isdir(path):
        raise Rule.USAGE.error(
            f"{path} is a folder", hint=f"name its files, as in {os.path.join(path, '*.env')}"
        )
    return read_file(path)


def _write_all(texts: dict[str, str]) -> None:
    """All or none. Each file appears whole, and never in the place of another."""
    written: list[str] = []
    try:
        for path, text in texts.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            draft = Path(path).with_name(f".launchspec-{os.urandom(6).hex()}.tmp")
            try:
                write_new(draft, text.encode())
                # Claims the name, also against a run beside this one.
                write_new(path, b"")
                written.append(path)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except BaseException:
        for path in written:
            os.unlink(path)
        raise


def _summarize(plan: Plan, paths: list[str]) -> None:
    for path, spec in zip(paths, plan.specs, strict=True):
        if spec.kind == "base":
            users = sum(other.base == spec.name for other in plan.specs)
            print(f"wrote {path}: what {users} launches share")
        else:
            print(f"wrote {path}: {spec.source}, read as {spec.read_as}")
    for source in plan.refused if plan.specs else ():
        print(f"refused {source}")
    if plan.specs:
        imported = len({spec.source for spec in plan.specs if spec.source})
        print(f"{count(imported, 'file')} imported and verified; next: launchspec generate")
