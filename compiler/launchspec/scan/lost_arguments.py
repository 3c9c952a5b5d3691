"""Rule lost-arguments: arguments that are written for vLLM, in a place from which they never reach it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.scan.model import FoundStart, Search
from launchspec.shell.traced import GAP, Traced

_FLAG = re.compile(r"--?[A-Za-z]")
_FLAG_LINE = re.compile(r"^[ \t]*(--?[A-Za-z][\w.-]*)", re.MULTILINE)
_READS_ARGUMENTS = re.compile(r"\$\{?[#!]?[@*1-9]|\bgetopts\b|\bfor \w+\s*(?:;\s*)?do\b")
_CONTROL = re.compile(r"\{%|\{\{-|-\}\}|\{\{ *(?:if|else|end|range|with)\b|^[ \t]*\{\{", re.MULTILINE)
_UP_TO_CR = re.compile(r"[^\s;&|<>)]*\r")
# Numbers and JSON may end in white space.
_IGNORES_CR = re.compile(r"(?:--[\w.-]+=)?(?:[\d.]+|[{\[].*[}\]])", re.DOTALL).fullmatch
_READS_NAME = re.compile(r"\$\{?0")


def report_cut_command(search: Search, before: Traced, rest: Traced, start: FoundStart) -> None:
    """Report that the command `before` has ended, though it was meant to go on with `rest`."""
    # A template may join the lines, and an example may list options under its command.
    is_template = _CONTROL.search(search.file.text, before.start, rest.start)
    hint = "end each line but the last with \\, with no space, comment or blank line after it"
    message = "the command has ended before this line, so vLLM does not get all that is written"
    is_uncertain = bool(is_template) or start.kind == "example"
    search.problems.append(Rule.LOST_ARGUMENTS.problem(message, rest.at, hint=hint, warning=is_uncertain))


def report_flag_lines(search: Search, text: Traced, start: FoundStart) -> None:
    """Report the first line that starts with a flag, in a file whose continued lines are already joined."""
    if line := _FLAG_LINE.search(text.text):
        previous = text.text.rfind("\n", 0, len(text.text[: line.start()].rstrip())) + 1
        report_cut_command(search, text[previous : line.start()], text.group(line, 1), start)


def report_shell_arguments(
    search: Search, script: Traced, after: Sequence[Traced], starts: Sequence[FoundStart]
) -> None:
    """Report the words after the script of `sh -c` that the script does not pass on to its starts."""
    if not after or _READS_NAME.search(script.text):
        return
    flags = [word for word in after if _FLAG.match(word.text) and word.text not in ("-c", "--help")]
    if _READS_ARGUMENTS.search(script.text):
        lost = [word for word in flags if word is after[0]]
        message, hint = "the shell takes the first word after its script for its own name", "put -- before it"
    else:
        needs_model = not any(start.words for start in starts)
        lost = flags or [word for word in after if needs_model and word.text not in ("--", "_", "sh", "bash")]
        message = "the shell runs only its script, and does not pass the words after it on to vLLM"
        hint = 'move them into the script, or end it with "$@" and put -- after it'
        if starts and starts[0].kind == "Dockerfile":
            hint = 'write ENTRYPOINT as a list, as in ["vllm", "serve"], and CMD too'
    # A template may put "$@" into the script.
    is_uncertain = GAP in script.text and any(start.guessed for start in starts)
    for word in lost[:1]:
        search.problems.append(Rule.LOST_ARGUMENTS.problem(message, word.at, hint=hint, warning=is_uncertain))


def carriage_return_problems(starts: Sequence[FoundStart], written: str) -> Iterator[Problem]:
    """Report the first CR that changes a start of a script. `written` has the file's own line endings."""
    # In a file with no LF, positions count a CR as the end of a line. A shell does not.
    if starts and "\r" in written and "\n" not in written:
        message = "the script's lines end in CR alone, so a shell reads them as one"
        yield Rule.LOST_ARGUMENTS.problem(message, starts[0].at, hint="save it with LF line endings")
        return
    lines = written.split("\n")
    for start in starts:
        for word in (*start.program, *start.words, *(variable.value for variable in start.env.values())):
            if (at := word[-1:].at).file is not word.file:
                continue
            line, previous = lines[at.line - 1], lines[at.line - 2] if at.line > 1 else ""
            is_in_word = _UP_TO_CR.fullmatch(line, at.column) and not _IGNORES_CR(word.text)
            if is_in_word or "\\\r" in (line[-2:], previous[-2:]):
                effect = "a CR becomes part of this word" if is_in_word else "a \\ does not continue its line"
                message = f"the script has Windows line endings (CRLF), so {effect}"
                yield Rule.LOST_ARGUMENTS.problem(message, word.at, hint="save it with LF line endings")
                return
