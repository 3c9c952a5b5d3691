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
_SPLIT_COMMAND = r"""vllm["']\s+args\W{1,20}serve\b"""
NAMES_VLLM = re.compile(rf"{MENTIONS_START.pattern}|{_SPLIT_COMMAND}|{_CLASS}|{_IMAGE}")
# The line only talks about vLLM, looks for its process, or fetches its image.
_RUNS_NOTHING = re.compile(
    r"(?:^|\s)(?:#|//|;|/?\*|rem\b|-- )"
    r"|--entrypoint|\b(?:[pe]?grep|p?kill\w*|echo|printf|sed|awk|pull|tag|push|inspect|rmi)\b"
)
_CANNOT_TELL = "this looks like a start of vLLM, but lint cannot tell how it is run"
_FLAG = re.compile(r"^(?!\s*(?:#|//|echo )).*?--([a-z]+-[\w-]+)", re.MULTILINE)


def report_missed_start(search: Search, source: Traced, is_example: bool) -> None:
    found = [*search.starts, *search.other_commands]
    mentions = list((MENTIONS_START if found else NAMES_VLLM).finditer(source.text))
    is_image = (one[0].startswith("vllm/") for one in mentions)
    if found and all(is_image) and len(mentions) <= sum(bool(start.image) for start in found):
        return
    places = (
        word.at for start in found for word in (*start.program, *start.words, *filter(None, [start.image]))
    )
    lines = {at.line for at in places if at.file is search.file}
    for line in source.find_all(COMMAND_LINE):
        if line.at.line not in lines and not search.is_prose(line[-1:].start) and "--help" not in line.text:
            search.give_up(_CANNOT_TELL, line.at, warning=is_example)
            return
    if is_example or any(one.rule == str(Rule.NOT_UNDERSTOOD) for one in search.problems):
        return
    for named in mentions:
        at = source.group(named).at
        if at.line in lines or not _may_start(search, source, named):
            continue
        # Beside another start, only flags of its own show that this is one too.
        flags = _FLAG.finditer(
            source.text, named.start() - at.column + 1, named.end() + (200 if found else 2000)
        )
        own = (source.group(one, 1) for one in flags if are_flags([one[1]], 1))
        flag = next((one for one in own if not search.is_prose(one.start)), None)
        if not found:
            hint = "if it builds one, lint what it generates, as in `helm template | launchspec lint -`"
            search.give_up("this names vLLM, but lint found no start in the file", at, hint, warning=not flag)
            return
        if flag and flag.at.line not in lines:
            search.give_up(_CANNOT_TELL, at, warning=True)
            return


def _may_start(search: Search, source: Traced, named: re.Match[str]) -> bool:
    before = source.text[source.text.rfind("\n", 0, named.start()) + 1 : named.start()]
    image = named.groupdict().get("image")
    is_help = "--help" in source.text[named.end() : named.end() + 20]
    is_talk = is_help or search.is_prose(named.start()) or _RUNS_NOTHING.search(before)
    return not is_talk and (not image or may_serve(image))
