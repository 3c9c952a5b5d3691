"""What sourcing a file in bash would leave in its variables, worked out without running it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from launchspec.diagnostics import SourceFile, SpecError
from launchspec.load.envfile_grammar import Command, parse_script
from launchspec.load.envfile_scope import Choice, Opaque, Plain, Reference, Scope, Segment, Text, known_text
from launchspec.load.envfile_words import ASSIGNMENT, NAME, Token, assigned_in
from launchspec.load.parts import Variable

_DECLARES = ("export", "readonly", "declare", "typeset", "local")
_SETS_ITS_ARGUMENTS = (*_DECLARES, "unset", "read", "mapfile", "readarray", "getopts", "let")
_MAY_SET_ANYTHING = (".", "source", "eval", "trap", "alias", "builtin", "command", "enable", "set", "shopt")
_COMMON = (*_MAY_SET_ANYTHING, "echo", "printf", "cd", "test", "[", "[[", "mkdir", "ulimit", "exec")
_BRACES = re.compile(r"\{[^{}]*(,|\.\.).*\}", re.DOTALL)


def read_bash(file: SourceFile) -> Scope:
    shell = Shell(Scope(file))
    for command in parse_script(shell.scope):
        shell.run(command)
    return shell.scope


def unquoted_text(word: Token) -> str:
    """The word with everything quoted or computed blanked out, so that what is left is syntax."""
    return "".join(s.text if isinstance(s, Plain) and not s.quoted else "\0" for s in word.segments)


def expands_braces(word: Token) -> bool:
    bare = unquoted_text(word)
    return "," in bare.partition("{")[2].rpartition("}")[0] or bool(_BRACES.search(bare[:200]))


def split_assignments(words: Sequence[Token]) -> tuple[Sequence[Token], Sequence[Token]]:
    """The leading NAME=value words, and the command after them."""
    count = next((index for index, word in enumerate(words) if not ASSIGNMENT.match(word.raw)), len(words))
    return words[:count], words[count:]


def with_home(segments: Sequence[Segment], offset: int, after_colons: bool) -> Iterator[Segment]:
    """Bash expands a bare ~ at the start and, in an assignment, after each colon."""
    at_start = True
    for index, segment in enumerate(segments):
        if isinstance(segment, Plain) and not segment.quoted:
            fields = re.split("(:)", segment.text) if after_colons else [segment.text]
            for number, field in enumerate(fields, 1):
                if at_start and field.startswith("~"):
                    ends = field == "~" and (number < len(fields) or index + 1 == len(segments))
                    if ends or field.startswith("~/"):
                        yield from (Reference("HOME", offset), Plain(field[1:], False))
                    else:
                        yield Opaque("what this ~ stands for depends on the machine", offset)
                else:
                    yield Plain(field, False)
                at_start = (field == ":" and after_colons) or (at_start and not field)
            continue
        if isinstance(segment, Reference) and not segment.quoted:
            segment = segment._replace(word=tuple(with_home(segment.word, offset, after_colons)))
        at_start = False
        yield segment


def is_refusal(command: Command) -> bool:
    """Whether this is `return 1` or the like."""
    return bool(re.fullmatch(r"(return|exit) [1-9]\d?", " ".join(word.raw for word in command.words)))


class Shell:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._export_all = False
        self._exported: set[str] = set()
        self._functions: set[str] = set()
        # Variables that no later line can be trusted to set, such as read-only ones.
        self._stuck: dict[str, SpecError] = {}
        # Why later lines may not run at all.
        self._left: SpecError | None = None

    def run(self, command: Command) -> None:
        understood = not command.redirected and (
            self._simple(command) if command.kind == "simple" else self._conditional(command)
        )
        if not understood:
            self._give_up(command)

    def value_of(self, word: Token, declared: bool = False) -> Text | SpecError:
        """What a NAME=value word assigns."""
        head = ASSIGNMENT.match(word.raw)
        first = word.segments[0]
        if not head or head[2] or not isinstance(first, Plain):
            return self.scope.unknown("this is an array", word.offset)
        if declared and expands_braces(word):
            hint = "put the value in single quotes"
            return self.scope.error("bash expands these braces", word.offset, len(word.raw), hint)
        self._forget_side_effects(word.segments)
        rest = [first._replace(text=first.text[head.end() :]), *word.segments[1:]]
        earlier = [Reference(head[1], word.offset)] if head[3] else []
        return self.scope.attempt([*earlier, *with_home(rest, word.offset, True)])

    def _assign(self, word: Token, value: Text | SpecError) -> None:
        name = _name_of(word)
        exported = self._export_all or name in self._exported
        self.scope.assign(name, self._left or self._stuck.get(name) or value, word.offset, exported)

    def _simple(self, command: Command) -> bool:
        assignments, words = split_assignments(command.words)
        if not words:
            for word in assignments:
                self._assign(word, self.value_of(word))
            return True
        name, arguments = words[0].raw, [word.raw for word in words[1:]]
        if assignments or self._left or name in self._functions:
            return False
        if name in _DECLARES[:4]:
            return self._declare(name, words[1:])
        if name == "set":
            return self._set_options(" ".join(arguments))
        if name == "unset" and all(
            re.fullmatch(NAME, word) and word not in self._stuck for word in arguments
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
        """The idioms `: "${X:=default}"` and `: "${X:?message}"`."""
        segments = [segment for segment in word.segments if not isinstance(segment, Plain)]
        if len(segments) != 1 or not isinstance(reference := segments[0], Reference):
            return not segments
        if not reference.operator.endswith(("=", "?")):
            return False
        self._forget_side_effects(reference.word)
        value = self.scope.attempt(with_home(segments, word.offset, False))
        if reference.operator.endswith("=") or reference.name not in self.scope.entries:
            self._assign(Token(reference.name, reference.offset + 2), value)
        elif isinstance(value, SpecError) or value != self.scope.entries[reference.name].value:
            self.scope.assign(reference.name, value, reference.offset + 2)
        return True

    def _set_options(self, options: str) -> bool:
        if not re.fullmatch(
            r"( ?[-+][aeuxvE]*(o (pipefail|errexit|nounset|xtrace|allexport))?)+", options[:200]
        ):
            return False
        for sign in re.findall(r"([-+])(?:\w*a|\w*o allexport)", options):
            self._export_all = sign == "-"
        return True

    def _declare(self, keyword: str, words: Sequence[Token]) -> bool:
        options = "".join(word.raw[1:] for word in words if word.raw.startswith("-"))
        words = [word for word in words if not word.raw.startswith("-")]
        if set(options) - set("xrg") or (options and keyword in _DECLARES[:2]):
            return False
        if not all(ASSIGNMENT.match(word.raw) or re.fullmatch(NAME, word.raw) for word in words):
            return False
        # Bash expands every word before it assigns any.
        values = [self.value_of(word, declared=True) if "=" in word.raw else None for word in words]
        for word, value in zip(words, values, strict=True):
            name = _name_of(word)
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
                self._stuck[name] = self.scope.error(f"{name} is read-only, yet is set again", word.offset)
        return True

    def _conditional(self, command: Command) -> bool:
        """`if [ -n "$X" ]; then A=1; else A=2; fi` and `[ -n "$X" ] && A=1`, also with -z."""
        if command.kind not in ("if", "&&") or len(command.blocks) > 2 + (command.kind == "if"):
            return False
        test, *branches = command.blocks
        words = test[0].words
        form = [word.raw for word in (*words[:2], *words[3:])]
        inside = [inner for branch in branches for inner in branch]
        if len(test) > 1 or form not in (
            [a, o, b] for a, b in (("[", "]"), ("[[", "]]")) for o in ("-n", "-z")
        ):
            return False
        if any(
            c.kind != "simple" or c.redirected or split_assignments(c.words)[1][:1] for c in _bare(inside)
        ):
            return False
        if form[0] == "[" and any(isinstance(s, Reference) and not s.quoted for s in words[2].segments):
            return False
        subject = self.scope.attempt(words[2].segments)
        on, off = [*branches, ()][:2][:: 1 if form[1] == "-n" else -1]
        if isinstance(subject, SpecError) or any(
            re.search(r"\$\{\w+:?=", w.raw) for c in inside for w in c.words
        ):
            return False
        if not subject or any(isinstance(piece, str) for piece in subject):
            for inner in on if subject else off:
                self.run(inner)
            return True
        if len(subject) > 1 or not isinstance(subject[0], Variable):
            return False
        self._branch(subject[0], on, off)
        return True

    def _branch(self, variable: Variable, on: Sequence[Command], off: Sequence[Command]) -> None:
        scope, outcomes = self.scope, []
        names = dict.fromkeys(_name_of(word) for command in _bare([*on, *off]) for word in command.words)
        before = {name: scope.entries.get(name) for name in names}
        removed = scope.removed & names.keys()
        for branch in on, off:
            for command in branch:
                self.run(command)
            outcomes.append({name: scope.entries.pop(name, None) for name in names})
            scope.entries.update({name: entry for name, entry in before.items() if entry})
            scope.removed |= removed
        for name in names:
            when_on, when_off = outcomes[0][name], outcomes[1][name]
            entry = (when_off if when_on is before[name] else when_on) or when_on
            if entry is None:
                continue
            outside = scope.doubt or (() if name in removed else (Variable(name, ""),))
            on_value = when_on.value if when_on else outside
            off_value = when_off.value if when_off else scope.doubt
            if isinstance(on_value, SpecError) or isinstance(off_value, SpecError):
                value: Text | SpecError = on_value if isinstance(on_value, SpecError) else off_value or ()
            else:
                value = (Choice(variable, on_value, off_value),)
                if on_value == (variable,) and variable.default == "" and (d := known_text(off_value or ())):
                    value = (Variable(variable.name, d, True),)
            scope.entries[name] = entry._replace(value=value)
            scope.removed.discard(name)

    def _effect(self, reason: str, command: Command) -> SpecError:
        hint = "keep commands in the launcher; in `from:`, name the variables you need with take"
        return self.scope.error(reason, command.start.offset, len(command.start.raw), hint)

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
            for word in assignments if not words or words[0].raw not in _COMMON else ():
                if _name_of(word) not in self.scope.entries:
                    self._assign(word, error)
        if first.kind == "simple" and (assignments or not words or words[0].raw not in _COMMON):
            self.scope.oddities.append(self.scope.at(command.start.offset))
        self.scope.effects.append(error)
        for inner in command.walk():
            self._doubt(inner, error)

    def _doubt(self, command: Command, error: SpecError) -> None:
        for word in command.words:
            self._forget_side_effects(word.segments, error)
        assignments, words = split_assignments(command.words)
        name = (
            known_text(tuple(s.text if isinstance(s, Plain) else Variable("") for s in words[0].segments))
            if words
            else ""
        )
        text = " ".join(word.raw for word in words[1:])
        changed: Sequence[str] = ()
        if command.kind == "function":
            self._functions.add(command.start.raw)
        elif command.kind in ("for", "arithmetic"):
            text = " ".join(word.raw for word in command.words)
            changed = (*assigned_in(text), *re.findall(NAME, text)[: command.kind == "for"])
        elif command.kind != "simple":
            return
        elif not words:
            changed = [_name_of(word) for word in assignments]
        elif name in ("return", "exit", "exec") and not is_refusal(command):
            self._left = self._left or error
        elif name in _SETS_ITS_ARGUMENTS or (name == "printf" and "-v" in text):
            targets = [word.raw.strip("\"'").partition("=")[0] for word in words[1:]]
            changed = re.findall(
                NAME, text if name == "let" else " ".join(t for t in targets if t[:1] != "-")
            )
            if any("$" in target or "`" in target for target in targets[: 2 if name == "printf" else None]):
                name = None
            elif name != "export" and name in _DECLARES:
                self._stuck.update(dict.fromkeys(changed, error))
        elif name in ("cd", "pushd", "popd"):
            changed = ("PWD", "OLDPWD")
        unbounded = name is None or name in _MAY_SET_ANYTHING or name in self._functions
        if unbounded and command.kind == "simple" and not (name == "command" and text.startswith("-v")):
            self.scope.doubt, changed = error, list(self.scope.entries)
        for variable in changed:
            self._assign(Token(variable, command.start.offset), error)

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


def _bare(commands: Sequence[Command]) -> Iterator[Command]:
    """The commands, without an `export` in front."""
    for command in commands:
        exports = command.start.raw == "export"
        yield command._replace(words=command.words[1:]) if exports else command


def _name_of(word: Token) -> str:
    head = ASSIGNMENT.match(word.raw)
    return head[1] if head else word.raw
