"""Read a log of vLLM: its release, its arguments, its card, and the error that ended it."""

from __future__ import annotations

import ast
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from launchspec.catalog.gpus import find_cards

# Those of kubectl, Compose, journald, a container runtime, and vLLM itself.
_PREFIX = re.compile(
    r"(?:\x1b\[[\d;]*m|\[pod/\S+\] |[\w.-]+ +\| |\w{3} [ \d]\d [\d:]{8} \S+ \S+: "
    r"|\d{4}-\d\d-\d\d[T ][\d:.,+Z-]+ (?:std(?:out|err) [FP] )?"
    r"|\((?P<process>[\w.:-]+) pid=(?P<pid>\d+)[^)]*\) ?|\[rank\d+\]: ?"
    r"| ?(?P<level>DEBUG|INFO|WARNING|ERROR|CRITICAL) [\d-]+ [\d:.]+ \[?[\w./-]+:\d+\] ?)*"
).match
_SIGN = re.compile(
    r"vLLM API server version|non-default args: \{|Initializing an? (?:V\d )?LLM engine"
    r"|\((?:APIServer|EngineCore\w*|Vllm\w+) pid=\d"
    r"|File \"[^\"]*/vllm/[\w/]+\.py\", line \d|(?:vllm(?: serve)?|api_server\.py): error: "
    r"|\b(?:INFO|ERROR) \d\d-\d\d [\d:]{8} \[?\w+\.py:\d+\]"
)
_RELEASE = re.compile(
    r"(?:API server version:? |LLM engine \(v|\u2588 +version )(\d[\w.+]*\w)|/vllm-(\d[\w.+]*?)\.dist-info"
)
_ARGUMENTS = re.compile(r"non-default args: (\{.*\})|args: (Namespace\(.*\))")
_CARD = re.compile(
    r"device_name=(\w+(?:-\w+)*)"
    r"|\b(?:NVIDIA|Tesla|AMD Instinct) ((?:[A-Za-z]+ ){0,3}[A-Z]*\d[\w-]*(?: \w+){0,3})"
)
_EXCEPTION = re.compile(
    r"(?:\w+\.)*(?:\w*(?:Error|Exception)|OutOfResources|[A-Z]\w*(?:Failed|Expired|Unsupported))(?:: .*|:?$)"
    r"|(?:\w+\.)+[A-Z][a-z]\w*: .*|\S+(?: serve)?: error: .*"
).match
_IS_DEATH = re.compile(
    r"Killed$|Segmentation fault|Fatal Python error|Bus error|Illegal instruction"
    r"|Assertion `.*` failed|died unexpectedly|\bOOMKilled"
).search
# vLLM raises these while it shuts down, after the real cause.
_IS_FOLLOW_UP = re.compile(
    r"initialization failed|Engine(Dead|Generate)Error|See (the )?(root cause|stack trace)|CancelledError"
    r"|Engine process failed|KeyboardInterrupt|BrokenPipe|Worker failed with error|RuntimeError: cancelled"
).search
_IS_FATAL = re.compile(
    r"EngineCore (failed to start|encountered a fatal error|hit an exception)|WorkerProc (failed|hit an exc)"
    r"|Engine background task failed|Exception in worker"
).search
_ERROR_IN_C = re.compile(r"Exception in aoti_torch: (.*)").search
_CHAINED = "During handling of the above", "The above exception was the direct cause"


class Line(NamedTuple):
    """A line of a log, without the prefixes that vLLM and log collectors add."""

    number: int
    column: int
    text: str
    level: str | None
    pid: str | None


class Log(NamedTuple):
    """What a log says of its last start that failed, or else of its last one."""

    release: str | None
    arguments: tuple[Line, dict[str, Any] | None] | None  # None in the pair if they cannot be read
    card: str | None
    failure: Line | None
    has_served: bool


def is_log(text: str) -> bool:
    return bool(_SIGN.search(text[: 2**16]) or _SIGN.search(text[-(2**16) :]))


def failure_reason(log: str) -> str:
    """Say why a server that is known to have stopped did so: its error, or else its last line."""
    lines = _lines_of(log)
    last = next((line for line in reversed(lines) if line.text.strip()), None)
    found = _failure(lines) or last
    return found.text if found else "it printed nothing"


def read_log(text: str) -> Log:
    lines = _lines_of(text)
    # A container that restarts writes one start after another.
    firsts = [index for index, line in enumerate(lines) if _ARGUMENTS.search(line.text)][1:]
    runs = [lines[first:end] for first, end in zip([0, *firsts], [*firsts, len(lines)], strict=True)]
    logs = [_read_run(run, text) for run in runs]
    return logs[-1] if logs[-1].has_served else next((log for log in reversed(logs) if log.failure), logs[-1])


