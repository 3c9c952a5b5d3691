"""launchspec bundle"""

from __future__ import annotations

import argparse
from pathlib import Path

import launchspec_runtime
from launchspec._phrases import count
from launchspec._rules import Rule
from launchspec.bundles import assembly, signing
from launchspec.bundles.contents import MEANING, SIGNATURE, SUMS, File
from launchspec.bundles.manifest import sha256
from launchspec.bundles.packing import pack
from launchspec.bundles.provenance import provenance_of
from launchspec.commands._flags import add_format, add_out, add_specs
from launchspec.commands.drift import print_drift
from launchspec.commands.reporting import print_json, print_problems
from launchspec.diagnostics import suggest
from launchspec.diffing.snapshot import encode_meaning
from launchspec.load.recording import RecordingSource
from launchspec.load.source import Folder
from launchspec.pipeline import Project, compile_project
from launchspec.resolve._kinds.bundle import Bundle, check_version
from launchspec.write.atomic import replace_file
from launchspec.write.compare import compare

_TIME_WITHOUT_COMMIT = 946684800  # 2000-01-01; tar warns of 1970


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="a bundle spec; needed where there are several"
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE.tar.gz", help="the archive to write")
    parser.add_argument("--version", help="the release's version, in place of the spec's")
    parser.add_argument("--allow-dirty", action="store_true", help="pack uncommitted specs, marked as such")
    parser.add_argument("--sign", action="store_true", help="sign with git's user.signingKey")
    parser.add_argument("--key", metavar="FILE", help="sign with this SSH key")
    add_specs(parser)
    add_out(parser)
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    if not args.output.lower().endswith((".tar.gz", ".tgz")):
        raise Rule.USAGE.error(f"a bundle cannot be called {args.output}", hint="end its name with .tar.gz")
    source = RecordingSource(Folder(args.specs))
    project, outputs = compile_project(source, args.allow_commands)
    print_problems(project.warnings)
    bundle, key = _chosen(project, args), _signing_key(args)
    comparison = compare(outputs, args.out)
    if comparison.drift:
        print_drift(comparison, args)
        print_problems(
            [
                Rule.OUTPUT_DRIFTED.problem(
                    f"{args.output} was not written: {args.out} has drifted from the specs"
                )
            ]
        )
        return 1
    launches = [project.launches[stem] for stem in bundle.launches]
    # Recorded anew, so that the bundle tells of no template that only other launches use.
    rendering = RecordingSource(Folder(args.specs))
    files = assembly.generated_files(launches, rendering, outputs)
    origin = provenance_of(source, {Path(args.out, path): file.content for path, file in files.items()})
    if origin.uncommitted and not args.allow_dirty:
        _print_uncommitted(origin.uncommitted, args)
        return 1

    files[MEANING] = File(encode_meaning(launches, rendering.templates()))
    if any(launch.needs_runtime for launch in launches):
        files |= assembly.runtime_files(Path(launchspec_runtime.__file__).parent)
    manifest = assembly.describe(bundle, origin, launches, files)
    files |= assembly.manifest_files(manifest)
    if key:
        files[SIGNATURE] = File(signing.sign(files[SUMS].content, key))
    archive = pack(f"{manifest.name}-{manifest.version}", files, origin.time or _TIME_WITHOUT_COMMIT)
    replace_file(args.output, archive)

    if args.format == "json":
        facts = {"launches": bundle.launches, "files": len(files), "signed": bool(key)}
        print_json(
            {"ok": True, "path": args.output, "sha256": sha256(archive), **manifest.summary(), **facts}
        )
    else:
        held = f"{len(launches)} launch{'' if len(launches) == 1 else 'es'} in {count(len(files), 'file')}"
        print(f"wrote {args.output}: {manifest.title}, {manifest.origin}, {held}{', signed' if key else ''}")
        print(f"sha256 {sha256(archive)}")
    return 0


def _chosen(project: Project, args: argparse.Namespace) -> Bundle:
    bundles: dict[str, Bundle] = dict(project.bundles)
    if args.name is not None and args.name not in bundles:
        hint = suggest(
            args.name, bundles, "no document has kind: bundle; leave the name out to pack every launch"
        )
        raise Rule.UNKNOWN_NAME.error(f'unknown bundle "{args.name}"', hint=hint)
    if args.name is None and len(bundles) > 1:
        raise Rule.USAGE.error(
            "the specs have several bundles", hint=f"name one: {', '.join(sorted(bundles))}"
        )
    if not project.launches:
        raise Rule.BAD_BUNDLE.error(
            f"{args.specs} has no launch to pack", hint="add a document with kind: launch"
        )
    every = Bundle("all", tuple(sorted(project.launches)))
    bundle = bundles[args.name] if args.name else next(iter(bundles.values()), every)
    if args.version is None:
        return bundle
    check_version(args.version)
    return bundle._replace(version=args.version)


def _signing_key(args: argparse.Namespace) -> str | None:
    if args.key is not None:
        key: str = args.key
        if not key:
            raise Rule.USAGE.error("--key is empty", hint="name the file of an SSH key")
        return key
    if not args.sign:
        return None
    configured = signing.git_setting("user.signingKey", args.specs)
    if not configured or signing.git_setting("gpg.format", args.specs) != "ssh":
        raise Rule.SIGNING_FAILED.error(
            "git has no SSH signing key", hint="pass --key FILE, or set gpg.format to ssh and user.signingKey"
        )
    return configured


def _print_uncommitted(lines: list[str], args: argparse.Namespace) -> None:
    if args.format == "json":
        print_json({"ok": False, "uncommitted": lines})
    message = "\n  ".join([f"{args.output} was not written: no commit holds these specs", *lines])
    print_problems([Rule.UNCOMMITTED_SPECS.problem(message, hint="commit them, or pass --allow-dirty")])
