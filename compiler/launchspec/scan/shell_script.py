"""Follow a shell script to its starts. Every branch is taken, and a value that differs becomes a gap."""

from __future__ import annotations

import re
from collections.abc import Sequence

from launchspec.base.late_text import Variable
from launchspec.base.problems import Position, SourceFile, SpecError
from launchspec.base.secrets import PLACEHOLDER
from launchspec.scan.command import LOGS, MENTIONS_START, follow_branches
from launchspec.scan.dropped_flags import mark_incomplete
from launchspec.scan.lost_arguments import report_cut_command
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.relevance import may_start_vllm
from launchspec.scan.script_uses import SETS_NO_ARGUMENT, ScriptUses
from launchspec.scan.sourced_files import with_sourced_files
from launchspec.scan.templates import has_statements, with_continued_lines, without_actions
from launchspec.shell import approximate, syntax
from launchspec.shell.approximate import BREAK, MAX_VALUE, QUOTED, Expander
from launchspec.shell.lexer import ASSIGNMENT, NAME, Lexer, Token
from launchspec.shell.parser import Command, parse_script
from launchspec.shell.scope import Opaque, Scope
from launchspec.shell.syntax import DECLARES
from launchspec.shell.traced import Assignment, Traced

_LOGICAL_LINE = re.compile(r"(?:[^\n\\']|\\.|'[^']{0,4000}'|')++", re.DOTALL)
_MAY_START = re.compile(r"vllm|\bserve\b|docker|podman|nerdctl|huggingfaceserver", re.IGNORECASE)
# For speed, the words of these common commands are not expanded.
_STARTS_NOTHING = frozenset(("echo", "printf", "[", "[["))
_MAX_CALLS = 12
_PASSES_TEXT_ON = re.compile(r"[ \t]*(?:>(?!&|\s*/dev/)|\|(?!\|))")
_FLAG = re.compile(rf"[{BREAK}{QUOTED}]*--?[A-Za-z]")
_DOCUMENT = r"""<<-? *(?P<quote>["'\\]?)(?P<end>\w+).*\n(?P<body>(?s:.{0,20000}?))\n\t*(?P=end)$"""
_READS_DOCUMENT = re.compile(rf"""read (?:-r +)?-r?d *(?:''|"") +(?:-r +)?(?P<name>\w+) *{_DOCUMENT}""", re.M)
_CATS_DOCUMENT = re.compile(rf'"?\$\( *cat *{_DOCUMENT}', re.MULTILINE)
_IN_DOCUMENT = re.compile(r"\$(?:(\w+)|\{(\w+)\}|\{[^}]*\}|\([^)]*\))")
# A \ that continues a command with nothing but a comment or a blank line.
_EMPTY_CONTINUATION = re.compile(r"[ \t]*\\\n[ \t]*(?:#.*)?\n")


def follow_script(
    search: Search, source: Traced, outer: FoundStart, arguments: Sequence[Traced] | None = None
) -> None:
    """Find the starts of a script that gets `outer`'s variables, and these arguments if they are known."""
    source = with_sourced_files(search, source) if outer.script is None and not outer.pod else source
    search.spend(len(source.text))
    found = len(search.starts)
    outer = outer.after(source.text)._replace(script=outer.script or source)
    is_template = "{{" in search.file.text or "{%" in search.file.text
    if is_template and has_statements(source.text):
        source, outer = without_actions(source), outer._replace(guessed=True, partial=True)
    source = with_continued_lines(source) if is_template else source
    shell = _Interpreter(search, source, outer)
    if arguments is not None:
        shell.set_arguments(arguments)
    try:
        commands = parse_script(shell.scope, PLACEHOLDER)
    except SpecError as error:
        if is_template and (template := without_actions(source)).text != source.text:
            follow_script(search, template, outer._replace(guessed=True, partial=True), arguments)
            return
        if ("vllm" in source.text.lower() or may_start_vllm(source.text)) and not outer.conditional:
            search.give_up_on(error, source, warning=True if outer.kind == "example" else None)
        # A line that parses by itself is still checked.
        for line in source.find_all(_LOGICAL_LINE):
            if len(line.text) < len(source.text.strip()) and MENTIONS_START.search(line.text):
                known = len(search.problems)
                follow_script(search, line, outer._replace(guessed=True, partial=True))
                del search.problems[known:]
        return
    shell.run_all(commands)
    for name in [name for name in shell.functions if name not in shell.called]:
        if shell.position_of(shell.functions[name].start).file is source.file:
            shell.branches([[shell.functions[name]]], arguments_known=False)
    mark_incomplete(search, source, found)


