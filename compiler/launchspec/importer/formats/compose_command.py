"""Turn the entrypoint and command of a Compose service into `serve`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.base.problems import Problem, SpecError
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import spell
from launchspec.importer.draft import Draft
from launchspec.importer.formats.command_line import (
    ENTRYPOINT_HINT,
    CommandLine,
    as_traced,
    cut_command,
    is_repeated_command,
    program_of,
)
from launchspec.importer.formats.found_start import VLLM_SERVE, as_vllm_serve, guess_error
from launchspec.scan.arguments import find_flag, read_arguments
from launchspec.scan.command import MENTIONS_START
from launchspec.scan.yaml_node import YamlNode
from launchspec.shell.scope import spell_text
from launchspec.shell.traced import GAP, QUOTED_PART, WRITTEN_WORD, Traced, split_words, with_gaps
from launchspec.shell.words import Item, Word, variables_in


def lift_arguments(service: YamlNode, draft: Draft) -> Sequence[Problem]:
    """Move the service's arguments to the draft's words. Return the reasons, if that is not possible."""
    for key in "entrypoint", "command":
        item = draft.items.get(("container", key))
        if (
            item
            and isinstance(item.data, tuple)
            and re.search(r"""['"\\]""", QUOTED_PART.sub("", with_gaps(item.data)))
        ):
            message = (
                "Compose cannot split this into words: a quote is not closed, or it ends with a backslash"
            )
            raise Rule.CANNOT_IMPORT.error(message, service.data.value_at(key))
    has_entrypoint, image = (
        ("container", "entrypoint") in draft.items,
        draft.items.get(("container", "image")),
    )
    # Its warnings count only if the arguments are lifted.
    lifted = Draft(draft.name, draft.kind, draft.at, draft.target)
    try:
        entrypoint, command = (_words(service, key, draft) for key in ("entrypoint", "command"))
        words, exact = [*entrypoint, *command], [*entrypoint.values(), *command.values()]
        name = (
            as_traced(image.data, service.get("image").text)
            if image and isinstance(image.data, tuple)
            else None
        )
        line = cut_command(list(entrypoint) if has_entrypoint else None, list(command), name)
        if line.start.guessed:
            raise guess_error(line.start)
        if line.script:
            arguments = list(map(_with_quoting, line.arguments, line.script.arguments))
        else:
            arguments = exact[len(line.lead) :]
            _refuse_malformed(arguments, "what stands before it" if line.lead else "the image's entrypoint")
        for word in arguments:
            _refuse_splitting_default(word)
        read_arguments(arguments, lambda *_, **__: None)
        if _only_splits(words, line):
            program = as_vllm_serve(line.script_program, line.start, lifted)
        else:
            program = program_of(words, line, lifted)
    except SpecError as error:
        if is_repeated_command(error):
            raise
        return error.problems
    if arguments:
        for key in "entrypoint", "command":
            draft.items.pop(("container", key), None)
        if program != VLLM_SERVE:
            draft.items["container", "entrypoint"] = Item(program, exact[0].at)
        if line.lead and not has_entrypoint:
            message = "the launch starts vLLM directly, without any entrypoint that the image has"
            draft.warn(message, service.get("command").key.at, hint=ENTRYPOINT_HINT)
        draft.words += arguments
        draft.warnings += lifted.warnings
        draft.comments += line.script.comments if line.script else ()
    return ()


def _only_splits(words: Sequence[Traced], line: CommandLine) -> bool:
    """Tell whether the command is a shell with nothing to do but split its script, so that it can go."""
    is_shell = len(words) == 3 and re.fullmatch(r"(\S*/)?(ba)?sh -c", f"{words[0].text} {words[1].text}")
    script = line.script
    return bool(
        is_shell and script and script.before.text.strip() in ("", "exec") and not script.after.text.strip()
    )


def _refuse_malformed(arguments: list[Word], before: str) -> None:
    """Raise an error where vLLM is sure to refuse the arguments for their form."""
    spelled = [spell_text(word.text) for word in arguments]
    if spelled[:1] == ["serve"] or MENTIONS_START.search(
        " ".join(" ".join(spelled).split()[:4]).partition(" --")[0]
    ):
        message = f"{before} runs `vllm serve` already, so vLLM gets these words as arguments and stops"
        raise Rule.REPEATED_COMMAND.error(message, arguments[0].at, hint="start with the model")
    for word, text in zip(arguments, spelled, strict=True):
        if (joined := re.match(r"(--?([\w-]+)[\w.-]*)\s+(\S+)", text)) and find_flag(joined[2]):
            message = f"{joined[1]} and what follows it are one argument, which vLLM does not take for a flag"
            raise Rule.REPEATED_COMMAND.error(message, word.at, hint="give each word an item of its own")


def _refuse_splitting_default(word: Word) -> None:
    """Raise an error where a default is syntax, because Compose fills it in before the text is split."""
    for variable in variables_in(word.text) if word.unquoted else ():
        if re.search(r"""[\s'"\\]""", variable.default_text or ""):
            message = f"the blanks or quotes in the default of {variable.name} change how this is split"
            raise Rule.CANNOT_IMPORT.error(message, word.at, hint="write the command as a list")


def _words(service: YamlNode, key: str, draft: Draft) -> dict[Traced, Word]:
    """Return the words of `entrypoint` or `command`, each for the scanner and as an argument."""
    node, item = service.get(key), draft.items.get(("container", key))
    if item and isinstance(item.data, list):
        texts = [data if isinstance(data, tuple) else (spell(data),) for data in item.data]
        return {
            as_traced(text, written.text): Word(text, node.data.item_at(index))
            for index, (text, written) in enumerate(zip(texts, node.items(), strict=True))
        }
    if not item or not isinstance(item.data, tuple):
        return {}
    # Compose splits a text like a shell, but expands and runs nothing.
    line = as_traced(item.data, node.text)
    pairs = zip(split_words(line, "compose"), line.find_all(WRITTEN_WORD), strict=True)
    return {word: _with_quoting(word.word(), written) for word, written in pairs}


def _with_quoting(word: Word, written: Traced) -> Word:
    """Mark a word whose variables are outside quotes, since their values are split with the rest."""
    return word._replace(unquoted=GAP in QUOTED_PART.sub("", written.text), bare=not written.text.strip(GAP))
