"""Any other text, such as a Procfile, supervisord's config, Terraform or PowerShell."""

from __future__ import annotations

import re

from launchspec.scan.command import MENTIONS_START
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.quoted_lists import follow_lists
from launchspec.scan.shell_script import follow_script
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import GAP, Traced

_SUFFIXES = (
    *(".conf", ".ini", ".toml", ".hcl", ".nomad", ".tf", ".tfvars", ".jsonnet", ".libsonnet", ".nix", ".cue"),
    *(".jsonc", ".json5", ".jsx", ".tsx", ".vue", ".java", ".kt", ".cs", ".cpp", ".c", ".php", ".lua"),
    *(".js", ".mjs", ".cjs", ".ts", ".go", ".rs", ".rb", ".ps1", ".bat", ".cmd", ".bicep", ".def"),
)
_INDENTED = re.compile(r"^command[ \t]*[=:].*(?:\n[ \t]+\S.*)*", re.MULTILINE)
_LINE = re.compile(r"(?:.*\\\n)*.+")
# A Procfile's process, a key, or the times of a crontab.
_BEFORE_COMMAND = re.compile(r"[ \t]*(?:[\w.-]+[ \t]*[:=][ \t]+|[a-z][\w.-]*=|@\w+ |(?:[\d*/,-]+ ){5}|& )?")
_AS_IN_A_SHELL = re.compile(r"""(?:[\w/.$~{}=:-]+(?:"[^"\n]*")?|&&|;)(?:\s|$)""").match
_WHOLE_STRING = re.compile(r"""(["'`])((?:(?!\1)[^\\]|\\.)*+)\1[,;\s]*""", re.DOTALL).fullmatch


def matches(clues: Clues) -> bool:
    return clues.name.startswith("procfile") or clues.name.endswith(_SUFFIXES)


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    source, name = content.source, content.source.file.name.lower()
    if name.endswith((".ps1", ".bat", ".cmd")):
        source = source.sub(r"[`^](?=\n)", lambda _: "\\").sub(r"\$env:\w+|%\w+%|\\(?!\n)", lambda _: GAP)
    is_program_list = "[program:" in source.text
    if is_program_list:
        source = source.sub(_INDENTED, lambda found: source.group(found).sub(r"\\?\n", lambda _: " "))
    is_exact = is_program_list or "procfile" in name
    start = outer._replace(kind="command", guessed=outer.guessed or not is_exact, partial=not is_exact)
    found = len(search.starts)
    for line in source.find_all(_LINE):
        if MENTIONS_START.search(line.text) and not re.match(r"\s*(#|//|;|/?\*[ *][A-Za-z]|rem )", line.text):
            _follow_line(search, line, start)
    seen = {word.start for one in search.starts[found:] for word in one.words[:1]}
    known = len(search.starts)
    follow_lists(search, content.source, outer)
    search.starts[known:] = [
        one for one in search.starts[known:] if seen.isdisjoint(w.start for w in one.words)
    ]


def _follow_line(search: Search, line: Traced, start: FoundStart) -> None:
    before = _BEFORE_COMMAND.match(line.text)
    line = line[before.end() if before else 0 :].sub(r"%\(\w+\)s|\$\{[a-z]\w*\.[^}]*\}", lambda _: GAP)
    if quoted := _WHOLE_STRING(line.text):
        line = line.group(quoted, 2).sub(r"""\\(["'\\])""", lambda found: found[1])
    if _AS_IN_A_SHELL(line.text):
        known = len(search.problems)
        follow_script(search, line, start)
        # Only a file of commands is at fault where a line is not one.
        del search.problems[known if start.guessed else len(search.problems) :]
