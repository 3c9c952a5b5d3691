"""Errors and warnings with their positions, the report that collects them, and "did you mean" hints."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from typing import Literal, NamedTuple, Protocol

from launchspec.base.phrases import first_few
from launchspec.base.secrets import hide_spans, mask, secret_spans

_EXCERPT_WIDTH = 100
_FILE_SPAN = 2**32
_MAX_COMPARED = 500
_WORDS = re.compile(r"[^\W_]+")
_VISIBLE = dict.fromkeys((*range(32), *range(127, 160)), "?") | {9: " "}


class SourceFile:
    """A file's text, under the name that messages show."""

    included: tuple[SourceFile, ...] = ()

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    def include(self, other: SourceFile) -> int:
        """Let `at_offset` lead into another file too, and return the offset at which that one begins."""
        if other is self:
            return 0
        if other not in self.included:
            self.included += (other,)
        return (self.included.index(other) + 1) * _FILE_SPAN

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    @cached_property
    def secrets_by_line(self) -> dict[int, list[tuple[int, int]]]:
        """Each line's spans that must not be shown. A secret's name may be on an earlier line."""
        found: dict[int, list[tuple[int, int]]] = {}
        for start, end in secret_spans(self.text, is_code=True):
            for line in range(self.at_offset(start).line, self.at_offset(end).line + 1):
                offset = self.line_starts[line - 1]
                found.setdefault(line, []).append((max(0, start - offset), end - offset))
        return found

    def at_offset(self, offset: int, length: int = 1) -> Position:
        if offset >= _FILE_SPAN:
            return self.included[offset // _FILE_SPAN - 1].at_offset(offset % _FILE_SPAN, length)
        line = bisect(self.line_starts, offset, lo=1)
        return Position(self, line, offset - self.line_starts[line - 1] + 1, length)


class Position(NamedTuple):
    """A span within one line of a file. Lines and columns count from 1."""

    file: SourceFile
    line: int = 1
    column: int = 1
    length: int = 1

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line}:{self.column}"

    def to_json(self) -> dict[str, object]:
        return {"file": self.file.name, "line": self.line, "column": self.column}

    @property
    def offset(self) -> int:
        """The index of its first character in the file's text."""
        return self.file.line_starts[min(self.line, len(self.file.lines)) - 1] + self.column - 1

    def excerpt(self) -> tuple[str, str]:
        """Return the line, masked and cut to a readable width, and the carets that go under it."""
        lines = self.file.lines
        text = lines[self.line - 1] if self.line <= len(lines) else ""
        column, length = self.column - 1, self.length
        if spans := self.file.secrets_by_line.get(self.line):
            # A caret inside a secret moves to the whole of its mask.
            first = next((start for start, end in spans if start < column < end), column)
            before, through = (
                len(hide_spans(text[:stop], (span for span in spans if span[0] < stop)))
                for stop in (first, column + length)
            )
            text, column, length = hide_spans(text, spans), before, through - before
        start = min(len(text) - len(text.lstrip()), column)
        lead = ""
        if column - start > _EXCERPT_WIDTH - 20:
            start, lead = column - 40, "..."
        shown = lead + text[start : start + _EXCERPT_WIDTH].translate(_VISIBLE)
        indent = len(lead) + column - start
        carets = "^" * max(1, min(length, len(shown) - indent))
        if len(text) > start + _EXCERPT_WIDTH:
            shown += "..."
        return shown, " " * indent + carets


class Problem(NamedTuple):
    """One error or warning."""

    message: str
    positions: tuple[Position, ...] = ()
    hint: str = ""
    severity: Literal["error", "warning"] = "error"
    launches: tuple[str, ...] = ()
    rule: str = ""

    @property
    def advice(self) -> str:
        """The affected launches and the hint, as one line."""
        where = f"in launch {first_few(self.launches, 1)}" if self.launches else ""
        return "; ".join(filter(None, (where, mask(self.hint))))

    def __str__(self) -> str:
        first, *rest = mask(self.message).split("\n")
        lines = [f"{self.severity}: {first}{f' [{self.rule}]' if self.rule else ''}", *rest]
        width = max((len(str(at)) for at in self.positions), default=0) + 3
        for at in self.positions:
            text, carets = at.excerpt()
            lines.append(f"  {at!s:<{width}}{text}".rstrip())
            if text:
                lines.append(f"  {'':<{width}}{carets}")
        if self.advice:
            lines.append(f"  {self.advice}")
        return "\n".join(lines)

    def to_json(self) -> dict[str, object]:
        return {
            "severity": self.severity,
            "rule": self.rule,
            "message": mask(self.message),
            "positions": [at.to_json() for at in self.positions],
            "hint": mask(self.hint),
            "launches": list(self.launches),
        }


