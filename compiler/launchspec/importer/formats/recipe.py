"""Recipes of spark-vllm-docker (version 1) and sparkrun (version 2): a command with {slots} to fill."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from launchspec.base.late_text import Variable
from launchspec.base.problems import Position, SpecError, suggest
from launchspec.base.rules import Rule
from launchspec.base.value_text import to_json, to_parts
from launchspec.base.yaml_tree import Map, Seq
from launchspec.importer.draft import Draft
from launchspec.importer.formats.shell import read_script, setting_before
from launchspec.scan.arguments import find_flag, parse_json, setting_name
from launchspec.scan.yaml_input import as_python_reads, embedded, require
from launchspec.shell.exact import Shell
from launchspec.shell.lexer import NAME
from launchspec.shell.parser import parse_script
from launchspec.shell.scope import Binding, Comment, Text, join_text
from launchspec.shell.words import Item, Word

_READ = ("recipe_version", "sparkrun_version", "runtime", "container", "defaults", "env", "command", "model")
_DESCRIPTIONS = ("name", "description", "metadata")
_HOOKS = ("pre_exec", "post_exec", "post_commands")
# What the recipe's tool does with these is not done by a launch.
_STEPS = ("mods", "build_args", "builder", "builder_config", "executor_config", "runtime_config", "volumes")
_SLOTS = {"1": re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]"), "2": re.compile(r"\{(\w+)\}")}
_MAX_COMMAND = 2**20
_SPARKRUN_FLAGS = (
    *("port", "host", "tensor_parallel", "pipeline_parallel", "data_parallel", "gpu_memory_utilization"),
    *("max_model_len", "max_num_batched_tokens", "max_num_seqs", "served_model_name", "dtype"),
    *("quantization", "enforce_eager", "enable_prefix_caching", "trust_remote_code", "kv_cache_dtype"),
    *("distributed_executor_backend", "otlp_traces_endpoint", "api_key"),
)


def is_recipe(data: Map) -> bool:
    parts = {"container", "defaults", "runtime"} & data.keys()
    return "recipe_version" in data or "sparkrun_version" in data or len(parts) + ("command" in data) > 1


def read_recipe(data: Map, name: str) -> Draft:
    command = require(data, "command", str, "text")
    version = str(data.get("recipe_version", "1" if "{{" in command else "2"))
    if version not in _SLOTS:
        raise Rule.CANNOT_IMPORT.error(
            f"recipe version {version} is unknown; import reads 1 and 2", data.value_at("recipe_version")
        )
    if not str(data.get("runtime", "vllm")).startswith(("vllm", "eugr")):
        raise Rule.CANNOT_IMPORT.error(
            f"this recipe runs {data['runtime']}, not vLLM", data.value_at("runtime")
        )
    tool = "spark-vllm-docker" if version == "1" else "sparkrun"
    draft = Draft(name, f"a {tool} recipe", Position(data.file), "script")
    defaults = require(data, "defaults", Map, "a mapping")
    _describe(data, draft)
    if image := require(data, "container", str, "an image's name"):
        draft.items["container", "image"] = Item((image,), data.key_at("container"))
    environment = require(data, "env", Map, "a mapping")
    for key in environment:
        text, at = str(as_python_reads(environment, key)), environment.key_at(key)
        if isinstance(environment[key], Map | Seq):
            draft.warn(f"{tool} passes {key} as Python prints it, which is no JSON; the spec passes JSON", at)
            draft.items["env", key] = Item(to_json(environment[key]), at)
            continue
        if text == "None" != environment[key]:
            draft.warn(f'{tool} reads the empty {key} as the text "None", and so does the spec', at)
        if version == "1" and _is_json(text):
            draft.warn(f"{tool}'s script loses the quotes of the JSON in {key}; the spec keeps them", at)
            draft.items["env", key] = Item((text,), at)
        else:
            draft.items["env", key] = Item(_exported(text, at) if version == "1" else _expanded(text), at)
    if command:
        used = _read_command(data, defaults, version, draft)
    else:
        used = _command_from_defaults(data, defaults, draft)
    for key in [key for key in defaults if key not in used]:
        _keep_for_launcher(defaults, key, draft)
    if "model" in data and not any(word.text == (data["model"],) for word in draft.words):
        _keep_for_launcher(data, "model", draft)
    for key in [key for key in data if key not in (*_READ, *_DESCRIPTIONS) and data[key] not in ("", [], {})]:
        if key in _HOOKS:
            hint = "move them to the script that starts the launch"
            raise Rule.CANNOT_IMPORT.error(
                f"{key} runs commands, which a launch cannot express", data.key_at(key), hint=hint
            )
        _keep_for_launcher(data, key, draft)
        if key in _STEPS:
            message = f"{tool} applies {key}, and the generated script does not; see vars.{_variable(key)}"
            draft.warn(
                message, data.key_at(key), hint="build that into the image, or act on it in your launcher"
            )
        elif key in ("min_nodes", "cluster_only") and data[key] not in (False, 1):
            hint = "add nodes: to the launch to get a file for each machine"
            draft.warn(f"{tool} spreads this recipe over several machines", data.key_at(key), hint=hint)
    return draft


def _describe(data: Map, draft: Draft) -> None:
    metadata = require(data, "metadata", Map, "a mapping")
    for holder in data, metadata:
        draft.doc += [str(holder[key]).strip() for key in ("name", "description") if holder.get(key)]
    for key in [key for key in metadata if key not in ("name", "description")]:
        text = " ".join("".join(map(str, to_parts(metadata[key]))).split())
        draft.comments.append(Comment(f"# {key}: {text}", metadata.key_at(key), True))


def _variable(key: str) -> str:
    return "RECIPE_" + re.sub(r"\W", "_", key, flags=re.ASCII).upper()


def _keep_for_launcher(holder: Map, key: str, draft: Draft) -> None:
    draft.items["vars", _variable(key)] = Item(to_parts(holder[key]), holder.key_at(key))


def _is_json(text: str) -> bool:
    """Whether it is a JSON object or list that has quotes."""
    try:
        return '"' in text and isinstance(parse_json(text), dict | list)
    except ValueError:
        return False


def _exported(text: str, at: Position) -> Text:
    """The value that bash gives to export NAME="text", which is what spark-vllm-docker writes."""
    shell = Shell(embedded(f'X="{text}"', at))
    commands = parse_script(shell.scope)
    if len(commands) > 1 or len(commands[0].words) != 1 or re.search(r'(?<!\\)"', text):
        raise Rule.CANNOT_IMPORT.error(
            "the recipe's script would lose the quotes of this value", at, hint='write each " as \\"'
        )
    value = shell.value_of(commands[0].words[0])
    if isinstance(value, SpecError):
        raise value
    return value


def _expanded(text: str) -> Text:
    """The text with $NAME and ${NAME} as variables, which sparkrun fills in from the caller's."""
    pieces = re.split(rf"(\${NAME}|\$\{{{NAME}\}})", text)
    return join_text(
        Variable(piece.strip("${}")) if index % 2 else piece for index, piece in enumerate(pieces)
    )


