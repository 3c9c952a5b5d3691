"""Detect a file's format and find its vLLM starts, for both `lint` and `import`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.scan.command import follow_container
from launchspec.scan.formats import (
    compose,
    dockerfile,
    env_file,
    helm_values,
    json_patch,
    kubernetes,
    markdown,
    recipe,
    recipes_site,
    script,
    serve_config,
    srt_slurm,
    systemd,
    yaml_file,
)
from launchspec.scan.model import Clues, Format, FoundStart, Search
from launchspec.scan.shell_script import follow_script
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced

# The first that matches is taken.
FORMATS: tuple[Format, ...] = (
    # Files.
    script,
    systemd,
    yaml_file,
    dockerfile,
    markdown,
    env_file,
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

_COMMAND_LINE = re.compile(
    r"^[ \t]*(?:- )?(?:exec |nohup |ExecStart=)?[\w/.$-]*vllm serve [^\n]*(?:--(?!help)|\\$)", re.M
)


def format_of(clues: Clues) -> Format | None:
    return next((candidate for candidate in FORMATS if candidate.matches(clues)), None)


def find_starts(file: SourceFile, is_config: bool = False) -> Search:
    """Find the file's starts. With `is_config`, a start names it with --config, so it has that format."""
    search, source = Search(file, format_of, follow_script), Traced.of(file)
    search.format = format_of(Clues.of_path(file.name)) or format_of(Clues(text=file.text)) or env_file
    outer = FoundStart("script", Position(file))
    try:
        if len(file.text) > MAX_FILE:
            search.give_up(f"the file is larger than {MAX_FILE >> 20} MiB", Position(file))
        elif is_config:
            for document in yaml_file.read_nodes(search, source)[0]:
                serve_config.add_start(search, document, outer)
        else:
            search.format.find(search, YamlNode(source), outer)
    except SpecError as error:
        search.give_up_on(error, source)
    except RecursionError:
        search.give_up("its commands are nested too deeply to follow", Position(file))
    if not search.starts and not search.problems and (line := _COMMAND_LINE.search(file.text)):
        search.give_up("this looks like a start of vLLM, but not how it is run", source.group(line).at)
    return search


def find_command_starts(
    entrypoint: Sequence[Traced] | None, arguments: Sequence[Traced], image: Traced | None = None
) -> list[FoundStart]:
    """Find the starts of one command. With no entrypoint, the image's own comes before the arguments."""
    words = [*(entrypoint or ()), *arguments, *filter(None, [image])]
    at = words[0].at if words else Position(SourceFile("", ""))
    search = Search(at.file, format_of, follow_script)
    follow_container(search, entrypoint, arguments, FoundStart("command", at, image=image))
    return search.starts
