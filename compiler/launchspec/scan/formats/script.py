"""Shell scripts and Slurm jobs, with the files and scripts in their here-documents."""

from __future__ import annotations

import re

from launchspec.scan.command import MAY_HOLD_VLLM, MENTIONS_START
from launchspec.scan.formats import python
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.shell_script import follow_script
from launchspec.scan.sourced_files import with_sourced_files
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import GAP

_SUFFIXES = ".sh", ".bash", ".zsh", ".sbatch", ".slurm", ".sub", ".pbs"
_SHEBANG = re.compile(r"#!.*\b(ba|z|da|k)?sh\b")
_HERE_DOCUMENT = re.compile(
    r"""^(.*)<<-?[ \t]*(["'\\]?)(\w+)["']?(.*)\n((?:.*\n){0,500}?)\t*\3$""", re.MULTILINE
)
_IS_PYTHON = re.compile(r"\.py\b[\"']?\s*$|\bpython[\d.]* *(?:-u? *)*(?:$|\S*\s*$)")
_USES_INPUT = re.compile(r"\b(?:sbatch|ssh|bash|sh|tee|kubectl|oc|helm|docker|srun)\b|>\s*[^&\s]")
_SHOWS_INPUT = re.compile(r"^(?:[^|>(=]|\(\))*(?:\bcat|:)\s*(?:\d?>&2\s*)?$|>\s*\S+\.md\b|\b(?:USAGE|HELP)")
_MAY_RUN_VLLM = re.compile(
    r"\bserve\b|-m\s|docker|podman|nerdctl|vllm[\w-]*\.sh|vllm-openai|\.sif|--image|LLM\(", re.IGNORECASE
)


def matches(clues: Clues) -> bool:
    return clues.name.endswith(_SUFFIXES) or bool(_SHEBANG.match(clues.text))


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    source = content.source
    whole = with_sourced_files(search, source).text if outer.script is None else source.text
    if not MAY_HOLD_VLLM.search(whole) or not _MAY_RUN_VLLM.search(whole):
        return
    if re.search(r"^#SBATCH\b", source.text, re.MULTILINE):
        outer = outer._replace(kind="Slurm job")
    follow_script(search, source, outer)
    inner = outer._replace(guessed=True, partial=True, script=outer.script or source)
    for found in _HERE_DOCUMENT.finditer(source.text) if "<<" in source.text else ():
        head = found[1] + found[4]
        if _SHOWS_INPUT.search(head):
            search.note_prose(source.group(found, 5))
        elif re.search(r"\.(ya?ml|py)\b|python", head) or (
            MENTIONS_START.search(found[5]) and _USES_INPUT.search(head)
        ):
            body = source.group(found, 5)
            if not found[2]:
                body = body.sub(r"\\[\\$`]|\$\w+|\$\{[^}]*\}", lambda m: m[0][1] if m[0][0] == "\\" else GAP)
            clues, known = Clues(text=body.text), len(search.problems)
            if _IS_PYTHON.search(head):
                python.find(search, YamlNode(body), inner)
            elif not matches(clues) and (body_format := search.format_of(clues)):
                body_format.find(search, YamlNode(body), inner)
            else:
                follow_script(search, body, inner)
            if not (may_start_vllm(body.text) or "from vllm" in body.text):
                del search.problems[known:]
