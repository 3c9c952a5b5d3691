"""The options of `docker run` as `container` and `env`, and its command as `serve`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.base.late_text import Variable
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.catalog.images import is_official
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import (
    LINT_ONLY,
    cut_command,
    program_of,
    warn_of_unread_arguments,
)
from launchspec.pipeline.render.targets.docker_run.flags import (
    BOOLEAN_FLAGS,
    PAIR_FLAGS,
    PATH_FLAGS,
    VALUE_FLAGS,
)
from launchspec.scan.formats.docker_run import Option, read_docker_run
from launchspec.shell.lexer import NAME
from launchspec.shell.scope import Choice, Text, join_text, nest_defaults
from launchspec.shell.traced import Traced
from launchspec.shell.words import Item, Word

_KEYS = {
    flag: key for table in (VALUE_FLAGS, PAIR_FLAGS, PATH_FLAGS) for key, flag in reversed(table.items())
}
_KEYS |= {"net": "network_mode"}
_SWITCHED = {flag: key for key, flag in BOOLEAN_FLAGS.items()}
_LISTS = frozenset((
    *PAIR_FLAGS, *PATH_FLAGS, "cap_add", "cap_drop", "dns", "dns_search", "dns_opt", "expose", "group_add",
    "security_opt", "tmpfs", "volumes_from", "ports", "devices", "links", "device_cgroup_rules",
))  # fmt: skip


def read_container(words: Sequence[Word], wrapper: int, draft: Draft) -> None:
    """Add a `docker run` command to the draft. The first `wrapper` words run it, as `sudo` does."""
    traced = list(map(_traced, words))
    run = read_docker_run(traced[wrapper:])
    if run is None or traced[wrapper + 1].text != "run":
        raise Rule.CANNOT_IMPORT.error("import finds no image here", words[wrapper].at, hint=LINT_ONLY)
    if (command := [_literal(word) for word in traced[: wrapper + 2]]) != ["docker", "run"]:
        draft.options["command"] = command
    draft.items["container", "image"] = Item(run.image.parts, run.image.at)
    flags = [word for option in run.options for word in _read_option(option, draft)]
    draft.options |= {"flags": flags} if flags else {}
    inside, image = [*(run.entrypoint or ()), *run.arguments], run.image.by_default
    try:
        line = cut_command(inside, image if run.entrypoint is None else None)
        program = program_of(inside, line, draft) if line.program else None
    except SpecError as error:
        if error.problems[0].rule == str(Rule.REPEATED_COMMAND):
            raise
        warn_of_unread_arguments(draft, error)
        for key, given in ("entrypoint", run.entrypoint), ("command", run.arguments):
            if given:
                draft.items["container", key] = Item([word.parts for word in given], given[0].at)
        return
    # The shell's own words know whether they are quoted.
    draft.words += line.arguments if line.script else words[len(words) - len(line.arguments) :]
    if program and program != [("vllm",), ("serve",)]:
        draft.items["container", "entrypoint"] = Item(program, inside[0].at)
    if run.entrypoint is None and not is_official(image):
        hint = "if it prepares the container, put it first in container.entrypoint, before vllm, serve"
        draft.warn("the launch starts vLLM directly, without the image's entrypoint", run.image.at, hint=hint)


def _traced(word: Word) -> Traced:
    here, pieces = Traced(word.at.file, "", (), word.at.offset), nest_defaults(word.text)
    if word.when or any(isinstance(piece, Choice) for piece in pieces):
        message = f"import does not read ${{NAME:+text}} in `docker run`; {LINT_ONLY}"
        raise Rule.CANNOT_IMPORT.error(message, word.at)
    return here.join(here.gap(p) if isinstance(p, Variable) else here.with_text(str(p)) for p in pieces)


def _literal(word: Traced) -> str:
    if word.known is None:
        message = "a launch cannot take this word from a variable"
        raise Rule.CANNOT_IMPORT.error(message, word.at, hint=f"write it out; {LINT_ONLY}")
    return word.known


def _read_option(option: Option, draft: Draft) -> list[str]:
    """Add an option to the settings. The result is its words, where no setting says the same."""
    name, value, at = option.name, option.value, option.written.at
    key = _KEYS.get(name, "")
    if not name:
        _literal(option.written)
    if value is None:
        if name in _SWITCHED:
            draft.items["container", _SWITCHED[name]] = Item(True, at)
        return [] if name in _SWITCHED else [f"--{name}"]
    left, right = value.partition("=")
    if name == "env" and right and re.fullmatch(NAME, left.text):
        draft.items["env", left.text] = Item(right.parts, at)
    elif name == "gpus" and (ids := re.fullmatch(r'device=([^,]+)|"device=([^"=]+)"', value.text)):
        draft.items["container", name] = Item(
            [one.parts for one in value.group(ids, ids.lastindex or 1).find_all("[^,]+")], at
        )
    elif name == "gpus" and re.fullmatch(r"all|[1-9][0-9]?", value.text):
        draft.items["container", name] = Item(value.parts if value.text == "all" else int(value.text), at)
    elif key in _LISTS:
        earlier = draft.items.get(("container", key), Item([], at))
        text = _from_here(value, key) if key in PATH_FLAGS else value.parts
        draft.items["container", key] = earlier._replace(data=[*earlier.data, text])
    elif key and ("container", key) not in draft.items:
        draft.items["container", key] = Item(value.parts, at)
    elif name != "entrypoint":
        if name == "env":
            draft.items.pop(("env", value.text), None)
        return (
            [f"--{name}={_literal(value)}"]
            if name in _SWITCHED or name in ("rm", "detach")
            else [f"--{name}", _literal(value)]
        )
    return []


def _from_here(path: Traced, key: str) -> Text:
    """A path that counts from the caller's folder, where the spec's would count from the generated file."""
    is_relative = re.match(r"\." if key == "volumes" else r"[\w.]", path.text)
    return join_text((Variable("PWD"), "/", *path.parts)) if is_relative else path.parts