def _read_command(data: Map, defaults: Map, version: str, draft: Draft) -> set[str]:
    """Add the command to the draft with its slots filled, and return the defaults that it uses."""
    at, used = data.value_at("command"), Counter[str]()
    values = {key: as_python_reads(defaults, key) for key in defaults}
    if version == "2" and "model" in data:
        values.setdefault("model", data["model"])

    def fill(slot: re.Match[str]) -> str:
        key = slot[1]
        if slot[0] in ("{{", "}}"):
            return slot[0][0]
        if values.get(key) is not None:
            if key not in used:
                holder = defaults if key in defaults else data
                draft.moved[holder.key_at(key).line] = "serve", setting_before(slot.string, slot.start())
            used[key] += len(str(values[key]))
            if used[key] > _MAX_COMMAND:
                raise Rule.PAST_LIMIT.error(f"the slot {{{key}}} makes the command longer than 1 MiB", at)
            return str(values[key])
        if version == "2" and slot.string[: slot.start()].endswith("$"):
            return slot[0]
        slot_at = embedded(slot.string, at).at(slot.start(), len(slot[0]))
        if key is None or not re.fullmatch(r"\w+", key):
            hint = "a version 1 recipe doubles each brace that is no slot, as in '{{\"k\":{n}}}'"
            raise Rule.CANNOT_IMPORT.error("this brace opens no slot", slot_at, hint=hint)
        hint = f"add it to defaults, or {suggest(key, values, 'remove it')}"
        raise Rule.CANNOT_IMPORT.error(f"nothing fills the slot {{{key}}}", slot_at, hint=hint)

    command = data["command"]
    # JSON that starts with {{ is written for version 1, whatever the recipe says.
    slots = _SLOTS["1" if re.search(r'\{\{\s*\\?"', command) else version]
    command = slots.sub(fill, command)
    # In sparkrun, a default may hold slots too.
    for _ in range(len(values) + 1 if version == "2" else 0):
        command, before = _SLOTS["2"].sub(fill, command), command
        if len(command) > _MAX_COMMAND or command == before:
            break
    if version == "2" and any(slot[1] in used for slot in _SLOTS["2"].finditer(command)):
        raise Rule.CANNOT_IMPORT.error(
            "the defaults fill each other's slots without end", data.key_at("defaults")
        )
    if version == "2":
        command = re.sub(r"\\ +\n", "\\\n", command)
    scope = embedded(command.rstrip().removesuffix("\\"), at)
    for (section, key), item in draft.items.items():
        if section == "env":
            scope.entries[key] = Binding(item.data, item.at, True)
    if not read_script(scope, draft):
        raise Rule.CANNOT_IMPORT.error("this recipe's command does not run `vllm serve`", at)
    return set(used)


def _command_from_defaults(data: Map, defaults: Map, draft: Draft) -> set[str]:
    """Add the command that sparkrun makes for a recipe without one, and return the defaults used."""
    if not require(data, "model", str, "text"):
        raise Rule.CANNOT_IMPORT.error("this recipe has neither a command nor a model", data.at)
    draft.words.append(Word((data["model"],), data.key_at("model")))
    used = [key for key in defaults if key in _SPARKRUN_FLAGS]
    for key in used:
        value: Any = as_python_reads(defaults, key)
        name = setting_name(f"{key}_size" if key.endswith("_parallel") else key)
        flag = find_flag(name)
        if flag and flag.style == "negatable":
            words = [f"--{name}"] if value and str(value).lower() not in ("false", "0", "no") else []
        else:
            words = [] if value is None else [f"--{name}={value}"]
        draft.words += [Word((word,), defaults.key_at(key)) for word in words]
    return set(used)
