"""What `generate --check` says about drift."""

from __future__ import annotations

import argparse
import difflib
import json
import os
import shlex

from launchspec.commands.reporting import annotate, print_json
from launchspec.write.compare import Comparison, Drift

_MAX_DIFFS = 40
_MAX_DIFF_LINES = 60

_MEANINGS = {
    "missing": "the specs make it, but it is not there",
    "stale": "it differs from what the specs make",
    "orphaned": "no spec makes it any more",
    "foreign": "it is in the way, and launchspec did not write it",
}


def print_drift(comparison: Comparison, args: argparse.Namespace) -> None:
    as_json = args.format == "json"
    findings = []
    for number, drift in enumerate(comparison.drift):
        path = os.path.join(args.out, drift.path)
        origin = drift.output.origin if drift.output else None
        reason, diff = (
            _describe(drift, path) if as_json or number < _MAX_DIFFS else (_MEANINGS[drift.state], [])
        )
        spec = f"{origin.file.name}:{origin.line}" if origin else None
        findings.append({"path": path, "state": drift.state, "reason": reason, "spec": spec, "diff": diff})
        if number < _MAX_DIFFS:
            annotate(
                "error",
                "\n".join([f"{path}: {reason}", *diff[:20], f"Run: {_fix(comparison, args)}"]),
                origin,
            )
        if not as_json:
            print(f"{drift.state}: {path}{f' (from {spec})' if spec else ''}: {reason}")
            if len(diff) > _MAX_DIFF_LINES:
                diff = [*diff[:_MAX_DIFF_LINES], f"... and {len(diff) - _MAX_DIFF_LINES} more lines"]
            if diff:
                print("\n".join(diff), end="\n\n")
    if as_json:
        print_json({"ok": not findings, "files": comparison.total, "drift": findings})
    else:
        print(f"{len(findings)} out of date. To fix: run `{_fix(comparison, args)}` and commit the result.")
        print("A change made by hand in a generated file is lost then: make it in the spec instead.")


def _fix(comparison: Comparison, args: argparse.Namespace) -> str:
    words = []
    if args.specs != "specs":
        words += ["--specs", args.specs]
    if args.out != "generated":
        words += ["--out", args.out]
    if args.allow_commands:
        words.append("--allow-commands")
    if any(drift.state == "foreign" for drift in comparison.drift):
        words.append("--force")
    if not words and "MAKELEVEL" in os.environ:
        return "make generate"
    return shlex.join(["launchspec", "generate", *words])


def _describe(drift: Drift, path: str) -> tuple[str, list[str]]:
    """Why the file is listed, and the diff from what is there to what should be."""
    new = drift.output.content if drift.output else b""
    old = b""
    if os.path.isfile(path):
        with open(path, "rb") as stream:
            old = stream.read()
    if drift.state == "stale":
        if old == new:
            return "it is not executable", []
        if old.replace(b"\r\n", b"\n") == new:
            return (
                "only its line ends differ (CRLF); `eol=lf` in .gitattributes keeps git from changing them",
                [],
            )
        if old.rstrip() == new.rstrip():
            return "only the newline at its end differs; keep formatters away from generated files", []
    before, after = _lines(old, path), _lines(new, path)
    if before == after and drift.state == "stale":
        return "only its layout differs; keep formatters away from generated files", []
    diff = difflib.unified_diff(
        before, after, f"{path} (on disk)", f"{path} (from the specs)", n=2, lineterm=""
    )
    return _MEANINGS[drift.state], list(diff)


def _lines(content: bytes, path: str) -> list[str]:
    text = content.decode(errors="replace")
    if path.endswith(".json"):
        # FLA's files are one long line.
        try:
            text = json.dumps(json.loads(text), indent=1)
        except (ValueError, RecursionError):
            return text.splitlines()
    return text.splitlines()
