"""Write settings as shell assignments: a variable each, or many words packed in one variable."""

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
    """Those options of one target, with their defaults."""

    def __init__(self, target: Target) -> None:
        self.pack: str = target.options.get("pack", "")  # the variable for `env`, or empty
        self.args: str = target.options.get("args", "SERVE_ARGS")
        self.mapped = mapped_flags(target)
        self.quoted = target.options.get("quote") == "shell"


def pair_words(key: str, value: Value) -> list[Parts]:
    """What one variable adds to `pack`."""
    return [join_parts((f"{key}=", *value.parts))]


def argument_words(_key: str, value: Value) -> list[Parts]:
    """What one argument adds to `args`."""
    return list(value.words)


def needs_quotes(key: str, word: Parts, packed: str, at: Position, hint: str) -> SpecError:
    """The error for a word that would not stay one word in the variable `packed`."""
    message = f"{key} {'holds whitespace' if word else 'is empty'}, but the words of {packed} are unquoted"
    return Rule.TARGET_CANNOT_HOLD.error(message, at, hint=hint)


def assign(name: str, setting: Setting, export: bool = False) -> str:
    """The shell statement that gives a variable the setting's value, in each of its cases."""
    if name in shell.RESERVED:
        raise Rule.VARIABLE_CLASH.error(
            f"the shell keeps the name {name} for itself", setting.at, hint="rename the key"
        )

    start = f"export {name}=" if export else f"{name}="
    if value := setting.fixed:
        return start + _text(value)
    return shell.branch(
        setting.cases, lambda case: start + _text(case.value) if case.value else f"unset {name}"
    )


def _text(value: Value) -> str:
    text = shell.word(value.parts)
    if (
        len(text) > _WRAP_AT
        and isinstance(value.data, list)
        and not any(isinstance(item, list) for item in value.data)
    ):
        return shell.continued([shell.interpolate(to_parts(item)) for item in value.data])
    return text


class Assignments:
    """A section's statements, each made once for all the launches that share it."""

    def __init__(self, export: bool) -> None:
        self._statements = Memo(lambda setting: assign(setting.key, setting, export))

    def render(self, settings: Iterable[Setting]) -> str:
        return "\n".join(self._statements.each(settings))


class Packing:
    """Settings as the words of one variable. With `quoted`, they are quoted for a launcher's `eval`."""

    def __init__(self, name: str, words_of: Callable[[str, Value], Sequence[Parts]], quoted: bool) -> None:
        self.name = name
        self._words_of = words_of
        self._quoted = quoted
        self._fixed = Memo(self._fixed_words)
        self._switched = Memo(self._when_on)

    def render(self, settings: Iterable[Setting]) -> str:
        statements: list[str] = []
        run: list[str] = []  # fixed words that wait for a statement
        filled = False
        listed = list(settings)
        for setting, words in zip(listed, self._fixed.each(listed), strict=True):
            if words is None:
                filled = self._flush(statements, run, filled)
                statements.append(self._switched(setting, filled))
            elif words:
                run.append(words)
        self._flush(statements, run, filled)
        return "\n".join(filter(None, statements))

    def _flush(self, statements: list[str], run: list[str], filled: bool) -> bool:
        if not statements:
            statements.append(f"{self.name}={shell.continued(run) if run else ''}" + ("" if run else "''"))
        elif run:
            statements.append(self._append(" \\\n".join(run), filled))
        filled = filled or bool(run)
        run.clear()
        return filled

    def _append(self, words: str, filled: bool) -> str:
        before = f"${self.name} " if filled else f"${{{self.name}:+${self.name} }}"
        return f'{self.name}="{before}{words}"' if words else ""

    def _fixed_words(self, setting: Setting) -> str | None:
        return self._words(setting.key, setting.fixed) if setting.fixed else None

    def _when_on(self, setting: Setting, filled: bool) -> str:
        return shell.branch(
            setting.cases,
            lambda case: self._append(self._words(setting.key, case.value), filled) if case.value else "",
        )

    def _words(self, key: str, value: Value) -> str:
        """A value's words, escaped for double quotes."""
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
