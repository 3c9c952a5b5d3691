"""Secrets and placeholders become variables that are required at start."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from launchspec.base.late_text import Variable
from launchspec.base.problems import Position, Problem, SourceFile
from launchspec.base.rules import Rule
from launchspec.base.secrets import (
    HIDDEN,
    PLACEHOLDER,
    SecretSpan,
    looks_secret,
    secrets_in_data,
    secrets_in_text,
    without_secrets,
)
from launchspec.base.yaml_tree import spell
from launchspec.importer.draft import Draft
from launchspec.pipeline.render.targets.registry import abilities_of
from launchspec.shell.scope import Choice, Text, join_text, known_text
from launchspec.shell.words import map_texts

_ASSIGNED = re.compile(
    r"""(?<![^\s;])(?P<name>[A-Za-z_]\w*)=(?P<value>'[^'\n]*'|"[^"$`\n]*"|<[^<>\n]*>|[\w.+/=-]+)(?![^\s;])"""
)
_UNFILLED = re.compile(r"(?i)^\[[a-z]+(_[a-z]+)+\]|^/path/to/|^(changeme|replace_?me|todo)$")
# vLLM takes an empty key for none, and then lets anyone call.
API_KEYS = ("api-key", "api_key", "API_KEY", "VLLM_API_KEY")


