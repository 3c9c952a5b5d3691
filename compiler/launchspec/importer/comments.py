"""Each comment of an input, placed beside what its line became."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

from launchspec.importer.draft import Draft, Key
from launchspec.importer.spec_file import Spec
from launchspec.shell.scope import Comment


def add_comments(spec: Spec, draft: Draft, went_to: Mapping[int, Key], hide: Callable[[str], str]) -> None:
    comments = [comment._replace(text=hide(comment.text.rstrip())) for comment in draft.comments]
    comments = sorted(
        (c for c in comments if not re.match("#!|# shellcheck ", c.text)), key=lambda c: c.at.line
    )
    went_to = {line: key for line, key in went_to.items() if key in spec.lines}
    header = _header(comments, draft.at.file.lines)
    described = [row for text in draft.doc for row in hide(text).split("\n")]
    _set_doc(spec, [*described, *([""] if described and header else []), *map(_prose, header)])
    for key, group in _by_key(comments[len(header) :], spec, went_to).items():
        if key is None:
            spec.footer += _block(group)[_follows_blank(group[0]) :]
        elif key[0] == "switches":
            doc = "\n".join(_prose(comment).strip() for comment in group)
            spec.lines[key] = spec.lines[key]._replace(data={"doc": doc, **spec.lines[key].data})
        else:
            beside = group.pop().text if _is_beside(group[-1]) and group[-1].at.line in went_to else ""
            spec.lines[key] = spec.lines[key]._replace(above=tuple(_block(group)), beside=beside)


def _by_key(
    comments: Sequence[Comment], spec: Spec, went_to: Mapping[int, Key]
) -> dict[Key | None, list[Comment]]:
    """The comments by the key of their own line, or else of the next. Those after the last have no key."""
    anchors = sorted(went_to)
    groups: dict[Key | None, list[Comment]] = {}
    previous: tuple[Comment, Key | None] | None = None
    for comment in comments:
        line = comment.at.line
        index = bisect_left(anchors, line)
        key = went_to[anchors[index]] if index < len(anchors) else None
        earlier = went_to[anchors[index - 1]] if index and line not in went_to else None
        # Only a service's keys and a target's options span several lines.
        if (
            earlier
            and earlier[0] in ("container", "targets")
            and comment.at.column > spec.lines[earlier].at.column
        ):
            key = earlier
        elif previous and line not in went_to and _continues(previous[0], comment):
            key = previous[1]
        groups.setdefault(key, []).append(comment)
        previous = comment, key
    return groups


def _header(comments: Sequence[Comment], lines: Sequence[str]) -> Sequence[Comment]:
    """The comments that open the file, unless they are one line about the first setting."""
    start = next(
        (number for number, line in enumerate(lines) if not re.match(r"#!|# shellcheck |(---)?\s*$", line)), 0
    )
    count = 0
    while count < len(comments) and comments[count].at.line == start + count + 1:
        if _is_beside(comments[count]) or comments[count].alone:
            break
        count += 1
    blank_follows = start + count >= len(lines) or not lines[start + count].strip()
    return comments[:count] if count > 1 or blank_follows else ()


def _set_doc(spec: Spec, rows: list[str]) -> None:
    doc = "\n".join(rows).strip()
    # A launch's doc is a template.
    if re.search(r"\{[{%#]", doc):
        spec.header += [f"# {row}" for row in rows]
    else:
        spec.doc = doc


def _prose(comment: Comment) -> str:
    return comment.text[1:].removeprefix(" ")


def _is_beside(comment: Comment) -> bool:
    at = comment.at
    return not comment.alone and bool(at.file.lines[at.line - 1][: at.column - 1].strip())


def _continues(earlier: Comment, comment: Comment) -> bool:
    """Whether it is indented to go on with the comment beside the line before."""
    indent = comment.at.column + len(comment.text) - len(comment.text[1:].lstrip())
    return _is_beside(earlier) and comment.at.line == earlier.at.line + 1 and indent >= earlier.at.column


def _follows_blank(comment: Comment) -> bool:
    return comment.at.line > 1 and not comment.at.file.lines[comment.at.line - 2].strip()


def _block(comments: Sequence[Comment]) -> list[str]:
    return [row for comment in comments for row in ([""] * _follows_blank(comment) + [comment.text])]
