"""Files in any other language, such as HCL, TOML, Jsonnet or JavaScript, by their lists of quoted words."""

from __future__ import annotations

import re

from launchspec.catalog.images import may_serve
from launchspec.scan.command import MENTIONS_START, follow
from launchspec.scan.loose_arguments import arguments_among
from launchspec.scan.model import FoundStart, Search
from launchspec.scan.vllm_names import look_like_arguments
from launchspec.shell.traced import GAP, Traced

_STRING = r"""(?:"(?:[^"\\\n$]|\\.|\$\{[^}\n]*\}|\$)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]{0,4000}+`)"""
_COMMENT = r"(?<!\S)(?:\#|//).*"
_TOKEN = re.compile(
    rf"{_COMMENT}|(?P<string>{_STRING})|(?P<open>[\[({{])|(?P<close>[\])}}])|[^\s,\[\](){{}}\"']+"
)
_FILLED_IN = re.compile(r"\$\{[^}]*\}|#\{[^}]*\}|\{\{.*?\}\}|%[sdv]")
_IMAGE = re.compile(r"[\w./-]+/[\w.-]+(?::[\w.${}-]+)?(?:@\S+)?").fullmatch


def follow_lists(search: Search, source: Traced, outer: FoundStart) -> None:
    """Add a start for each list that has vLLM's command, or its flags in a file that names it."""
    stack: list[list[Traced]] = [[]]
    lists, images = list[list[Traced]](), dict[str, Traced]()
    for token in _TOKEN.finditer(source.text):
        if token["string"]:
            text = source.group(token)[1:-1].sub(_FILLED_IN, lambda _: GAP).sub(r"\\(.)", lambda one: one[1])
            stack[-1].append(text)
            if _IMAGE(text.by_default.replace(GAP, "$")) and may_serve(text.text):
                images[text.text] = text
        elif token["open"]:
            stack.append([])
        elif token["close"] and len(stack) > 1:
            # A brace holds a list only where all of it is strings, as in Go.
            words = stack.pop()
            if token[0] == "]" or all(word.text != GAP for word in words[:2]):
                lists.append(words)
            _add_unknown(stack[-1], source.group(token))
        elif not re.match(_COMMENT, token[0]):
            _add_unknown(stack[-1], source.group(token))
    start = outer._replace(kind="list of arguments", guessed=True, partial=True)
    start = start._replace(image=images.popitem()[1] if len(images) == 1 else None)
    for words in filter(None, lists):
        found = len(search.starts)
        if MENTIONS_START.search(" ".join(word.text for word in words)):
            follow(search, words, start._replace(script=source))
        is_listed = any(word.text.startswith("-") for word in words[:3])
        if len(search.starts) == found and is_listed and look_like_arguments(words):
            arguments = arguments_among(words[words[0].text == "serve" :])
            search.starts.append(start._replace(at=words[0].at, words=arguments))


def _add_unknown(words: list[Traced], here: Traced) -> None:
    if not words or words[-1].text != GAP:
        words.append(here.gap())
