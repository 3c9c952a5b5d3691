"""Parse bash into a tree of commands, in enough detail to tell which variables each may change."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from launchspec.base.problems import SpecError
from launchspec.shell.lexer import Lexer, Token
from launchspec.shell.scope import Scope

_CLOSERS = frozenset(("", ")", "}", ";;", ";&", ";;&", "then", "elif", "else", "fi", "do", "done", "esac"))


class Command(NamedTuple):
    """One bash command, with those within it."""

    # simple, if, case, arm (of a case), for, while, function, group, subshell, arithmetic, !, &&, || or
    # detached (in a pipeline or in the background)
    kind: str
    start: Token
    words: tuple[Token, ...] = ()
    # For `if`: a test and a body, in turn, and then what `else` holds.
    blocks: tuple[tuple[Command, ...], ...] = ()
    redirected: bool = False

    def walk(self, same_shell: bool = True) -> Iterator[Command]:
        """Yield this command and those within it: by default, only those that run in the same shell."""
        yield self
        if not same_shell or self.kind not in ("subshell", "detached", "function"):
            for block in self.blocks:
                for command in block:
                    yield from command.walk(same_shell)


def parse_script(scope: Scope, literal: re.Pattern[str] | None = None) -> tuple[Command, ...]:
    parser = _Parser(Lexer(scope, literal))
    commands = parser.block()
    if parser.token.raw:
        raise parser.unexpected()
    return commands


class _Parser:
    """A recursive descent parser over a lexer's tokens."""

    def __init__(self, lexer: Lexer) -> None:
        self.lexer = lexer
        self.token = self.lexer.next()

    def take(self) -> Token:
        token, self.token = self.token, self.lexer.next()
        return token

    def accept(self, *spellings: str) -> bool:
        return self.token.raw in spellings and bool(self.take())

    def skip_lines(self) -> None:
        while self.accept("\n"):
            pass

    def unexpected(self, wanted: str = "") -> SpecError:
        found = {"": "the end of the text", "\n": "the end of the line"}.get(self.token.raw)
        found = found or f'"{self.token.raw[:40]}"'
        reason = f"expected {wanted} before {found}" if wanted else f"{found} is out of place"
        return self.lexer.fail(reason, self.token.offset, "quote a value that holds spaces or < > ( ) ; & |")

    def expect(self, spelling: str) -> None:
        if not self.accept(spelling):
            raise self.unexpected(f'"{spelling}"')

    def word(self) -> Token:
        if not self.token.segments:
            raise self.unexpected("a word")
        return self.take()

    def block(self) -> tuple[Command, ...]:
        commands = []
        self.lexer.descend(1)
        self.skip_lines()
        while self.token.raw not in _CLOSERS:
            command = self.chain()
            if self.accept("&"):
                command = Command("detached", command.start, (), ((command,),))
            elif not self.accept(";", "\n") and self.token.raw not in _CLOSERS:
                raise self.unexpected()
            commands.append(command)
            self.skip_lines()
        self.lexer.descend(-1)
        return tuple(commands)

    def block_until(self, closer: str) -> tuple[Command, ...]:
        commands = self.block()
        if not commands:
            raise self.unexpected("a command")
        self.expect(closer)
        return commands

    def chain(self) -> Command:
        commands, kind = [self.pipeline()], ""
        while self.token.raw in ("&&", "||"):
            # A mixed chain counts as ||, about which nothing is assumed.
            kind = "&&" if self.take().raw == "&&" and kind != "||" else "||"
            self.skip_lines()
            commands.append(self.pipeline())
        return Command(kind, commands[0].start, (), tuple((c,) for c in commands)) if kind else commands[0]

    def pipeline(self) -> Command:
        start = self.token
        prefixed = self.accept("!", "time")
        commands = [self.command()]
        while self.accept("|", "|&"):
            self.skip_lines()
            commands.append(self.command())
        if len(commands) > 1 or prefixed:
            return Command("detached" if len(commands) > 1 else "!", start, (), (tuple(commands),))
        return commands[0]

    def redirection(self) -> bool:
        operator = self.token
        if operator.segments or not ("<" in operator.raw or ">" in operator.raw):
            return False
        self.take()
        if operator.raw.lstrip("0123456789") in ("<<", "<<-"):
            self.lexer.expect_here_document(self.token, operator.raw.endswith("-"))
        self.word()
        return True

    def command(self) -> Command:
        start = self.token
        if start.raw in _CLOSERS:
            raise self.unexpected("a command")
        command = self.compound(start)
        words, redirected = [], False
        while True:
            if self.redirection():
                redirected = True
            elif self.token.segments and command is None:
                words.append(self.take())
            else:
                break
        if command:
            return command._replace(redirected=redirected)
        if len(words) == 1 and "=" not in start.raw and self.token.raw == "(":
            return self.function(words[0])
        if not words and not redirected:
            raise self.unexpected()
        return Command("simple", start, tuple(words), (), redirected)

    def compound(self, start: Token) -> Command | None:
        if self.accept("if"):
            return self.conditional(start)
        if self.accept("case"):
            return self.case(start)
        if self.accept("while", "until"):
            return Command("while", start, (), (self.block_until("do"), self.block_until("done")))
        if self.accept("for", "select"):
            words = self.words_until("do", "{")
            body = self.block_until("}" if words.pop().raw == "{" else "done")
            return Command("for", start, tuple(word for word in words if word.segments), (body,))
        if self.accept("function"):
            return self.function(self.word())
        if self.accept("{"):
            return Command("group", start, (), (self.block_until("}"),))
        if start.raw == "[[":
            return Command("simple", start, tuple(self.words_until("]]")))
        if not self.accept("("):
            return None
        if self.token.raw != "(" or self.token.offset != start.offset + 1:
            return Command("subshell", start, (), (self.block_until(")"),))
        words, level = [], 1
        while level:
            words += self.words_until("(", ")")
            level += 1 if words[-1].raw == "(" else -1
        return Command("arithmetic", start, tuple(words))

    def words_until(self, *closers: str) -> list[Token]:
        words: list[Token] = []
        while not words or words[-1].raw not in closers:
            if not self.token.raw:
                raise self.unexpected(f'"{closers[0]}"')
            words.append(self.take())
        return words

    def function(self, name: Token) -> Command:
        if self.accept("("):
            self.expect(")")
        self.skip_lines()
        self.lexer.descend(1)
        body = self.command()
        self.lexer.descend(-1)
        return Command("function", name, (name,), ((body,),))

    def conditional(self, start: Token) -> Command:
        blocks = [self.block_until("then"), self.block()]
        while self.accept("elif"):
            blocks += self.block_until("then"), self.block()
        if self.accept("else"):
            blocks.append(self.block())
        self.expect("fi")
        return Command("if", start, (), tuple(blocks))

    def case(self, start: Token) -> Command:
        subject, arms = self.word(), []
        self.skip_lines()
        self.expect("in")
        self.skip_lines()
        while not self.accept("esac"):
            self.accept("(")
            patterns = [self.word()]
            while self.accept("|"):
                patterns.append(self.word())
            self.expect(")")
            body = self.block()
            kind = "group" if self.token.raw in (";&", ";;&") else "arm"
            arms.append(Command(kind, patterns[0], tuple(patterns), (body,)))
            if not self.accept(";;", ";&", ";;&") and self.token.raw != "esac":
                raise self.unexpected('"esac"')
            self.skip_lines()
        return Command("case", start, (subject,), (tuple(arms),))