def _read_run(lines: list[Line], whole: str) -> Log:
    is_server = re.search("API ?[Ss]erver|api_server|vllm serve", whole)
    up = "Application startup complete" if is_server else "startup complete|init engine .* took"
    served = [index for index, line in enumerate(lines) if re.search(up, line.text)]
    # Once it serves, a traceback is one request's unless the engine has died.
    later = lines[served[-1] :] if served else lines
    has_ended = not served or any(_IS_FATAL(line.text) or _IS_DEATH(line.text) for line in later)
    has_ended = has_ended or any("EngineDeadError" in line.text for line in later)
    release = _RELEASE.search(whole)
    found = ((line, match) for line in lines if (match := _ARGUMENTS.search(line.text)))
    arguments = next(((line, _values(match[1] or match[2])) for line, match in found), None)
    failure = _failure(later) if has_ended else None
    return Log(release and (release[1] or release[2]), arguments, _card(whole), failure, bool(served))


def _lines_of(log: str) -> list[Line]:
    lines = []
    for number, written in enumerate(log.split("\n"), 1):
        # A progress bar ends in CR, and the next message follows on its line.
        column = written.rstrip().rfind("\r") + 1
        if prefix := _PREFIX(written, column):
            text = re.sub(r"\x1b\[[\d;]*m", "", written[prefix.end() :]).rstrip()
            lines.append(Line(number, prefix.end() + 1, text, prefix["level"], prefix["pid"]))
    return lines


def _failure(lines: list[Line]) -> Line | None:
    """Find the first error after vLLM says that a process failed, or else the last one."""
    causes = [
        index
        for index, line in enumerate(lines)
        if _EXCEPTION(line.text)
        and line.level not in ("DEBUG", "INFO", "WARNING")
        and not _IS_FOLLOW_UP(line.text)
    ]
    causes = [index for index in causes if not _is_ignored(lines, index)]
    fatal = next((index for index, line in enumerate(lines) if _IS_FATAL(line.text)), None)
    after = [index for index in causes if fatal is not None and index > fatal]
    if not causes:
        ends = (line for line in lines if _IS_DEATH(line.text))
        echoes = (line for line in lines if _EXCEPTION(line.text) and line.level in (None, "ERROR"))
        return next(ends, None) or next(echoes, None)
    index = after[0] if after else causes[-1]
    # The last error of a chain explains the earlier ones.
    for later in after[1:]:
        between = [line.text for line in lines[index:later] if line.pid == lines[index].pid]
        if lines[later].pid == lines[index].pid:
            if not any(text.startswith(_CHAINED) for text in between[:8]):
                break
            index = later
    return _with_details(lines, index)


def _is_ignored(lines: list[Line], index: int) -> bool:
    """Tell whether Python raised this error while it cleaned up."""
    own = (line.text for line in reversed(lines[max(0, index - 60) : index]) if line.pid == lines[index].pid)
    heads = (text for text in own if not text.startswith((" ", "Traceback")))
    return next(heads, "").startswith("Exception ignored")


def _with_details(lines: list[Line], index: int) -> Line:
    """Add the cause from other lines, for Pydantic and for an error with no message of its own."""
    line = lines[index]
    more = [other.text.strip() for other in lines[index + 1 : index + 40] if other.pid == line.pid]
    if "validation error" in line.text:
        last = next((number for number, text in enumerate(more[:12]) if " [type=" in text), 1)
        return line._replace(text=" ".join((line.text, *more[: last + 1])).partition(" [type=")[0])
    if line.text.endswith(":"):
        return line._replace(text=f"{line.text} {next(filter(None, more), '')}".rstrip())
    if "API call failed" in line.text and "originally from" not in line.text:
        # In older releases, torch's C interface logs the real error and returns only a status.
        earlier = (_ERROR_IN_C(other.text) for other in reversed(lines[max(0, index - 1000) : index]))
        if found := next(filter(None, earlier), None):
            line = line._replace(text=found[1])
    if line.text == "AssertionError":
        before = (other.text.strip() for other in reversed(lines[max(0, index - 8) : index]))
        if statement := next((text for text in before if text.startswith("assert ")), None):
            return line._replace(text=f"AssertionError: {statement}")
    return line._replace(text=line.text.partition(" If reserved but unallocated")[0])


def _card(text: str) -> str | None:
    for found in _CARD.finditer(text):
        words = (found[1] or found[2]).replace("_", " ").split()
        for length in range(len(words), 0, -1):
            if len(cards := find_cards(" ".join(words[:length]))) == 1:
                return cards[0].name
    return None


def _values(text: str) -> dict[str, Any] | None:
    """Read the arguments as Python printed them. An object becomes the mapping of its fields."""
    text = re.sub(r"<\w+\.(\w+): [^<>]*>", r"'\1'", text)
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        values = _data(
            ast.parse(re.sub(r"<(?:function|class|[\w.]+ object) [^<>]*>", "None", text), mode="eval").body
        )
        return values if isinstance(values, dict) else None
    return None


def _data(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(keywords=keywords):
            return {one.arg: _data(one.value) for one in keywords}
        case ast.Dict(keys, values):
            return {str(_data(key)): _data(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return list(map(_data, items))
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    return None
