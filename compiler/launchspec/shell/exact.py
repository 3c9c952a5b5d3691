"""What sourcing a file in bash would leave in its variables, worked out without running it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from launchspec.base.late_text import Variable
from launchspec.base.problems import SourceFile, SpecError
from launchspec.shell.lexer import ASSIGNMENT, NAME, Token
from launchspec.shell.parser import Command, parse_script
from launchspec.shell.scope import (
    Binding,
    Choice,
    Opaque,
    Plain,
    Reference,
    Scope,
    Segment,
    Text,
    join_text,
    known_text,
)
from launchspec.shell.syntax import (
    DECLARES,
    MAY_SET_ANYTHING,
    as_conditional,
    assignments_of,
    expands_braces,
    name_of,
    side_effects_of,
    split_assignments,
    with_home,
)

MOVE_THE_LINE = "move this line to the script that starts the launch"

_OPTION = re.compile(r"[-+][aeuxvE]*(o (pipefail|errexit|nounset|xtrace|allexport))?")
_USUAL = (*MAY_SET_ANYTHING, "echo", "printf", "cd", "test", "[", "[[", "mkdir", "ulimit", "exec")


def read_bash(file: SourceFile) -> Scope:
    shell = Shell(Scope(file))
    for command in parse_script(shell.scope):
        shell.run(command)
    return shell.scope


class Shell:
    """A model of bash, which applies commands to a scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._export_all = False
        self._exported: set[str] = set()
        self._functions: set[str] = set()
        # Variables that no later line can be trusted to set, such as read-only ones.
        self._unassignable: dict[str, SpecError] = {}
        # Why later lines may not run at all.
        self._may_have_exited: SpecError | None = None

    def run(self, command: Command) -> None:
        understood = not command.redirected and (
            self._simple(command) if command.kind == "simple" else self._conditional(command)
        )
        if not understood:
            self._give_up(command)

    def export(self, names: Iterable[str]) -> None:
        """Take these variables for exported, whatever is assigned to them."""
        self._exported.update(names)

    def value_of(self, word: Token, declared: bool = False) -> Text | SpecError:
        """What a NAME=value word assigns."""
        head = ASSIGNMENT.match(word.raw)
        first = word.segments[0]
        if not head or head[2] or not isinstance(first, Plain):
            return self.scope.unknown("this is an array", word.offset)
        if declared and expands_braces(word):
            hint = "put the value in single quotes"
            return self.scope.error("bash expands these braces", word.offset, len(word.raw), hint)
        rest = [first._replace(text=first.text[head.end() :]), *word.segments[1:]]
        value = self._expand(list(with_home(rest, word.offset, True)), word.offset)
        if not head[3] or isinstance(value, SpecError):
            return value
        with self.scope.assuming_set(head[1]):
            earlier = self.scope.attempt([Reference(head[1], word.offset)])
        return earlier if isinstance(earlier, SpecError) else join_text((*earlier, *value))

    def _expand(self, segments: Sequence[Segment], offset: int) -> Text | SpecError:
        self._forget_side_effects(segments)
        value = self.scope.attempt(segments)
        if isinstance(value, SpecError):
            self._forget_side_effects(segments, value)
        else:
            self.scope.note_need(value, offset)
        return value

    def _assign(self, word: Token, value: Text | SpecError) -> None:
        name = name_of(word)
        exported = self._export_all or name in self._exported
        self.scope.assign(
            name, self._may_have_exited or self._unassignable.get(name) or value, word.offset, exported
        )

    def _simple(self, command: Command) -> bool:
        assignments, words = split_assignments(command.words)
        if not words:
            for word in assignments:
                self._assign(word, self.value_of(word))
            return True
        name, arguments = words[0].raw, [word.raw for word in words[1:]]
        if assignments or self._may_have_exited or name in self._functions:
            return False
        if name in DECLARES[:4]:
            return self._declare(name, words[1:])
        if name == "set":
            return self.set_options(" ".join(arguments))
        if name == "unset" and all(
            re.fullmatch(NAME, word) and word not in self._unassignable for word in arguments
        ):
            if not all(word in self.scope.entries for word in arguments):
                self.scope.effects.append(self._effect("this unsets a variable of the caller's", command))
            for argument in arguments:
                self.scope.entries.pop(argument, None)
                self._exported.discard(argument)
                self.scope.removed.add(argument)
            return True
        if name == ":":
            return all(self._default_or_require(word) for word in words[1:])
        return False

    def _default_or_require(self, word: Token) -> bool:
        """Apply the idiom `: "${X:=default}"` or `: "${X:?message}"`, and say whether the word is one."""
        segments = [segment for segment in word.segments if not isinstance(segment, Plain)]
        if len(segments) != 1 or not isinstance(reference := segments[0], Reference):
            return not segments
        if not reference.operator.endswith(("=", "?")):
            return False
        value = self._expand(list(with_home(segments, word.offset, False)), word.offset)
        if reference.operator.endswith("=") or reference.name not in self.scope.entries:
            self._assign(Token(reference.name, reference.offset + 2), value)
        elif isinstance(value, SpecError) or value != self.scope.entries[reference.name].value:
            self.scope.assign(reference.name, value, reference.offset + 2)
        return True

    def set_options(self, options: str) -> bool:
        """Apply what follows `set`, and say whether all of it is modelled."""
        if not all(map(_OPTION.fullmatch, re.split(" (?=[-+])", options))):
            return False
        for sign in re.findall(r"([-+])(?:\w*a|\w*o allexport)", options):
            self._export_all = sign == "-"
        for sign in re.findall(r"([-+])(?:\w*u|\w*o nounset)", options):
            self.scope.unset_stops = sign == "-"
        return True

    def _declare(self, keyword: str, words: Sequence[Token]) -> bool:
        options = "".join(word.raw[1:] for word in words if word.raw.startswith("-"))
        words = [word for word in words if not word.raw.startswith("-")]
        if set(options) - set("xrg") or (options and keyword in DECLARES[:2]):
            return False
        if not all(ASSIGNMENT.match(word.raw) or re.fullmatch(NAME, word.raw) for word in words):
            return False
        # Bash expands every word before it assigns any.
        values = [self.value_of(word, declared=True) if "=" in word.raw else None for word in words]
        for word, value in zip(words, values, strict=True):
            name = name_of(word)
            if keyword == "export" or "x" in options:
                self._exported.add(name)
                if name in self.scope.entries:
                    self.scope.entries[name] = self.scope.entries[name]._replace(exported=True)
            if value is not None:
                appends_twice = "+=" in word.raw and len(words) > 1
                self._assign(
                    word, self.scope.unknown("this appends", word.offset) if appends_twice else value
                )
            if keyword == "readonly" or "r" in options:
                self._unassignable[name] = self.scope.error(
                    f"{name} is read-only, yet is set again", word.offset
                )
        return True

    def _conditional(self, command: Command) -> bool:
        conditional = as_conditional(command)
        if conditional is None:
            return False
        word, on, off = conditional
        subject = self._expand(word.segments, word.offset)
        if isinstance(subject, SpecError):
            return False
        if not subject or any(isinstance(piece, str) for piece in subject):
            for inner in on if subject else off:
                self.run(inner)
            return True
        names = dict.fromkeys(name_of(word) for inner in (*on, *off) for word in assignments_of(inner))
        if len(subject) > 1 or not isinstance(subject[0], Variable) or self.scope.removed & names.keys():
            return False
        with self.scope.assuming_set("" if subject[0].default else subject[0].name):
            when_on, needs_on = self._would_assign(on, names)
        when_off, needs_off = self._would_assign(off, names)
        self.scope.note_need((Choice(subject[0], needs_on, needs_off),), word.offset)
        for name in names:
            entry = when_on.get(name) or when_off[name]
            earlier = (
                self.scope.entries[name].value if name in self.scope.entries else self.scope.unknown_reason
            )
            values = [side[name].value if name in side else earlier for side in (when_on, when_off)]
            value = _choose(name, subject[0], *values)
            self.scope.entries[name] = entry._replace(value=self.scope.bounded(value, entry.at))
        return True

    def _would_assign(
        self, commands: Sequence[Command], names: Collection[str]
    ) -> tuple[dict[str, Binding], Text]:
        """What the commands would assign to these variables, which are then put back, and would need."""
        entries, needs, known = self.scope.entries, self.scope.needs, len(self.scope.needs)
        before = {name: entries[name] for name in names if name in entries}
        for command in commands:
            self.run(command)
        assigned = {name: entries.pop(name) for name in names if entries.get(name) is not before.get(name)}
        entries.update(before)
        needed = tuple(piece for text, _ in needs[known:] for piece in text)
        del needs[known:]
        return assigned, needed

    def _effect(self, reason: str, command: Command) -> SpecError:
        return self.scope.error(reason, command.start.offset, len(command.start.raw), MOVE_THE_LINE)

    def _give_up(self, command: Command) -> None:
        """Note a command that is not modelled, and doubt whatever it might change."""
        what = "a command" if command.kind in ("simple", "detached") else "shell logic"
        error = self._effect(f"this is {what}, and launch files are never run", command)
        first = command.blocks[0][0] if command.kind in ("detached", "&&", "||") else command
        assignments, words = split_assignments(first.words if first.kind == "simple" else ())
        if assignments:
            reason = (
                f'bash would run "{words[0].raw[:40]}" as a command' if words else "bash splits this line"
            )
            at = (words or assignments)[0]
            error = self.scope.error(
                reason, at.offset, len(at.raw), "quote the value, or set another dialect"
            )
            for word in assignments if not words or words[0].raw not in _USUAL else ():
                if name_of(word) not in self.scope.entries:
                    self._assign(word, error)
        if first.kind == "simple" and (assignments or not words or words[0].raw not in _USUAL):
            self.scope.unusual_lines.append(self.scope.at(command.start.offset))
        self.scope.effects.append(error)
        for inner in command.walk():
            self._doubt(inner, error)

    def _doubt(self, command: Command, error: SpecError) -> None:
        for word in command.words:
            self._forget_side_effects(word.segments, error)
        reach = side_effects_of(command, self._functions)
        if command.kind == "function":
            self._functions.add(command.start.raw)
        if reach.may_leave:
            self._may_have_exited = self._may_have_exited or error
        if reach.lasting:
            self._unassignable.update(dict.fromkeys(reach.names, error))
        if reach.anything:
            self.scope.mark_all_unknown(error, command.start.offset)
        for name in reach.names:
            self._assign(Token(name, command.start.offset), error)

    def _forget_side_effects(self, segments: Sequence[Segment], error: SpecError | None = None) -> None:
        """Doubt what expanding these might assign. With `error`, they will not be expanded here."""
        for segment in segments:
            if isinstance(segment, Opaque):
                for name in segment.assigns:
                    self.scope.assign(
                        name, self.scope.unknown(segment.reason, segment.offset), segment.offset
                    )
            elif isinstance(segment, Reference):
                self._forget_side_effects(segment.word, error)
                if error and segment.operator.endswith("="):
                    self.scope.assign(segment.name, error, segment.offset)


def _choose(
    name: str, variable: Variable, on: Text | SpecError | None, off: Text | SpecError | None
) -> Text | SpecError:
    if isinstance(on, SpecError):
        return on
    if isinstance(off, SpecError):
        return off
    keeps_it = on == (variable,) or (on is None and variable.name == name)
    if keeps_it and variable.default == "" and (default := known_text(off or ())):
        return (Variable(variable.name, default, True),)
    return (Choice(variable, on, off),)
