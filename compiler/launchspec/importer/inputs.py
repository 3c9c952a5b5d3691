"""Tell what kind of file each input is, and read it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import NoReturn

from launchspec.base.merge_conflicts import refuse_conflict_markers
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.rules import Rule
from launchspec.base.yaml_reader import read_located
from launchspec.base.yaml_tree import Map
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import LINT_ONLY
from launchspec.importer.formats.compose import read_compose_file
from launchspec.importer.formats.env_file import choose_dialect, possible_dialects, read_variable_file
from launchspec.importer.formats.kubernetes import read_manifest
from launchspec.importer.formats.recipe import is_recipe, read_recipe
from launchspec.importer.formats.script import read_script_file
from launchspec.importer.formats.serve_config import is_serve_config, read_serve_config
from launchspec.importer.formats.systemd import read_unit_file
from launchspec.pipeline.load.documents import is_yaml
from launchspec.scan.command import MENTIONS_START
from launchspec.scan.detect import find_starts, finder_by_name
from launchspec.scan.formats.dockerfile import follow_dockerfile
from launchspec.scan.yaml_input import yaml_comments
from launchspec.shell.scope import Scope

MAX_INPUT = 2**18
MAX_LINES = 10_000

_KINDS = (
    "import reads .env files, scripts, Slurm jobs, units, docker run, Deployments, LeaderWorkerSets, "
    "Compose files, --config files, recipes and kernel choices"
)
# Outside quotes and comments, and not as the value of a variable in Compose's dialect.
_COMMAND = re.compile(
    r"""^(?![ \t]*#|\w+=\S*(?:vllm|python)\S* (?:serve|-m) )(?:[^\n'"]|'[^\n']*+'|"[^\n"]*+")*?"""
    r"(?<![\w.-])vllm(?:[ \t\\\n]{1,40}serve\b|\.entrypoints\.)",
    re.MULTILINE,
)
_CONTAINER_COMMAND = re.compile(r"^[$ \t]*(?:sudo |exec )?((?:docker|podman) run)\b", re.MULTILINE)
_YAML_START = re.compile(
    r"(?:[ \t]*(?:#.*)?\n)*+(?:---|%YAML|\{\s*\"|[ \t]*['\"]?[a-z][\w.-]*['\"]?:(?:\s|$))"
)


def read_inputs(
    files: Sequence[tuple[SourceFile, str]], dialect: str | None
) -> list[list[Draft] | SpecError]:
    """For each file and the name that it is to get: its drafts, or why it has none."""
    results: dict[int, list[Draft] | SpecError] = {}
    variable_files: dict[int, Mapping[str, Scope]] = {}
    files = [(_unfenced(file), name) for file, name in files]
    for index, (file, name) in enumerate(files):
        try:
            if len(file.text) > MAX_INPUT or len(file.lines) > MAX_LINES:
                limits = f"{MAX_INPUT >> 10} KiB and {MAX_LINES:,} lines"
                raise Rule.PAST_LIMIT.error(
                    f"{file.name} is too large: an input may have {limits}", hint=_KINDS
                )
            refuse_conflict_markers(file)
            named_as_yaml = is_yaml(file.name) or file.name.lower().endswith(".json")
            if named_as_yaml or (not dialect and _YAML_START.match(file.text)):
                results[index] = read_yaml(file, name, on_disk=os.path.isfile(file.name))
            elif dialect in (None, "bash") and (draft := _read_command(file, name)):
                results[index] = [draft]
            else:
                variable_files[index] = possible_dialects(file, dialect)
        except SpecError as error:
            results[index] = error
    for index, by_dialect in variable_files.items():
        try:
            chosen = choose_dialect(by_dialect, list(variable_files.values()))
            results[index] = [read_variable_file(*files[index], by_dialect, chosen)]
        except SpecError as error:
            results[index] = error
    return [results[index] for index in range(len(files))]


def _unfenced(file: SourceFile) -> SourceFile:
    """The file without the fence that text copied from Markdown may bring along."""
    fenced = re.fullmatch(r"(\s*+)```\w*(\n.*\n)```\s*", file.text, re.DOTALL)
    return SourceFile(file.name, fenced[1] + fenced[2]) if fenced else file


def _read_command(file: SourceFile, name: str) -> Draft | None:
    if re.search(r"^\[Service\]", file.text, re.MULTILINE):
        return read_unit_file(file, name)
    if finder_by_name(file.name) is follow_dockerfile or re.search(
        r"^FROM \S+(?: (?i:as) \S+)?$", file.text, re.MULTILINE
    ):
        _refuse_kind(file)
    is_script = file.text.startswith("#!") and MENTIONS_START.search(file.text)
    if is_script or _COMMAND.search(file.text) or _CONTAINER_COMMAND.search(file.text):
        draft = read_script_file(file, name)
        return draft or (_refuse_kind(file) if is_script and _CONTAINER_COMMAND.search(file.text) else None)
    return None


def _refuse_if_only_linted(file: SourceFile) -> None:
    """Raise an error for a file in which only lint can follow the start."""
    for start in find_starts(file).starts[:1]:
        message = f"import does not read this kind of file ({start.kind}); {LINT_ONLY}"
        raise Rule.CANNOT_IMPORT.error(message, start.at)


def _refuse_kind(file: SourceFile, at: Position | None = None) -> NoReturn:
    _refuse_if_only_linted(file)
    raise Rule.CANNOT_IMPORT.error(
        "import finds no start of vLLM in this file", at or Position(file), hint=_KINDS
    )


def read_yaml(file: SourceFile, name: str, on_disk: bool = False) -> list[Draft]:
    """The drafts of a YAML input. If it is `on_disk`, the files beside it count, as they do for its tool."""
    try:
        documents = read_located(file)
    except SpecError:
        if "{{" in file.text and find_starts(file).starts:
            message = f"import does not read a template, but what it renders to; {LINT_ONLY}"
            raise Rule.CANNOT_IMPORT.error(message, file.at_offset(file.text.index("{{"))) from None
        raise
    if not documents:
        raise Rule.CANNOT_IMPORT.error(f"{file.name} is empty", hint=_KINDS)
    data, at = next((pair for pair in documents if pair[0] is not None), documents[0])
    if isinstance(data, Map) and "apiVersion" in data:
        return read_manifest([one for one, _ in documents], file, name) or _refuse_kind(file, at)
    if isinstance(data, Map) and "kind" in data:
        raise Rule.CANNOT_IMPORT.error("this is a spec already", data.key_at("kind"), hint=_KINDS)
    if len(documents) > 1:
        raise Rule.CANNOT_IMPORT.error(
            "this file holds a second YAML document", documents[1][1], hint="give each a file of its own"
        )
    if not isinstance(data, Map):
        _refuse_if_only_linted(file)
        raise Rule.CANNOT_IMPORT.error("import does not know this kind of file", at, hint=_KINDS)
    if "services" in data:
        return read_compose_file(data, name, on_disk)
    if is_recipe(data):
        draft = read_recipe(data, name)
    elif {"meta", "model"} <= data.keys() or "deploy_type" in data:
        hint = "it has a command for each choice of hardware and features: import the one that you use"
        raise Rule.CANNOT_IMPORT.error(
            "this is an entry of the vllm-project/recipes site, not one launch", at, hint=hint
        )
    elif is_serve_config(data):
        draft = read_serve_config(data, name)
    else:
        _refuse_if_only_linted(file)
        raise Rule.CANNOT_IMPORT.error("import does not know this kind of file", at, hint=_KINDS)
    draft.comments += yaml_comments(file)
    return [draft]
