"""Detect a file's format and find its vLLM starts, for both `lint` and `import`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.base.problems import Position, SourceFile, SpecError, count_errors
from launchspec.base.rules import Rule
from launchspec.scan.command import follow_container
from launchspec.scan.formats import (
    compose,
    dockerfile,
    env_file,
    helm_values,
    json_patch,
    kubernetes,
    makefile,
    markdown,
    other_text,
    python,
    quadlet,
    recipe,
    recipes_site,
    script,
    serve_config,
    srt_slurm,
    systemd,
    yaml_file,
)
from launchspec.scan.missed_starts import report_missed_start
from launchspec.scan.model import Clues, Format, FoundStart, Search
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.repository import Repository
from launchspec.scan.shell_script import follow_script
from launchspec.scan.uses import Uses
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced

# The first that matches is taken.
FORMATS: tuple[Format, ...] = (
    # Files.
    script,
    quadlet,
    systemd,
    yaml_file,
    dockerfile,
    makefile,
    markdown,
    python,
    env_file,
    other_text,
    # The documents of a YAML file.
    json_patch,
    compose,
    recipes_site,
    recipe,
    srt_slurm,
    helm_values,
    serve_config,
    kubernetes,
)

MAX_FILE = 2**21
_INSTALLS_REQUIREMENTS = re.compile(r"pip3? install\b.* -r +\S*requirements|uv sync").search


def format_of(clues: Clues) -> Format | None:
    return next((candidate for candidate in FORMATS if candidate.matches(clues)), None)


def find_starts(
    file: SourceFile, is_config: bool = False, uses: Uses | None = None, repository: Repository | None = None
) -> Search:
    """Find the file's starts. With `is_config`, a start names it with --config, so it has that format.

    `uses` is filled with what else the file does with its words and variables.
    """
    search, source = Search(file, format_of, follow_script, uses=uses, repository=repository), Traced.of(file)
    search.format = format_of(Clues.of_path(file.name)) or format_of(Clues(text=file.text)) or env_file
    outer = FoundStart("script", Position(file))
    try:
        if len(file.text) > MAX_FILE:
            raise Rule.PAST_LIMIT.error(f"the file is larger than {MAX_FILE >> 20} MiB", Position(file))
        if is_config:
            _read_config(search, source, outer)
        else:
            search.format.find(search, YamlNode(source), outer)
    except SpecError as error:
        search.give_up_on(error, source, warning=False if search.starts else None)
    except RecursionError:
        message = "its commands are nested too deeply to follow"
        search.give_up(message, Position(file), warning=not may_start_vllm(file.text))
    if is_config:
        search.problems = [problem._replace(severity="error") for problem in search.problems]
    elif "vllm" in file.text and not count_errors(search.problems):
        report_missed_start(search, source, search.format is markdown)
    if repository:
        search.starts = [_with_pin(start, repository, file) for start in search.starts]
    return search


def _with_pin(start: FoundStart, repository: Repository, file: SourceFile) -> FoundStart:
    """Give a start outside any container the release of the repository's requirements."""
    is_installed = start.image is None or (start.kind == "Dockerfile" and _INSTALLS_REQUIREMENTS(file.text))
    is_local = is_installed and (start.program or start.kind == "Python") and not (start.pod or start.service)
    pin = repository.pin(file.name) if is_local and not start.reinstalled else None
    return start._replace(reinstalled=True, pinned=pin) if pin else start


def _read_config(search: Search, source: Traced, outer: FoundStart) -> None:
    for document in yaml_file.read_nodes(search, source)[0]:
        serve_config.add_start(search, document, outer)
    if not search.starts and not search.problems and re.search(r"^\s*\w|^- ", source.text, re.MULTILINE):
        search.give_up("a --config file must map flags to values", Position(search.file))


def find_command_starts(
    entrypoint: Sequence[Traced] | None, arguments: Sequence[Traced], image: Traced | None = None
) -> list[FoundStart]:
    """Find the starts of one command. With no entrypoint, the image's own comes before the arguments."""
    words = [*(entrypoint or ()), *arguments, *filter(None, [image])]
    at = words[0].at if words else Position(SourceFile("", ""))
    search = Search(at.file, format_of, follow_script)
    follow_container(search, entrypoint, arguments, FoundStart("command", at, image=image))
    return search.starts
