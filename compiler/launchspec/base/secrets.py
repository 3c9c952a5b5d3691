"""What looks like a token or a password."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{16,}|(?:sk|nvapi|glpat|xox[abp])-[\w-]{16,}|gh[opsu]_[A-Za-z0-9]{20,}"
    r"|github_pat_\w{20,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
)
_SECRET_NAME = (
    r"(?i:(?:[a-z0-9]{1,30}[_-]){0,6}"
    r"(?:token|secret|password|passwd|(?:api|access|secret|private|master)[_-]?key))"
)
_SPECIAL_TOKEN = re.compile(
    r"(?i)(^|[_-])(bos|eos|pad|unk|sep|mask|stop|start|end|per|first|last|image)[_-]token"
)
# A secret within a longer text: after its name, or as the password of an address.
_WITHIN = re.compile(
    rf"(?:(?<![\w-])(?:--(?P<flag>{_SECRET_NAME})[ =]"
    rf"""|(?P<name>{_SECRET_NAME})(?:=|"?: ?(?=["']|\S{{1,200}}$)))["']?"""
    r"|://[^/:@\s]{0,80}:(?=[^/@\s]{1,200}@))"
    r"""(?P<value>(?(flag)[^\s"']|(?(name)[^\s"'&]|[^/@\s]))+)"""
)
_HARMLESS = re.compile(r"(?i)\d{0,3}|true|false|yes|no|on|off|none|null|empty|\.{0,2}/\S*|[-$<{].*")
HIDDEN = "(hidden)"
# In capitals, or speaking to the reader. A model's own tags, such as <think>, are neither.
PLACEHOLDER = re.compile(
    r"<(?:[A-Z][A-Z0-9]*(?:[_-][A-Z0-9]+)+|IP|HOST|HOSTNAME|PORT|MODEL|TOKEN|KEY|PATH|USER|USERNAME|PASSWORD"
    r"|(?i:(?:your|my|insert|enter|path[ _-]to)[ _-][\w ./-]{1,60}|(?:[a-z]{1,20}[ _-]){0,4}"
    r"(?:ip|host|hostname|addr|address|port|token|key|path|dir|name|password|secret|model)))>"
)


class SecretSpan(NamedTuple):
    """A secret or a placeholder within a text, and a name for its variable."""

    start: int
    end: int
    name: str
    is_secret: bool = True


def looks_secret(name: str, value: str) -> bool:
    named = re.search(rf"(^|[._-]){_SECRET_NAME}$", name[-80:]) and not _SPECIAL_TOKEN.search(name)
    return bool((named and not _HARMLESS.fullmatch(value)) or _TOKEN.fullmatch(value))


def secrets_in_text(text: str) -> Iterator[SecretSpan]:
    """The secrets within a text, each with its own name where it has one."""
    found = [
        (*match.span(), "HF_TOKEN" if match[0].startswith("hf_") else "") for match in _TOKEN.finditer(text)
    ]
    for match in _WITHIN.finditer(text):
        name = match["flag"] or match["name"] or ""
        is_port = not name and match["value"].isdigit()
        if not is_port and looks_secret(name or "password", match["value"]):
            found.append((*match.span("value"), name))
    position = 0
    for start, end, name in sorted(found, key=lambda span: (span[0], -span[1], not span[2])):
        if start >= position:
            position = end
            yield SecretSpan(start, end, name)


def without_secrets(text: str) -> str:
    for found in reversed(list(secrets_in_text(text))):
        text = text[: found.start] + HIDDEN + text[found.end :]
    return text


def secrets_in_data(data: Any, key: str = "") -> Iterator[str]:
    """The secrets in plain data. A value is known by `key`, the `name` beside it, or the flag before it."""
    if isinstance(data, dict):
        for inner, value in data.items():
            yield from secrets_in_data(value, str(data.get("name", "")) if inner == "value" else "")
    elif isinstance(data, list):
        for before, value in pairwise(["", *data]):
            yield from secrets_in_data(value, before[2:] if str(before).startswith("--") else key)
    elif isinstance(data, str):
        yield from (
            [data]
            if looks_secret(key, data)
            else (data[one.start : one.end] for one in secrets_in_text(data))
        )
