"""Format problems as SARIF 2.1.0, which code scanning services read."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from launchspec import __version__
from launchspec.base.problems import Position, Problem
from launchspec.base.rules import RULES
from launchspec.base.secrets import mask


def as_sarif(problems: Sequence[Problem]) -> dict[str, Any]:
    names = sorted({problem.rule for problem in problems})
    rules = [{"id": name, "shortDescription": {"text": RULES[name].summary}} for name in names]
    run = {
        "tool": {"driver": {"name": "launchspec", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(problem, names.index(problem.rule)) for problem in problems],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(problem: Problem, rule_index: int) -> dict[str, Any]:
    locations = list(map(_location, dict.fromkeys(problem.positions)))
    text = "\n".join(filter(None, (mask(problem.message), problem.advice)))
    return {
        "ruleId": problem.rule,
        "ruleIndex": rule_index,
        "level": problem.severity,
        # A viewer would read [text](1) as a link.
        "message": {"text": text.replace("](", "\\](")},
        "locations": locations[:1],
        "relatedLocations": locations[1:],
    }


def _location(at: Position) -> dict[str, Any]:
    path = quote(os.fsencode(os.path.relpath(at.file.name)))
    region = {"startLine": at.line, "startColumn": at.column, "endColumn": at.column + at.length}
    return {"physicalLocation": {"artifactLocation": {"uri": path}, "region": region}}
