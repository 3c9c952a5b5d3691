"""Read the `.env` dialects of Compose and `docker run --env-file`, and parse Compose's ${...}."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchspec.base.late_text import Variable
from launchspec.base.problems import SourceFile, SpecError
from launchspec.shell.lexer import LINE, NAME, end_of
from launchspec.shell.scope import MAX_NESTING, Plain, Scope, Segment, VariableRef
from launchspec.shell.words import Choice, Text

# White space as Go defines it, which is narrower than Python's.
_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_BLANK = r"[ \t\v\f\r\x85\xa0]"
_SPACES = re.compile(f"[{_SPACE}]*")
_KEY = re.compile(rf"(?:export[ \t\n\f\r]+)?+{_BLANK}*+([\w.\[\]-]+){_BLANK}*+(?:([=:]){_BLANK}*|(?=\n)|\Z)")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\"""", re.DOTALL)
_ESCAPE = re.compile(r'\\([abfnrtv$"\\]|0[0-9]{0,3})')
_ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True)) | {"$": "$$"}
_DOLLAR = re.compile(rf"\$(?:(\$)|({NAME})|\{{({NAME})(\}}|:?[-+?])|\{{)")
_BRACE = re.compile(r"\{.?|\}")
_SHELL_ONLY = re.compile(r"(?<![$\\])\$\(|`.*`")
_MEANT_TO_BE_READ = re.compile(r"""^["']|\$\{\w|\$\([a-z]|`.*`|(?<![\w$])\$\$?[A-Z]|\s#(\s|$)""")


def read_compose(file: SourceFile) -> Scope:
    scope, text, position = Scope(file), file.text, 0
    while (position := end_of(_SPACES, text, position)) < len(text):
        if text[position] == "#":
            start, position = position, end_of(LINE, text, position)
            scope.note_comment(start, position)
            continue
        key = _KEY.match(text, position)
        if not key:
            raise scope.error("Compose cannot read this: expected NAME=value", position)
        if key[2]:
            value, position = _value(scope, key.end())
        else:
            value, position = passed_through(key[1]), key.end()
        scope.assign(key[1], value, key.start(1))
        if not isinstance(value, SpecError):
            scope.note_need(value, key.start(1))
    return scope


def passed_through(name: str) -> Text:
    """Return the value of a bare NAME: the caller's, if that is set."""
    return (Choice(Variable(name, ""), (Variable(name, ""),), None),)


def _value(scope: Scope, start: int) -> tuple[Text | SpecError, int]:
    text = scope.file.text
    quote = text[start : start + 1]
    if quote not in ("'", '"'):
        cut = text.find(" #", start, end := end_of(LINE, text, start))
        if cut >= 0:
            scope.note_comment(cut + 1, end)
        body = text[start : end if cut < 0 else cut].rstrip(_SPACE)
        if body.startswith("#") and text[start - 1] in " \t":
            hint = 'Compose takes it as the value; write ="" before the comment, or quote the value'
            return scope.error("this looks like a comment after an empty value", start, hint=hint), end
    elif quoted := _QUOTED.match(text, start):
        end = quoted.end()
        body = re.sub(r"\\(.)", lambda m: m[1] if m[1] == quote else m[0], quoted[0][1:-1], flags=re.DOTALL)
        if quote == "'":
            return ((body,) if body else ()), end
        body = _ESCAPE.sub(_unescape, body)
    else:
        raise scope.error("Compose cannot read this: the quote is never closed", start)
    if _SHELL_ONLY.search(text[start:end].partition(" #")[0]):
        scope.unusual_lines.append(scope.at(start))
    if "\0" in body:
        return scope.error("a variable cannot hold a NUL byte", start), end
    return scope.attempt(list(interpolation(scope, body, start + (quote == '"')))), end


def _unescape(escape: re.Match[str]) -> str:
    if escape[1] in _ESCAPES:
        return _ESCAPES[escape[1]]
    digits = escape[1][1:]
    # Compose drops the 0 of an octal escape that it then cannot read.
    return chr(int(digits, 8)) if re.fullmatch("[0-3][0-7]{2}", digits) else f"\\{digits}"


def interpolation(scope: Scope, text: str, offset: int = 0, depth: int = 0) -> Iterator[Segment]:
    """Split `text` into segments as Compose does. It is at `offset` in the scope's file."""
    position = 0
    while match := _DOLLAR.search(text, position):
        yield Plain(text[position : match.start()])
        at, position = offset + match.start(), match.end()
        if match[1]:
            yield Plain("$")
        elif match[2] or match[4] == "}":
            yield VariableRef(match[2] or match[3], at)
        elif match[3] and depth < MAX_NESTING and (end := _closing_brace(text, match.start())) >= position:
            word = interpolation(scope, text[position:end], offset + position, depth + 1)
            yield VariableRef(match[3], at, match[4], tuple(word))
            position = end + 1
        else:
            hint = "it reads ${NAME}, ${NAME:-default} and ${NAME:?message}; a literal $ is $$"
            raise scope.error("Compose cannot read this ${...}", at, 2, hint)
    yield Plain(text[position:])


def _closing_brace(text: str, start: int) -> int:
    """Return the offset of the } that Compose takes to close a ${, or -1.

    Compose skips the character after each {, and takes the line's last } if none balances.
    """
    level, last = 0, -1
    end = start
    for brace in _BRACE.finditer(text, start):
        if text.find("\n", end, brace.start()) >= 0:
            break
        end = brace.start()
        level += -1 if brace[0] == "}" else 1
        last = brace.end() - 1 if brace[0].endswith("}") else last
        if level == 0:
            break
    return last


def read_docker(file: SourceFile) -> Scope:
    scope, end = Scope(file), -1
    for whole in file.lines:
        end += len(whole) + 1
        line = whole.lstrip(_SPACE)
        start = end - len(line)
        name, equals, value = line.removesuffix("\r").partition("=")
        if line.startswith("#"):
            scope.note_comment(start, end)
        elif len(whole.encode()) >= 2**16:
            raise scope.error("Docker cannot read this: the line is longer than 64 KiB", start)
        elif line and (not name or " " in name or "\t" in name):
            raise scope.error(
                "Docker cannot read this: expected NAME=value, with no space in the name", start
            )
        elif line:
            # Docker passes quotes, variables and comments on as text, so they were meant for another reader.
            if _MEANT_TO_BE_READ.search(value):
                scope.unusual_lines.append(scope.at(start))
            scope.assign(name, ((value,) if value else ()) if equals else passed_through(name), start, True)
    return scope