def count_errors(problems: Iterable[Problem]) -> int:
    return sum(problem.severity == "error" for problem in problems)


class SpecError(Exception):
    """Bad input. The command line prints its problems and exits with 2."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.problems))


class _Launch(Protocol):
    """What a report needs to know of a launch."""

    @property
    def name(self) -> str: ...

    @property
    def allow(self) -> Collection[str]: ...


class Report:
    """Collects a run's problems. A problem that recurs in many launches is kept once."""

    def __init__(self, allow: Collection[str] = ()) -> None:
        """Start an empty report. `allow` names rules to skip in problems that have no launch object."""
        self._allow = allow
        self._launches: dict[Problem, dict[str, None]] = {}

    def add(self, problem: Problem, launch: _Launch | str | None = None) -> None:
        """Add a problem, unless its rule is allowed. To apply a launch's `allow`, pass it, not its name."""
        name, allow = (launch, self._allow) if isinstance(launch, str | None) else (launch.name, launch.allow)
        if problem.rule not in allow:
            names = self._launches.setdefault(problem._replace(launches=()), {})
            names.update(dict.fromkeys((name,) if name else problem.launches))

    def extend(self, problems: Iterable[Problem], launch: _Launch | str | None = None) -> None:
        for problem in problems:
            self.add(problem, launch)

    @contextmanager
    def catching(self, launch: _Launch | str | None = None) -> Iterator[None]:
        """Add the problems of a SpecError that the block raises, and continue after the block."""
        try:
            yield
        except SpecError as error:
            self.extend(error.problems, launch)

    @property
    def problems(self) -> list[Problem]:
        found = [problem._replace(launches=tuple(names)) for problem, names in self._launches.items()]
        return sorted(found, key=lambda p: [(at.file.name, at.line, at.column) for at in p.positions[:1]])

    @property
    def failed(self) -> bool:
        return any(problem.severity == "error" for problem in self._launches)

    def raise_if_errors(self) -> None:
        if self.failed:
            raise SpecError(self.problems)


class _Suggester:
    """Finds the closest of some names to a word, and caches the answer."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = sorted(names)
        self._by_folded = {name.casefold(): name for name in self.names}
        self.hint = cache(self._hint)

    def _hint(self, word: str) -> str:
        import difflib

        words = _WORDS.findall(word)
        for name in difflib.get_close_matches(word, self._candidates(word), cutoff=0.6):
            # One shared word, such as "enable", does not make two names alike.
            others = _WORDS.findall(name)
            shared = set(words) & set(others)
            a, b = ("".join(part for part in parts if part not in shared) for parts in (words, others))
            if len(shared) != 1 or not (a and b) or difflib.SequenceMatcher(None, a, b).ratio() >= 0.5:
                return f'did you mean "{self._by_folded[name]}"?'
        return ""

    def _candidates(self, word: str) -> Iterable[str]:
        """Return the names to compare: all, or if there are many, those that start or end like the word."""
        if len(self.names) <= _MAX_COMPARED:
            return self._by_folded
        found: set[str] = set()
        for step, ordered in self._ordered.items():
            at = bisect(ordered, word[::step])
            found.update(name[::step] for name in ordered[max(0, at - 8) : at + 8])
        return found

    @cached_property
    def _ordered(self) -> dict[int, list[str]]:
        return {step: sorted(name[::step] for name in self._by_folded) for step in (1, -1)}


_suggester = lru_cache(maxsize=32)(_Suggester)


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """Return a hint that names the closest option, or "". Pass a frozenset if you will ask repeatedly."""
    return _suggester(frozenset(options)).hint(word.casefold()[:200])


def suggest(word: str, options: Iterable[str], otherwise: str = "there is none") -> str:
    """Return a hint that names the closest option, or else lists the first few."""
    names = frozenset(options)
    known = _suggester(names).names
    listed = ", ".join(known[:12]) + (", ..." if len(known) > 12 else "")
    return did_you_mean(word, names) or (f"choose from: {listed}" if known else otherwise)


def option_at(option: str, value: str) -> Position:
    """Return a position that lets a problem point at a command-line option's value."""
    return Position(SourceFile(option, value), length=len(value))
