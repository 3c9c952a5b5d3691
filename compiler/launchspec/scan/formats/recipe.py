"""Recipes of spark-vllm-docker (version 1) and sparkrun (version 2): a command with {slots} to fill."""

from __future__ import annotations

import re

from launchspec.base.problems import Problem, suggest
from launchspec.base.rules import Rule
from launchspec.scan.arguments import find_flag, setting_name
from launchspec.scan.command import MENTIONS_START
from launchspec.scan.model import Clues, FoundStart, Search
from launchspec.scan.shell_script import follow_script
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.traced import Traced

# The defaults that sparkrun turns into flags where a recipe has no command.
SPARKRUN_FLAGS = (
    *("port", "host", "tensor_parallel", "pipeline_parallel", "data_parallel", "gpu_memory_utilization"),
    *("max_model_len", "max_num_batched_tokens", "max_num_seqs", "served_model_name", "dtype"),
    *("quantization", "enforce_eager", "enable_prefix_caching", "trust_remote_code", "kv_cache_dtype"),
    *("distributed_executor_backend", "otlp_traces_endpoint", "api_key"),
)
_FORMAT_SLOT = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_PLAIN_SLOT = re.compile(r"\{(\w+)\}")
_MAX_COMMAND = 2**20


def matches(clues: Clues) -> bool:
    document = clues.document
    if "recipe_version" in document.keys or "sparkrun_version" in document.keys:
        return True
    if len(document.keys & {"container", "defaults", "runtime", "command"}) < 2:
        return False
    # Helm values have such keys too.
    return bool(
        document.get("defaults").keys
        or MENTIONS_START.search(str(document.get("command").data))
        or (document.get("runtime") and runs_vllm(document))
    )


def runs_vllm(document: YamlNode) -> bool:
    return str(document.get("runtime").data or "vllm").startswith(("vllm", "eugr"))


def version_of(document: YamlNode) -> str:
    default = "1" if "{{" in str(document.get("command").data) else "2"
    return str(document.get("recipe_version").data or default)


def find(search: Search, content: YamlNode, outer: FoundStart) -> None:
    image, model = content.get("container"), content.get("model")
    start = outer._replace(
        kind="recipe", env=content.get("env").variables(), image=image.text if image else None
    )
    if content.get("command"):
        follow_script(search, FilledCommand(content).text, start)
    elif model and runs_vllm(content):
        words = [model.key.with_text(str(model.data)), *_default_flags(content.get("defaults"))]
        search.starts.append(start._replace(at=model.key.at, words=words, partial=True))


def _default_flags(defaults: YamlNode) -> list[Traced]:
    words = []
    for key in filter(SPARKRUN_FLAGS.__contains__, defaults.keys):
        value, at = defaults.python_value(key), defaults.get(key).key
        name = setting_name(f"{key}_size" if key.endswith("_parallel") else key)
        if (flag := find_flag(name)) and flag.style == "negatable":
            if value and str(value).lower() not in ("false", "0", "no"):
                words.append(at.with_text(f"--{name}"))
        elif value is not None:
            words.append(at.with_text(f"--{name}={value}"))
    return words


class FilledCommand:
    """A recipe's command with its slots filled, as its tool does it. A slot with no value becomes a gap."""

    def __init__(self, document: YamlNode) -> None:
        self.problem: Problem | None = None  # the first
        # For each value that fills a slot: its node, and the command's text before the first such slot.
        self.used: dict[str, tuple[YamlNode, str]] = {}
        self._is_sparkrun = version_of(document) != "1"
        self._holders = {"model": document} if self._is_sparkrun and document.get("model") else {}
        self._holders |= dict.fromkeys(document.get("defaults").keys, document.get("defaults"))
        self._length = 0
        self.text = document.get("command").text
        # JSON that starts with {{ is written for version 1, whatever the recipe says.
        doubles_braces = not self._is_sparkrun or re.search(r'\{\{\s*\\?"', self.text.text)
        self.text = self.text.sub(_FORMAT_SLOT if doubles_braces else _PLAIN_SLOT, self._fill)
        if self._is_sparkrun:
            self._fill_nested_slots(document.get("defaults"))
            self.text = self.text.sub(r"\\ +\n", lambda _: "\\\n")
        self.text = self.text[: len(self.text.text.rstrip().removesuffix("\\"))]

    def _fill_nested_slots(self, defaults: YamlNode) -> None:
        """Fill the slots that sparkrun's defaults hold themselves."""
        for _ in range(len(self._holders) + 1):
            before, self.text = self.text, self.text.sub(_PLAIN_SLOT, self._fill)
            if self.text.text == before.text:
                break
        if defaults and any(slot[1] in self.used for slot in _PLAIN_SLOT.finditer(self.text.text)):
            message = "the defaults fill each other's slots without end"
            self.problem = self.problem or Rule.CANNOT_IMPORT.problem(message, defaults.key.at)

    def _fill(self, slot: re.Match[str]) -> Traced | str:
        key, written = slot[1], self.text.group(slot)
        if slot[0] in ("{{", "}}"):
            return slot[0][0]
        if key in self._holders and (value := self._holders[key].python_value(key)) is not None:
            node = self._holders[key].get(key)
            if key not in self.used:
                self.used[key] = node, slot.string[: slot.start()]
            self._length += len(str(value)) + len(slot[0]) + 20
            if self._length > _MAX_COMMAND:
                raise Rule.PAST_LIMIT.error(
                    f"the slot {{{key}}} makes the command longer than 1 MiB", written.at
                )
            return node.text.decoded(str(value))
        is_variable = slot.string.endswith("$", 0, slot.start())
        if is_variable and self._is_sparkrun:
            return written
        is_slot = bool(key and re.fullmatch(r"\w+", key))
        if not self.problem:
            if is_slot:
                message = f"nothing fills the slot {slot[0]}"
                hint = f"add it to defaults, or {suggest(key, self._holders, 'remove it')}"
            else:
                message = "this brace opens no slot"
                hint = "a version 1 recipe doubles each brace that is no slot, as in '{{\"k\":{n}}}'"
            # Unquoting gives a brace the position of the word after it.
            near = Traced.of(written.file)[: written.start + len(slot[0])]
            at = near[max(0, near.text.rfind(slot[0])) :][: len(slot[0])].at
            self.problem = Rule.CANNOT_IMPORT.problem(message, at, hint=hint)
        return written.gap() if is_slot and not is_variable else written
