"""Report a file that names vLLM's command, image or classes, where no start was found."""

from __future__ import annotations

import re

from launchspec.base.rules import Rule
from launchspec.catalog.images import may_serve
from launchspec.scan.command import COMMAND_LINE, MENTIONS_START
from launchspec.scan.model import Search
from launchspec.scan.vllm_names import are_flags
from launchspec.shell.traced import Traced

_IMAGE = r"(?P<image>(?<![\w./:-])[\w.-]++(?:/[\w.-]++)++:(?![a-z]+_)[\w$]+)"
_CLASS = (
    r"\bfrom vllm[\w.]* import (?:\([^)]*|.*)\b(?:LLM|(?:Async)?EngineArgs)\b"
    r"|\bvllm\.(?:LLM|(?:Async)?EngineArgs)\b"
)
NAMES_VLLM = re.compile(rf"{MENTIONS_START.pattern}|{_CLASS}|{_IMAGE}")
# The line only talks about vLLM, looks for its process, or fetches its image.
_RUNS_NOTHING = re.compile(
    r"(?:^|\s)(?:#|//|;|/?\*|rem\b|-- )"
    r"|--entrypoint|\b(?:[pe]?grep|p?kill\w*|echo|printf|sed|awk|pull|tag|push|inspect|rmi)\b"
)
_FLAG = re.compile(r"^(?!\s*(?:#|//|echo )).*?--([a-z]+-[\w-]+)", re.MULTILINE)


def report_missed_start(search: Search, source: Traced, is_example: bool) -> None:
    found = [*search.starts, *search.other_commands]
    commands = (
        source.find_all(COMMAND_LINE) if MENTIONS_START.search(source.text.replace("vllm/", "")) else []
    )
    places = (word.at for start in found if commands for word in (*start.program, *start.words))
    lines = {at.line for at in places if at.file is search.file}
    for line in commands:
        if line.at.line not in lines and not search.is_prose(line[-1:].start) and "--help" not in line.text:
            message = "this looks like a start of vLLM, but lint cannot tell how it is run"
            search.give_up(message, line.at, warning=is_example)
            return
    if found or is_example or any(one.rule == str(Rule.NOT_UNDERSTOOD) for one in search.problems):
        return
    for named in NAMES_VLLM.finditer(source.text):
        before = source.text[source.text.rfind("\n", 0, named.start()) + 1 : named.start()]
        is_other_image = named["image"] and not may_serve(named["image"])
        is_help = "--help" in source.text[named.end() : named.end() + 20]
        if not (is_other_image or is_help or search.is_prose(named.start()) or _RUNS_NOTHING.search(before)):
            flags = _FLAG.finditer(source.text, named.start() - len(before), named.end() + 2000)
            has_flags = any(are_flags([one[1]], 1) and not search.is_prose(one.start(1)) for one in flags)
            message = "this names vLLM, but lint found no start in the file"
            hint = "if it builds one, lint what it generates, as in `helm template | launchspec lint -`"
            search.give_up(message, source.group(named).at, hint, warning=not has_flags)
            return
