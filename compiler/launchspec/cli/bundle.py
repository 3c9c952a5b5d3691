"""`launchspec bundle`: pack launches into a release archive."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial

from launchspec.base.phrases import count
from launchspec.base.problems import Report
from launchspec.base.rules import Rule
from launchspec.bundle.build import Verdicts, make_bundle
from launchspec.bundle.oci import tag_of
from launchspec.bundle.provenance import Provenance
from launchspec.cli.flags import add_format, add_out, add_specs, add_strict
from launchspec.cli.preflight import add_preflight_options, options_of, progress
from launchspec.cli.printing.drift import print_drift
from launchspec.cli.printing.problems import print_json, print_problems, printed_warnings, with_warnings
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.write.compare import Comparison
from launchspec.preflight.run import verdicts_for_bundle


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="a bundle spec; needed where there are several"
    )
    parser.add_argument("-o", "--output", metavar="FILE.tar.gz", help="the archive to write")
    parser.add_argument("--oci", metavar="FOLDER", help="the OCI image layout to write")
    parser.add_argument(
        "--architecture",
        choices=["amd64", "arm64"],
        default="amd64",
        help="of the nodes that mount the image",
    )
    parser.add_argument("--cache", metavar="FOLDER", help="a start cache to take along")
    parser.add_argument("--version", help="the release's version, in place of the spec's")
    parser.add_argument("--allow-dirty", action="store_true", help="pack uncommitted specs, marked as such")
    parser.add_argument("--sign", action="store_true", help="sign with git's user.signingKey")
    parser.add_argument("--key", metavar="FILE", help="sign with this SSH key")
    group = parser.add_argument_group("preflight")
    group.add_argument("--preflight", action="store_true", help="refuse a launch that preflight refuses")
    add_preflight_options(group)
    add_specs(parser)
    add_strict(parser)
    add_out(parser)
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    place = args.output or args.oci
    with printed_warnings() as warnings:
        outcome = make_bundle(
            args.specs,
            args.out,
            args.output,
            warnings,
            name=args.name,
            version=args.version,
            allow_dirty=args.allow_dirty,
            sign=args.sign,
            key=args.key,
            allow_commands=args.allow_commands,
            strict=args.strict,
            preflight=partial(_preflight, args, warnings) if args.preflight else None,
            oci=args.oci,
            architecture=args.architecture,
            cache=args.cache,
        )
    if outcome is None:
        if args.format == "json":
            print_json(with_warnings({"ok": False}, warnings.problems))
        print_problems([Rule.BAD_BUNDLE.problem(f"{place} was not written: preflight did not pass")])
        return 1
    if isinstance(outcome, Comparison):
        print_drift(outcome, args, warnings.problems)
        message = f"{place} was not written: {args.out} has drifted from the specs"
        print_problems([Rule.OUTPUT_DRIFTED.problem(message)])
        return 1
    if isinstance(outcome, Provenance):
        lines = outcome.uncommitted
        if args.format == "json":
            print_json(with_warnings({"ok": False, "uncommitted": lines}, warnings.problems))
        message = "\n  ".join([f"{place} was not written: no commit holds these specs", *lines])
        print_problems([Rule.UNCOMMITTED_SPECS.problem(message, hint="commit them, or pass --allow-dirty")])
        return 1

    manifest, files, checksum, signed, digest = outcome
    if args.format == "json":
        facts: dict[str, object] = {"launches": list(manifest.launches), "files": files, "signed": signed}
        facts |= {"oci": args.oci, "tag": tag_of(manifest.version), "digest": digest} if args.oci else {}
        result = {"ok": True, "path": args.output, "sha256": checksum, **manifest.summary(), **facts}
        print_json(with_warnings(result, warnings.problems))
    else:
        contents = f"{count(len(manifest.launches), 'launch')} in {count(files, 'file')}"
        described = f"{manifest.title}, {manifest.origin}, {contents}{', signed' * signed}"
        if args.output:
            print(f"wrote {args.output}: {described}\nsha256 {checksum}")
        if args.oci:
            print(f"wrote {args.oci}:{tag_of(manifest.version)}: {described}\ndigest {digest}")
    return 0


def _preflight(args: argparse.Namespace, report: Report, launches: Sequence[Launch]) -> Verdicts | None:
    verdicts = verdicts_for_bundle(launches, args.specs, options_of(args), report, progress)
    return None if report.failed or (args.strict and report.problems) else verdicts
