"""Import a pod's template: vLLM's image, variables and arguments as settings, the rest as options."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from launchspec.base.late_text import Variable, literal_text
from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import to_json
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import CommandLine, cut_command, warn_of_unread_arguments
from launchspec.pipeline.render.targets import lws
from launchspec.pipeline.render.targets.kubernetes.process import ARGUMENTS
from launchspec.scan.arguments import json_or_text, read_arguments, setting_name
from launchspec.scan.references import REFERENCE, expand_references
from launchspec.scan.yaml_node import YamlNode, as_stored
from launchspec.shell.lexer import NAME
from launchspec.shell.traced import Traced
from launchspec.shell.words import Item, Word, join_text, known_text, spell_text, variables_in

_FLAG = re.compile(r"(--?[a-z][\w-]*)(=|$)")


def read_pod(template: YamlNode, container: YamlNode, draft: Draft) -> Draft:
    """Return the draft with this template added, in which `container` runs vLLM."""
    spec, options = template.get("spec"), draft.options
    metadata = as_stored(template.get("metadata").data or {})
    labels = {k: v for k, v in metadata.get("labels", {}).items() if k not in options.get("selector", ())}
    options |= {"labels": labels, "annotations": metadata.get("annotations")}
    options["container"] = fields = as_stored(container.data)
    draft.items["container", "image"] = Item((fields.pop("image"),), container.get("image").text.at)
    options["pod"] = pod = as_stored(spec.data)
    pod["containers"] = [
        {"name": other["name"]} if other["name"] == fields["name"] else other for other in pod["containers"]
    ]
    if len(pod["containers"]) == 1:
        del pod["containers"]
    for option, node in (
        ("container", container),
        ("pod", spec),
        ("labels", template.get("metadata", "labels")),
    ):
        draft.places |= {(option, key): value.key.at for key, value in node.entries().items()}
    _read_variables(container, draft)
    if fields["name"] == "vllm":
        del fields["name"]
    lifted = draft.copy()
    lifted.fallback = _without_empty_options(draft)
    try:
        _lift_arguments(container, lifted)
    except SpecError as error:
        warn_of_unread_arguments(draft, error)
        return draft
    return _without_empty_options(lifted)


def _without_empty_options(draft: Draft) -> Draft:
    draft.options = {name: data for name, data in draft.options.items() if data not in (None, {}, [])}
    return draft


def _text(node: YamlNode) -> Traced:
    if not isinstance(node.data, str) and node.data is not None:
        hint = "put it in quotes"
        raise Rule.CANNOT_IMPORT.error("Kubernetes takes only text here", node.text.at, hint=hint)
    return node.text if node else node.source[:0]


def _expanded(node: YamlNode, draft: Draft, has_unlisted: bool) -> Traced:
    """Expand a text as the kubelet does. With `has_unlisted`, the container has variables besides `env`."""
    text = _text(node)
    if "$" in REFERENCE.sub("", text.text) and "bare-dollars" not in draft.options["spelling"]:
        draft.options["spelling"].append("bare-dollars")

    def value_of(name: str, written: Traced) -> Traced:
        is_given = ("env", name) in draft.items or (draft.target == "lws" and name in lws.GIVEN)
        is_variable = (is_given or has_unlisted) and re.fullmatch(NAME, name)
        return written.gap(Variable(name)) if is_variable else written

    return expand_references(text, value_of)


def _note_sources(texts: Sequence[Any], draft: Draft) -> None:
    """Record in `value-from` where each variable of these texts gets its value."""
    for variable in (variable for text in texts for variable in variables_in(text)):
        if draft.target != "lws" or variable.name not in lws.GIVEN:
            source = "env" if ("env", variable.name) in draft.items else "container"
            draft.options["value-from"].setdefault(variable.name, source)


def _read_variables(container: YamlNode, draft: Draft) -> None:
    """Move the container's variables to `env`, up to the first that cannot be moved in order."""
    fields = draft.options["container"]
    draft.options |= {"value-from": {}, "spelling": []}
    names = [entry.get("name") for entry in fields.get("env", ())]
    for entry in container.get("env").items():
        name, at = str(entry.get("name").data), entry.get("name").text.at
        if entry.get("valueFrom"):
            text = Traced(at.file, "", ()).gap(Variable(name))
        else:
            text = _expanded(entry.get("value"), draft, "envFrom" in fields)
        reads_itself = not entry.get("valueFrom") and Variable(name) in text.parts
        if not re.fullmatch(NAME, name) or names.count(name) > 1 or reads_itself or "$(" in text.text:
            break
        if source := fields["env"].pop(0).get("valueFrom"):
            draft.options["value-from"][name] = source
        _note_sources([text.parts], draft)
        draft.items["env", name] = Item(text.parts, at)
    if not fields.get("env"):
        fields.pop("env", None)


