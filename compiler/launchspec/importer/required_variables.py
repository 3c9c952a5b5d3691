"""Keeps a start refused where a variable is unset or empty, as the input refused it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from launchspec.base.late_text import Variable
from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.importer.draft import Draft, value_at_start
from launchspec.importer.secrets import API_KEYS
from launchspec.importer.switches import find_switches, never_empty
from launchspec.pipeline.render.targets.registry import abilities_of
from launchspec.scan.arguments import find_flag, read_arguments
from launchspec.shell.scope import Choice, Text, spell_text
from launchspec.shell.words import Item, Word, texts_in, variables_in


def keep_refusals(draft: Draft) -> None:
    """Write into the draft's settings what stopped its start, and warn of what no spec can keep."""
    _settle_guarded_defaults(draft)
    # Strictly, so that a slip of typing is named first. Lowering gives the warnings.
    settings = read_arguments(draft.words, lambda *_, **__: None)
    keys = {id(text): key for key, item in settings.items() for text in texts_in(item.data)}
    places = [keys.get(id(word.text), "") for word in draft.words]
    for index, (word, key) in enumerate(zip(draft.words, places, strict=True)):
        if word.unquoted and key:
            follows_flag = index > 0 and not places[index - 1] and spell_text(draft.words[index - 1].text)
            is_alone = bool(follows_flag) and places[index + 1 : index + 2] != [key]
            is_value = key != "model" or follows_flag == "--model"
            draft.words[index] = _as_quoted(word, key, is_alone and is_value, draft)
    _require(draft)
    switches = find_switches(draft).keys() - never_empty(draft)
    for key, (data, at) in read_arguments([word for word in draft.words if not word.when]).items():
        match data:
            case (Variable(name, str(), False),) if name in switches and isinstance(data, tuple):
                draft.warn(f"{name} becomes a switch, so where it is empty the launch leaves {key} out", at)


def _settle_guarded_defaults(draft: Draft) -> None:
    """Make a guarded NAME=${NAME:-default} refuse the empty value, since a switch cannot replace it."""
    for switch, guard in draft.guards.items():
        lenient = switch._replace(or_empty=True)
        if any(key[1] == switch.name and item.data == (lenient,) for key, item in draft.items.items()):
            _replace(draft, {lenient: switch})
            draft.needs.append(Item((Choice(switch, (), (Variable(switch.name, None, True),)),), guard.at))
            draft.warn(f"an empty {switch.name} took the default, and now stops the start", guard.at)


def _as_quoted(word: Word, key: str, is_only_value: bool, draft: Draft) -> Word:
    """An argument with variables outside quotes as one that is always one word."""
    flag, spelled = find_flag(key), spell_text(word.text)[:60]
    names = " or ".join(dict.fromkeys(variable.name for variable in variables_in(word.text)))
    if flag and flag.style == "many":
        hint = "if it is to hold several, give each a variable of its own in the spec"
        message = f"blanks in {names} made several values of {key}, and the launch passes them as one"
        draft.warn(message, word.at, hint=hint)
    if not word.bare or word.text == (word.when,) or not _may_vanish(word.text):
        return word
    needed = _strictest(draft.needs)
    match word.text:
        case [Variable(name, None | "")] if name in needed and needed[name][0].or_empty:
            return word
        case [Variable(name, default)] if not default:
            filled: Text = (Variable(name, None, True),)
            draft.needs += [] if word.when else [Item(filled, word.at)]
        case [Choice(variable, on, [Variable(name, None | "")])] if on == (variable,):
            filled = (Choice(variable, on, (Variable(name, None, True),)),)
        case [Variable(name) as variable] if key in API_KEYS:
            draft.warn(f"an empty {name} stopped the start, and now takes the default", word.at)
            return Word((variable._replace(or_empty=True),), word.at, word.when)
        case _ if key in API_KEYS:
            message = f"where {spelled} is empty vLLM refuses to start, but the launch would let anyone call"
            raise Rule.CANNOT_IMPORT.error(message, word.at, hint="take the key from one variable")
        case [Variable(name)] if not word.when and name in find_switches(draft):
            return word._replace(unquoted=False, bare=False)
        case _:
            hint = "to refuse such a start, read the variable as ${NAME:?} in the spec"
            draft.warn(
                f"where {spelled} is empty, {key} had no value, and now has an empty one", word.at, hint=hint
            )
            return word._replace(unquoted=False, bare=False)
    # Without its only value, a flag makes vLLM refuse. Any other word was merely missed.
    if not (is_only_value and flag and flag.nargs not in ("?", "*")):
        draft.warn(f"an empty {name} gave no argument, and now stops the start", word.at)
    return word._replace(text=filled)


def _may_vanish(text: Text) -> bool:
    try:
        return not value_at_start(text, {variable.name: "" for variable in variables_in(text)})
    except KeyError:
        return False


def _require(draft: Draft) -> None:
    """Have some setting require each variable that every start needed."""
    needed = _strictest(draft.needs)
    weaker = ("", None)
    _replace(draft, {Variable(name, d): variable for name, (variable, _) in needed.items() for d in weaker})
    holds_vars = abilities_of(draft.target).packs
    written = [item for key, item in draft.items.items() if holds_vars or key[0] != "vars"]
    met = _strictest([*written, *read_arguments([word for word in draft.words if not word.when]).values()])
    for name, (variable, at) in needed.items():
        if name not in met or met[name][0].or_empty < variable.or_empty:
            # The caller has set it, so handing it on changes nothing.
            draft.items.setdefault(("vars" if holds_vars else "env", name), Item((variable,), at))


def _strictest(items: Iterable[Item]) -> dict[str, tuple[Variable, Position]]:
    """By name, the strictest way in which the items require a variable on every start."""
    found = sorted(_required(items), key=lambda pair: pair[0].or_empty)
    return {variable.name: (variable, at) for variable, at in found}


def _required(items: Iterable[Item]) -> Iterator[tuple[Variable, Position]]:
    for data, at in items:
        for text in texts_in(data):
            yield from (
                (piece, at) for piece in text if isinstance(piece, Variable) and piece.default is None
            )


def _replace(draft: Draft, variables: dict[Variable, Variable]) -> None:
    draft.change_texts(
        lambda text: tuple(variables.get(p, p) if isinstance(p, Variable) else p for p in text)
    )