class _Interpreter:
    """A script's variables, as far as they are known at the command that is being read."""

    def __init__(self, search: Search, source: Traced, outer: FoundStart) -> None:
        self.search = search
        self.source = source
        self.outer = outer
        self.scope = Scope(SourceFile(source.file.name, source.text))
        self.values = {name: variable.value for name, variable in outer.env.items()}
        self.names = {name: variable.name for name, variable in outer.env.items()}
        self.exported = set(outer.env)
        self.functions: dict[str, Command] = {}
        self.called: set[str] = set()
        self._expander = Expander(source, self.values, search.read)
        self._uses = ScriptUses(search.uses, self._expander, self.exported)
        self._export_all = False
        self._calls: list[str] = []
        self._previous: Command | None = None
        self._after_start = False

    def set_arguments(self, arguments: Sequence[Traced] | None) -> None:
        for name in "@123456789":
            self.values.pop(name, None)
        if arguments is not None:
            self.values["@"] = self.source.join((word.with_text(QUOTED) + word for word in arguments), BREAK)
            self.values.update(zip("123456789", arguments, strict=False))
            self._uses.assignment("@", self.source[:0])

    def position_of(self, token: Token) -> Position:
        return self._raw(token).at

    def run_all(self, commands: Sequence[Command]) -> None:
        for command in commands:
            self._run(command)

    def branches(self, blocks: Sequence[Sequence[Command]], arguments_known: bool = True) -> None:
        """Run each block from the same variables, and merge what they leave."""
        before, outcomes = dict(self.values), []
        for block in blocks:
            self.search.spend(len(before))
            if not arguments_known:
                self.set_arguments(None)
            self.run_all(block)
            outcomes.append(dict(self.values))
            self.values.clear()
            self.values.update(before)
        changed = (name for outcome in outcomes for name in outcome if outcome[name] is not before.get(name))
        for name in dict.fromkeys(changed):
            found = [outcome.get(name) or self.source.gap(Variable(name)) for outcome in outcomes]
            self._set(name, approximate.merge(name, found))

    def _run(self, command: Command) -> None:
        kind, blocks, programs = command.kind, command.blocks, len(self._uses.programs)
        if kind == "simple":
            self._simple(command)
            return
        if kind == "function":
            self.functions[command.start.raw] = blocks[0][0]
        elif kind == "if":
            for test in blocks[:-1:2]:
                self._test(test)
            self.branches([*blocks[1::2], blocks[-1] if len(blocks) % 2 else ()])
        elif kind == "case":
            self._forget_tested(command.words)
            self.branches([*(arm.blocks[0] for arm in blocks[0]), ()])
        elif kind in ("&&", "||", "while"):
            self._test(blocks[0])
            rest = [inner for block in blocks[1:] for inner in block]
            # `cd x && A=1 && vllm serve $A` has only one way to the start.
            self.branches([rest, ()])
        elif kind in ("for", "arithmetic", "subshell"):
            names = syntax.side_effects_of(command, ()).names
            self._forget(names)
            if kind == "for" and [word.raw for word in command.words[1:2]] == ["in"]:
                self._loop_over(command.words[0].raw, command.words[2:])
            self.branches([*blocks, ()])
        else:
            self.run_all([inner for block in blocks for inner in block])
        if kind in ("for", "while"):
            # In the next round, the loop's programs get what this round exported.
            for program in self._uses.programs[programs:][:1]:
                self._uses.program(program)

    def _loop_over(self, name: str, tokens: Sequence[Token]) -> None:
        """Give a loop's variable those of its values that hold flags, as the options of its gap."""
        here = self._raw(tokens[0]) if tokens else self.source
        values = approximate.words_of(self._line(tokens, here))
        self._set(name, here.gap(Variable(name), filter(approximate.holds_flags, values)))

    def _read_text(self, tokens: Sequence[Token]) -> None:
        """Follow `read -d '' NAME <<EOF`, which sets a variable to a here-document."""
        if found := _READS_DOCUMENT.match(self.source.text, tokens[0].offset):
            self._set(found["name"], self._document(found))

    def _document(self, found: re.Match[str]) -> Traced:
        body = self.source[found.start("body") : found.end("body")]
        if found["quote"]:
            return body
        body = body.sub(r"\\\n", lambda _: "")
        return body.sub(
            _IN_DOCUMENT, lambda one: self.values.get(one[1] or one[2] or "") or body.group(one).gap()
        )

    def _test(self, commands: Sequence[Command]) -> None:
        self.run_all(commands)
        for command in (inner for test in commands for inner in test.walk()):
            if command.start.raw in ("[", "[[", "test", "("):
                self._forget_tested(command.words)

    def _forget_tested(self, words: Sequence[Token]) -> None:
        """Make the tested variables unknown: a tested value, such as "none", may never reach vLLM."""
        self._forget_unless_flags(re.findall(NAME, " ".join(word.raw for word in words)))

    def _forget_unless_flags(self, names: Sequence[str]) -> None:
        known = [name for name in names if name in self.values]
        self._forget([name for name in known if not approximate.holds_flags(self.values[name])])

    def _forget(self, names: Sequence[str]) -> None:
        self.values.update({name: self.source.gap(Variable(name)) for name in names})

    def _set(self, name: str, value: Traced) -> None:
        self.values[name] = value if value.weight <= MAX_VALUE else approximate.too_long([value], value)

    def _raw(self, token: Token) -> Traced:
        return self.source[token.offset : token.end]

    def _simple(self, command: Command) -> None:
        assignments, words = syntax.split_assignments(syntax.without_prompt(command.words))
        name = words[0].raw if words else ""
        self.search.spend(sum(len(word.raw) for word in command.words))
        after_start, self._after_start = self._after_start, False
        for word in command.words if self.search.uses else ():
            self._uses.substitutions(self._raw(word))
        if not words or name in DECLARES:
            for word in (*assignments, *words[1:]):
                self._assign(word, syntax.exports(words))
            self._uses.references()
        elif name == "set" and not any(word.raw == "--" for word in words):
            options = " ".join(word.raw for word in words)
            self._export_all = syntax.option_after(options, "allexport", self._export_all)
        elif name == "unset":
            self.exported -= {word.raw for word in words}
            self._forget([word.raw for word in words[1:]])
        else:
            self._command(command, assignments, words, after_start)
        self._previous = command

    def _check_is_whole(self, tokens: Sequence[Token], line: Traced, after_start: bool) -> None:
        """Report a command that was meant as the rest of the one before."""
        if not self._previous or not self._previous.words or self.outer.conditional:
            return
        words, text = self._previous.words, self.source.text
        is_continued = _EMPTY_CONTINUATION.match(text, words[-1].end)
        if any(map(_FLAG.match, approximate.spellings(line.partition(BREAK)[0]))):
            is_lost = after_start or may_start_vllm(text[words[0].offset : tokens[-1].end])
        elif not is_continued:
            is_lost = False
        elif self._after_start:
            # Variables that were meant for this command alone, and that it does not get.
            assigned, rest = syntax.split_assignments(words)
            is_lost = not rest and not self.exported.issuperset(map(syntax.name_of, assigned))
        else:
            lacks_model = after_start and not self.search.starts[-1].words
            is_model = lacks_model and all(word.raw.startswith("-") for word in tokens[1:2])
            is_lost = is_model or (after_start and tokens[0].raw == '"$@"')
        if is_lost:
            report_cut_command(self.search, self._raw(words[0]), self._raw(tokens[0]), self.outer)

    def _assign(self, word: Token, is_exported: bool) -> None:
        head = ASSIGNMENT.match(word.raw)
        name = head[1] if head else word.raw
        if head:
            self._set(name, self._value(word, head))
            if LOGS.fullmatch(name):
                self.search.note_prose(self._raw(word))
        if head or name not in self.names:
            self.names[name] = self._raw(word)[: len(name)]
        if is_exported or self._export_all:
            self.exported.add(name)
        self._uses.assignment(name, self._raw(word)[: len(name)])

    def _value(self, word: Token, head: re.Match[str]) -> Traced:
        here = self._raw(word)
        earlier = self.values.get(head[1]) or here.gap(Variable(head[1], ""))
        if head[2]:
            return here.gap(Variable(head[1]))
        if word.raw.startswith("(", head.end()):
            *tokens, _ = Lexer(self.scope, PLACEHOLDER).parenthesized(word.offset + head.end())
            items = self._line(tokens, here)
            return earlier + BREAK + items if head[3] else items
        if found := _CATS_DOCUMENT.match(self.source.text, word.offset + head.end()):
            return earlier + self._document(found) if head[3] else self._document(found)
        whole = self._expand(word)
        # A word that is too long is one gap, without its name.
        value = approximate.unsplit(whole[head.end() :] if whole.text.startswith(head[0]) else whole)
        return earlier + value if head[3] else value

    def _expand(self, token: Token) -> Traced:
        for segment in token.segments:
            if not isinstance(segment, Opaque) or not MENTIONS_START.search(token.raw):
                continue
            if self.source.text.startswith("$(", segment.offset):
                closing = Lexer(self.scope, PLACEHOLDER).parenthesized(segment.offset + 1)[-1]
                inside = self.source[segment.offset + 2 : closing.offset]
                follow_script(self.search, inside, self._start(everything=True))
        segments = syntax.with_home(token.segments, token.offset, False)
        text = self._expander.expand(segments, token.offset, token.end)
        self.search.spend(text.weight)
        while self._expander.assigned:
            self._set(*self._expander.assigned.popitem())
        return text

    def _line(self, tokens: Sequence[Token], here: Traced) -> Traced:
        pieces = []
        for token in (token for token in tokens if token.segments):
            text = self._expand(token)
            if syntax.expands_braces(token) and '"' not in token.raw:
                text = text.gap()
            quoted = ('"' in token.raw or "'" in token.raw) and not self._expander.has_list
            pieces.append(text.with_text(QUOTED) + text if quoted and not text.text else text)
        return here.join(pieces, BREAK)

    def _start(self, everything: bool = False) -> FoundStart:
        """Return the start so far, with the exported variables or, as a subshell sees them, all."""
        names = (name for name in self.names if everything or name in self.exported)
        env = {name: Assignment(self.names[name], self.values[name]) for name in names if name in self.values}
        return self.outer._replace(env=env)

    def _command(
        self, command: Command, assignments: Sequence[Token], tokens: Sequence[Token], after_start: bool
    ) -> None:
        name, found = tokens[0].raw, len(self.search.starts)
        starts_nothing = name in _STARTS_NOTHING and not any(
            "${" in token.raw or "$(" in token.raw for token in tokens
        )
        line = self._line(
            tokens[:1] if starts_nothing and not self.search.uses else tokens, self._raw(tokens[0])
        )
        references = self._uses.references()
        shows_text = name in ("echo", "printf") or LOGS.fullmatch(name)
        if shows_text and not _PASSES_TEXT_ON.match(self.source.text, tokens[-1].end):
            self.search.note_prose(self.source[tokens[0].offset : tokens[-1].end])
        if name in self.functions:
            self._call(name, approximate.words_of(line)[1:])
        elif name == "set":
            self.set_arguments(None)
            self.values["@"] = line.partition("--")[1] or line[:0]
            self._uses.assignment("@", line[:0])
        elif name == "shift":
            count, given = tokens[-1].raw.replace("shift", "1"), self.values.get("@")
            is_count = count in "123456789"
            self.set_arguments(approximate.words_of(given)[int(count) :] if given and is_count else None)
        elif any(map(_MAY_START.search, approximate.spellings(line))):
            start = self._start(everything=name == "eval")
            for_command = {
                head[1]: Assignment(self._raw(word)[: len(head[1])], self._value(word, head))
                for word in assignments
                if (head := ASSIGNMENT.match(word.raw))
            }
            references += self._uses.references()
            if not follow_branches(self.search, line, start._replace(env={**start.env, **for_command})):
                # In some branch, the command may be another program.
                self._uses.other_command(line)
        self._after_start = len(self.search.starts) > found
        if not self._after_start and name not in self.functions and name not in ("set", "shift"):
            self._uses.other_command(line, references)
        if approximate.lacks_flags(line, only_command=not self._after_start):
            message = f"a value in this command grows beyond {MAX_VALUE:,} characters, so it is not checked"
            self.search.give_up(message, self._raw(tokens[0]).at)
        if name not in self.functions:
            self._check_is_whole(tokens, line, after_start)
        if name in (".", "source", "eval") and not SETS_NO_ARGUMENT.search(line.text):
            self._forget_unless_flags([name for name in self.values if not name.startswith("VLLM_")])
        elif name not in self.functions:
            self._forget(syntax.side_effects_of(command, ()).names)
        if name == "read":
            self._read_text(tokens)

    def _call(self, name: str, arguments: Sequence[Traced]) -> None:
        if name in self._calls:
            self._uses.other_command(self._raw(self.functions[name].start).join(arguments, BREAK))
            return
        if len(self._calls) >= _MAX_CALLS:
            message = f"functions call one another more than {_MAX_CALLS} levels deep"
            at = self._raw(self.functions[name].start).at
            self.search.give_up(message, at, warning=not any(map(approximate.holds_flags, arguments)))
            return
        callers = {key: self.values[key] for key in "@123456789" if key in self.values}
        self.called.add(name)
        self._calls.append(name)
        self.set_arguments(arguments)
        self._run(self.functions[name])
        self.set_arguments(None)
        self.values.update(callers)
        self._calls.pop()