def _lift_arguments(container: YamlNode, draft: Draft) -> None:
    fields = draft.options["container"]
    command, arguments = fields.pop("command", []), fields.pop("args", [])
    nodes = [*container.get("command").items(), *container.get("args").items()]
    spelling = list(draft.options["spelling"])
    words = [_expanded(node, draft, "envFrom" in fields or "env" in fields) for node in nodes]
    line = cut_command(words[: len(command)] or None, words[len(command) :], container.get("image").text)
    if line.script:
        draft.options["spelling"] = spelling
    draft.words = _inline_variables(line.arguments, draft)
    _note_sources([word.text for word in draft.words], draft)
    draft.options["spelling"] += _spelling_of(draft.words)
    _place_arguments(command, arguments, line, draft)


def _inline_variables(words: Sequence[Word], draft: Draft) -> list[Word]:
    """Put a variable's value in the arguments, where the variable only carries that flag's value."""
    sources, words = draft.options["value-from"], list(words)
    for key, (data, _) in read_arguments(words, catalog=draft.catalog).items():
        match data:
            case (Variable(name),) if isinstance(data, tuple) and name not in sources:
                value = draft.items.get(("env", name))
                uses = [index for index, word in enumerate(words) if data[0] in word.text]
                if value and known_text(value.data) and len(uses) == 1:
                    word = words[uses[0]]
                    words[uses[0]] = Word(join_text((*word.text[:-1], *value.data)), word.at)
                    sources[name], draft.items["env", name] = f"serve.{key}", Item(data, value.at)
    return words


def _place_arguments(command: list[str], arguments: list[str], line: CommandLine, draft: Draft) -> None:
    """Record what the arguments follow: in `container.entrypoint` if that is enough, or else as written."""
    options, written, lead = draft.options, [*command, *arguments], len(line.lead)
    if line.script:
        before, program, after, between, *_ = line.script
        text = written[lead]
        start, end = _as_written(before + program), _as_written(after)
        if not (text.startswith(start) and text.endswith(end)):
            raise Rule.CANNOT_IMPORT.error("this script has $$, which import does not follow", before.at)
        written[lead] = start + ARGUMENTS + end
        options |= {} if between == " " else {"between": between}
    elif lead < len(command) < len(written):
        raise Rule.CANNOT_IMPORT.error("they are partly in command, and partly in args", line.arguments[0].at)
    elif lead == len(command) or (command and not arguments):
        options["spelling"] += [] if arguments else ["in-command"]
        if "$" not in "".join(command[:lead]):
            if command:
                program_words = [(word,) for word in command[:lead]]
                draft.items["container", "entrypoint"] = Item(program_words, line.start.at)
            return
        options["spelling"] = [style for style in options["spelling"] if style != "in-command"]
    if not line.script:
        written[lead:] = [ARGUMENTS]
    fields = {"command": written[: len(command)], "args": written[len(command) :]}
    options["container"] |= {key: words for key, words in fields.items() if words}


def _as_written(text: Traced) -> str:
    return "".join(part if isinstance(part, str) else f"$({part.name})" for part in text.parts)


def _spelling_of(words: Sequence[Word]) -> list[str]:
    """Return the option `spelling` for these arguments. It lists the flags up to the last unusual one."""
    heads = [_FLAG.match(spell_text(word.text)) for word in words]
    flags = [head for head in heads if head]
    # Each flag that has one value, and whether that follows an = or is a word of its own.
    valued = {
        head[0]: bool(head[2])
        for head, rest in ((head, heads[index + 1 : index + 3]) for index, head in enumerate(heads))
        if head and (head[2] or (rest[:1] == [None] and rest != [None, None]))
    }
    equals = 2 * sum(valued.values()) > len(valued)
    unusual = [
        index
        for index, flag in enumerate(flags, 1)
        if flag[1].replace("--no-", "--") != f"--{setting_name(flag[1])}"
        or valued.get(flag[0], equals) != equals
        or (flag[1] == "--model" and index > 1)
    ]
    listed = [flag[0].replace("--no-", "--") for flag in flags[: max(unusual, default=0)]]
    has_model_flag = not listed and any(flag[1] == "--model" for flag in flags)
    return [*["model-flag"] * has_model_flag, *["equals"] * equals, *listed]


def as_spaced(settings: Mapping[str, Item], words: Sequence[Word]) -> dict[str, Item]:
    """Keep JSON as its original text wherever a mapping would be written with other spacing."""
    texts = {}
    for text in (_FLAG.sub("", known_text(word.text) or "", 1) for word in words):
        if (data := json_or_text(text)) != text and literal_text(to_json(data)) != text:
            texts[repr(data)] = (text,)
    return {key: item._replace(data=texts.get(repr(item.data), item.data)) for key, item in settings.items()}
