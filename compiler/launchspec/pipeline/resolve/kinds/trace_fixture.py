"""Read a JSONL fixture of requests. Messages give a line's number but not its text, which may be private."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from launchspec.base.problems import Position, Report, SourceFile, SpecError, did_you_mean
from launchspec.base.rules import Rule

MAX_ERRORS = 20

_SAFE_ID = re.compile(r"[^\x00-\x1f/\\\ud800-\udfff]{1,200}").fullmatch
_SURROGATE = re.compile("[\ud800-\udfff]").search


def _is_integer_from(least: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and least <= value < 2**31


def _is_id(value: object) -> bool:
    return type(value) in (int, str)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value) and not _SURROGATE(value)


_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "fixture_index": (_is_integer_from(0), "a whole number"),
    "row_id": (
        lambda value: _is_id(value) and bool(_SAFE_ID(str(value))),
        "an integer, or text without a slash",
    ),
    "chat_id": (_is_id, "an integer or text"),
    "parent_chat_id": (lambda value: value is None or _is_id(value), "an integer, text or null"),
    "turn": (_is_integer_from(0), "a whole number"),
    "input_length": (_is_integer_from(1), "a whole number, at least 1"),
    "output_length": (_is_integer_from(1), "a whole number, at least 1"),
    "hash_ids": (lambda value: isinstance(value, list) and all(map(_is_id, value)), "a list of ids"),
    "prompt": (_is_text, "Unicode text that is not empty"),
    "prompt_sha256": (_is_text, "text"),
}


def read_fixture(name: str, lines: Iterable[str]) -> list[dict[str, Any]]:
    """Validate the rows, and return each with its required fields and its optional `label`."""
    file, report = SourceFile(name, ""), Report()
    rows, first_at, errors = [], dict[str, Position](), 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        at = Position(file, number)
        try:
            row = _read_row(line, at)
            if (first := first_at.setdefault(str(row["row_id"]), at)) is not at:
                raise Rule.BAD_TRACE.error(
                    f"row_id {row['row_id']} is used twice", first, at, hint="give each row its own"
                )
            rows.append(row)
        except SpecError as error:
            report.extend(error.problems)
            if (errors := errors + 1) == MAX_ERRORS or line.lstrip().startswith("["):
                break
    report.raise_if_errors()
    if not rows:
        raise Rule.BAD_TRACE.error(f"the fixture {name} has no rows", Position(file))
    return rows


def _number(text: str) -> float:
    """Parse a JSON float, as an integer if it is whole. Data frames write 3 as 3.0 in a column with gaps."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _read_row(line: str, at: Position) -> dict[str, Any]:
    hint = "a fixture has one JSON object on each line"
    try:
        row = json.loads(line, parse_float=_number)
    except json.JSONDecodeError as error:
        at = at._replace(column=error.pos + 1)
        raise Rule.BAD_TRACE.error(f"this line is not JSON: {error.msg}", at, hint=hint) from None
    except (ValueError, RecursionError):
        raise Rule.BAD_TRACE.error("this line nests too deeply, or has too long a number", at) from None
    if not isinstance(row, dict):
        raise Rule.BAD_TRACE.error("this line is not a JSON object", at, hint=hint)
    which = f"row {row['row_id']}" if _FIELDS["row_id"][0](row.get("row_id")) else "this row"
    if missing := [field for field in _FIELDS if field not in row]:
        raise Rule.BAD_TRACE.error(
            f"{which} lacks {', '.join(missing)}", at, hint=next(_typo_hints(row, missing), "")
        )
    for field, (accepts, expected) in _FIELDS.items():
        if not accepts(row[field]):
            raise Rule.BAD_TRACE.error(f"{field} of {which} must be {expected}", at)
    if row.get("label") is not None and not (_is_text(row["label"]) and len(row["label"]) <= 100):
        raise Rule.BAD_TRACE.error(f"label of {which} must be text of at most 100 characters", at)
    return {field: row[field] for field in (*_FIELDS, "label") if field in row}


def _typo_hints(row: dict[str, Any], missing: list[str]) -> Iterator[str]:
    for key in row:
        if key not in _FIELDS and (hint := did_you_mean(key, missing)):
            yield f'it has "{key[:40]}": {hint}'