class SecretFilter:
    """Takes the secrets out of drafts, and keeps them out of comments and messages."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def apply(self, draft: Draft) -> None:
        names: dict[str, str] = {}
        for key, item in draft.items.items():
            data = item.data
            if key[1] in ("entrypoint", "command") and isinstance(data, list):
                words = [(word if isinstance(word, tuple) else (spell(word),), item.at) for word in data]
                data = list(self._arguments(words, draft, names))
            else:
                data = map_texts(data, partial(self._text, key=key[1], at=item.at, draft=draft, names=names))
            # A Docker env file can only pass a variable on whole, and under its own name.
            if abilities_of(draft.target).variables == "own-name" and data != item.data:
                data = (Variable(key[1]),)
            draft.items[key] = item._replace(data=data)
        texts = self._arguments([(word.text, word.at) for word in draft.words], draft, names)
        draft.words = [word._replace(text=text) for word, text in zip(draft.words, texts, strict=True)]
        for option in draft.options.keys() & {"setup", "after"}:
            draft.options[option] = self._shell(draft.options[option], draft)
        plain = [data for name, data in draft.options.items() if name not in ("setup", "after", "top-level")]
        for secret in secrets_in_data(plain):
            self._secrets.add(secret)
            message = "this holds a secret, and the spec would keep it as it is"
            hint = "read it from a variable, or in a pod from a Secret"
            raise Rule.CANNOT_IMPORT.error(message, _place_of(secret, draft), hint=hint)

    def _shell(self, text: str, draft: Draft) -> str:
        """Shell that is kept as text, with each secret that it assigns read from the caller instead."""

        def required(line: re.Match[str]) -> str:
            name, value = line["name"], line["value"].strip("\"'")
            if not (looks_secret(name, value) or PLACEHOLDER.fullmatch(value)):
                return line[0]
            self._secrets.update([value] if len(value) > 5 and value[0] != "<" else [])
            message = f"{name} holds a secret or a placeholder, so the launch needs {name} set when it starts"
            draft.warn(message, _place_of(line[0], draft), rule=Rule.IMPORTED_SECRET)
            return f'{name}="${{{name}:?}}"'

        text = _ASSIGNED.sub(required, text)
        lines = []
        for line in text.split("\n"):
            is_comment = line.lstrip().startswith("#")
            if not is_comment and (self.hide(line) != line or PLACEHOLDER.search(line)):
                message = "this line holds a secret or a placeholder, and the spec would keep it as it is"
                raise Rule.CANNOT_IMPORT.error(
                    message, _place_of(line, draft), hint="read it from a variable"
                )
            lines.append(self.hide(line))
        return "\n".join(lines)

    def _arguments(
        self, words: Sequence[tuple[Text, Position]], draft: Draft, names: dict[str, str]
    ) -> Iterator[Text]:
        """The words with their secrets as variables. A word is known by the flag before it."""
        flag = "model"
        for text, at in words:
            first = text[0] if text and isinstance(text[0], str) else ""
            head = re.match(r"--?([A-Za-z][\w.-]*)(=|$)", first)
            flag, lead = (head[1], head[0]) if head else (flag, "")
            value = join_text((first[len(lead) :], *text[1:])) if head else text
            yield join_text((lead, *self._text(value, flag, at, draft, names)))

    def hide(self, text: str) -> str:
        """The text without its secrets, for comments and messages."""
        text = without_secrets(text)
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text

    def hide_in(self, problems: Iterable[Problem]) -> list[Problem]:
        return [
            problem._replace(
                message=self.hide(problem.message), positions=tuple(map(self._hide_at, problem.positions))
            )
            for problem in problems
        ]

    def _hide_at(self, at: Position) -> Position:
        line = at.file.lines[min(at.line, len(at.file.lines)) - 1]
        hidden = self.hide(line)
        if hidden == line:
            return at
        return at._replace(file=SourceFile(at.file.name, "\n" * (at.line - 1) + hidden))

    def _text(self, text: Text, key: str, at: Position, draft: Draft, names: dict[str, str]) -> Text:
        """The text with variables for its secrets and placeholders.

        `names` holds what each new variable stands for, so that two values never share one.
        """

        def required(wanted: str, value: str, is_secret: bool) -> Variable:
            wanted = re.sub(r"\W+", "_", wanted, flags=re.ASCII).upper()
            name = base = wanted.strip("_").lstrip("0123456789") or "VALUE"
            number = 1
            while names.setdefault(name, value) != value or _is_taken(name, value, draft):
                name = f"{base}_{(number := number + 1)}"
            if is_secret and len(value) > 5:
                self._secrets.add(value)
            what = "a secret" if is_secret else f"the placeholder {value}"
            name = key if abilities_of(draft.target).variables == "own-name" else name
            draft.warn(
                f"{key} holds {what}, so the launch needs {name} set when it starts",
                at,
                rule=Rule.IMPORTED_SECRET,
            )
            return Variable(name, None, key in API_KEYS)

        whole = known_text(text)
        if whole and looks_secret(key, whole):
            return (required(key, whole, is_secret=True),)
        if whole and _UNFILLED.search(whole):
            hint = "fill it in, or read it at start with $expand"
            draft.warn(f"{key} looks unfinished; the spec has it as written", at, hint=hint)
        pieces: list[str | Variable | Choice] = []
        for piece in text:
            if isinstance(piece, Choice):
                on, off = (side and self._text(side, key, at, draft, names) for side in piece[1:])
                pieces.append(Choice(piece.variable, on, off))
            elif isinstance(piece, Variable):
                default = piece.default_text or ""
                secret = (
                    looks_secret(key, default)
                    or looks_secret(piece.name, default)
                    or any(secrets_in_text(default))
                )
                if secret or PLACEHOLDER.search(default):
                    self._secrets.update([default] if secret and len(default) > 5 else [])
                    draft.warn(
                        f"the default of {piece.name} is left out, so it is required at start",
                        at,
                        rule=Rule.IMPORTED_SECRET,
                    )
                    piece = Variable(piece.name, None, piece.or_empty or key in API_KEYS)
                pieces.append(piece)
            else:
                position = 0
                for start, end, name, is_secret in _found_in(piece, key):
                    if start >= position:
                        pieces += piece[position:start], required(name, piece[start:end], is_secret)
                        position = end
                pieces.append(piece[position:])
        return join_text(pieces)


def _place_of(text: str, draft: Draft) -> Position:
    return draft.at.file.at_offset(max(0, draft.at.file.text.find(text.strip())))


def _is_taken(name: str, value: str, draft: Draft) -> bool:
    """Whether the input sets this variable itself, to something else."""
    items = [item for section in ("vars", "env") if (item := draft.items.get((section, name)))]
    return any(
        item.data not in ((value,), (Variable(name),), (Variable(name, None, True),)) for item in items
    )


def _found_in(text: str, key: str) -> list[SecretSpan]:
    """The secrets and placeholders in the value of a key, in order."""
    found = [secret._replace(name=secret.name or f"{key}_SECRET") for secret in secrets_in_text(text)]
    for match in PLACEHOLDER.finditer(text):
        name = re.sub(r"(?i)^<((your|my|insert|enter)[ _-])*|([ _-]here)?>$", "", match[0])
        vague = not match[0].isupper() or name in ("PATH", "USER", "HOSTNAME")
        if vague:
            name = key if match[0] == text else f"{key}_{name}"
        # With a closing tag, it is markup.
        if f"</{match[0][1:]}" not in text:
            found.append(SecretSpan(*match.span(), name, is_secret=False))
    return sorted(found)
