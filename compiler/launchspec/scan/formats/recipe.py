"""The starts in the recipes of sparkrun, spark-vllm-docker, vLLM's site and srt-slurm."""

from __future__ import annotations

import re

from launchspec.importer.formats.recipe import read_recipe
from launchspec.scan.command import MENTIONS_START
from launchspec.scan.formats.env_file import arguments_among
from launchspec.scan.formats.script import follow_script
from launchspec.scan.formats.serve_config import with_flags
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced

_SLOT = re.compile(r"(?<![$])\{(\w+)\}")
_FENCED = re.compile(r"^[ \t]*```[ \t]*(\w*).*\n((?:.*\n)*?)[ \t]*```", re.MULTILINE)
_ARGUMENT_KEYS = ("args", "base_args", "extra_args", "vllm_args")
_VARIABLE_KEYS = ("env", "base_env", "extra_env")


def follow_recipe(search: Search, document: YamlNode, outer: FoundStart) -> None:
    """Add the start of a recipe whose command has slots, which its defaults fill."""
    image, command = document.get("container"), document.get("command")
    start = outer._replace(
        kind="recipe", env=document.get("env").variables(), image=image.text if image else None
    )
    values = {"model": document.get("model")} | document.get("defaults").entries()
    if not command:
        draft = read_recipe(document.data, "")
        source = document.source
        starts = [line.start() for line in re.finditer("^", source.text, re.MULTILINE)]
        words = [
            source[starts[at.line - 1] + at.column - 1 :].with_text(str(text[0]))
            for text, at, *_ in draft.words
        ]
        search.starts.append(start._replace(at=words[0].at, words=words, partial=True))
        return
    line = command.text
    if re.search(r'\{\{\s*\\?"', line.text) or str(document.get("recipe_version").data) == "1":
        line = line.sub(
            r"\{\{|\}\}|\{\w+\}", lambda found: found[0][0] if found[0] in "{{ }}" else line.group(found)
        )
    for _ in range(3):
        search.spend(len(line.text))
        line = _filled(line, values)
    follow_script(search, line.sub(r"\\ +\n|\\\s*\Z", lambda found: "\\\n" * ("\n" in found[0])), start)


def _filled(line: Traced, values: dict[str, YamlNode]) -> Traced:
    return line.sub(
        _SLOT, lambda slot: values[slot[1]].text if values.get(slot[1]) else line.group(slot).gap()
    )


def follow_site_entry(search: Search, document: YamlNode, outer: FoundStart) -> None:
    """Add a start for each list of arguments in an entry of vllm-project/recipes, which its site combines."""
    own_image = any(path[-1:] == ("docker_image",) for path, _ in document.walk())
    # Without a tag, it says only that the vLLM is not a stock one.
    outer = outer._replace(kind="recipe", partial=True, image=document.text if own_image else None)
    for path, node in document.walk():
        arguments = next((node.get(key) for key in _ARGUMENT_KEYS if node.get(key).items()), None)
        env = next((node.get(key) for key in _VARIABLE_KEYS if node.get(key).entries()), None)
        if (written := arguments or env) and "router" not in path:
            words = arguments_among(arguments.words()) if arguments else []
            variables = env.variables() if env else {}
            start = outer._replace(
                at=written.key.at, words=words, env=variables, wrapped="omni" in document.entries()
            )
            search.starts.append(start)
    if guide := document.get("guide"):
        follow_markdown(search, guide.text, outer)


def follow_markdown(search: Search, source: Traced, outer: FoundStart) -> None:
    """Add the starts in a page's blocks of shell code, which often leave things out."""
    start = outer._replace(kind="example", partial=True, guessed=True)
    for block in _FENCED.finditer(source.text):
        if block[1] in ("", "bash", "sh", "shell", "console") and MENTIONS_START.search(block[2]):
            follow_script(search, source.group(block, 2), start)


def follow_srt_slurm(search: Search, document: YamlNode, outer: FoundStart) -> None:
    """Add a start for each role of each `backend.vllm_config`. Dynamo's worker reads those flags first."""
    for path, node in document.walk():
        image = node.get("model", "container") or document.get("base", "model", "container")
        # A sweep gives each key a list, with a value for each run.
        is_sweep = any(key.startswith("zip_") for key in path)
        for role, flags in node.get("backend", "vllm_config").entries().items():
            env = node.get("backend", f"{role}_environment").variables()
            start = outer._replace(
                kind="recipe", at=flags.key.at, env=env, image=image.text if image else None
            )
            search.starts.append(with_flags(flags, start._replace(wrapped=True, guessed=is_sweep)))
