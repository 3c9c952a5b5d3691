"""Write settings as shell assignments: one variable for each, or many packed into one variable as words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from launchspec.base.late_text import Parts, join_parts, literal_text
from launchspec.base.memo import Memo
from launchspec.base.problems import Position, SpecError
from launchspec.base.rules import Rule
from launchspec.base.value_text import WHITESPACE, to_parts
from launchspec.pipeline.render.quoting import shell
from launchspec.pipeline.resolve.launch.model import Setting, Target, Value
from launchspec.pipeline.resolve.launch.target_options import mapped_flags

_WRAP_AT = 100


class PackOptions:
    """A target's options `pack`, `args`, `map` and `quote`, with their defaults."""

    def __init__(self, target: Target) -> None:
        self.pack: str = target.options.get("pack", "")  # the variable that `env` is packed into, if any
        self.args: str = target.options.get("args", "SERVE_ARGS")
        self.mapped = mapped_flags(target)
        self.quoted = target.options.get("quote") == "shell"


def pair_words(key: str, value: Value) -> list[Parts]:
    """Return the NAME=VALUE word that an environment variable adds to `pack`."""
    return [join_parts((f"{key}=", *value.parts))]


def argument_words(_key: str, value: Value) -> list[Parts]:
    """Return the words that an argument adds to `args`."""
    return list(value.words)


def needs_quotes(key: str, word: Parts, packed: str, at: Position, hint: str) -> SpecError:
    """Build the error for a word that would not stay one word in the variable `packed`."""
    message = f"{key} {'holds whitespace' if word else 'is empty'}, but the words of {packed} are unquoted"
    return Rule.TARGET_CANNOT_HOLD.error(message, at, hint=hint)


def assign(name: str, setting: Setting, export: bool = False) -> str:
    """Build the shell statement that sets a variable to the setting's value, whichever case applies."""
    shell.check_not_reserved(name, setting.at, "rename the key")
    start = f"export {name}=" if export else f"{name}="
    if value := setting.fixed:
        return start + _assigned_text(value)
    return shell.branch(
        setting.cases, lambda case: start + _assigned_text(case.value) if case.value else f"unset {name}"
    )


def _assigned_text(value: Value) -> str:
    text = shell.word(value.parts)
    is_flat_list = isinstance(value.data, list) and not any(isinstance(item, list) for item in value.data)
    if is_flat_list and len(text) > _WRAP_AT:
        return shell.multiline_word([shell.interpolate(to_parts(item)) for item in value.data])
    return text


class Assignments:
    """Renders one assignment for each setting, once for all the launches that share the setting."""

    def __init__(self, export: bool) -> None:
        self._statements = Memo(lambda setting: assign(setting.key, setting, export))

    def render(self, settings: Iterable[Setting]) -> str:
        return "\n".join(self._statements.each(settings))


class Packer:
    """Renders settings as the words of one variable. `quoted` quotes them for a launcher's `eval`."""

    def __init__(self, name: str, words_of: Callable[[str, Value], Sequence[Parts]], quoted: bool) -> None:
        self.name = name
        self._words_of = words_of
        self._quoted = quoted
        self._fixed = Memo(lambda setting: self._words(setting.key, setting.fixed) if setting.fixed else None)
        self._switched = Memo(self._conditional_append)

    def render(self, settings: Iterable[Setting]) -> str:
        statements: list[str] = []
        pending: list[str] = []  # unconditional words that are in no statement yet
        filled = False  # whether the variable is sure to be non-empty
        listed = list(settings)
        for setting, words in zip(listed, self._fixed.each(listed), strict=True):
            if words is None:
                filled = self._flush(statements, pending, filled)
                statements.append(self._switched(setting, filled))
            elif words:
                pending.append(words)
        self._flush(statements, pending, filled)
        return "\n".join(filter(None, statements))

    def _flush(self, statements: list[str], pending: list[str], filled: bool) -> bool:
        """Move the pending words into a statement, and return the new value of `filled`."""
        if not statements:
            statements.append(f"{self.name}=" + (shell.multiline_word(pending) if pending else "''"))
        elif pending:
            statements.append(self._append(" \\\n".join(pending), filled))
        filled = filled or bool(pending)
        pending.clear()
        return filled

    def _append(self, words: str, filled: bool) -> str:
        before = f"${self.name} " if filled else f"${{{self.name}:+${self.name} }}"
        return f'{self.name}="{before}{words}"' if words else ""

    def _conditional_append(self, setting: Setting, filled: bool) -> str:
        return shell.branch(
            setting.cases,
            lambda case: self._append(self._words(setting.key, case.value), filled) if case.value else "",
        )

    def _words(self, key: str, value: Value) -> str:
        """Return a value's words, escaped for double quotes."""
        words = self._words_of(key, value)
        if self._quoted:
            return " ".join(map(_for_eval, words))
        for word in words:
            if not word or any(isinstance(part, str) and WHITESPACE.search(part) for part in word):
                hint = "for a launcher that uses eval, write targets: {env: {quote: shell}}"
                raise needs_quotes(key, word, self.name, value.at, hint)
        return " ".join(map(shell.interpolate, words))


def _for_eval(word: Parts) -> str:
    text = literal_text(word)
    return f"$(_launchspec_quote {shell.word(word)})" if text is None else shell.escape(shell.quote(text))
