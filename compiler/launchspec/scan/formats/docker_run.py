"""The options, image and arguments of `docker run`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from launchspec.base.late_text import Variable
from launchspec.scan.model import Assignment, FoundStart
from launchspec.shell.traced import GAP, Traced
from launchspec.shell.words import Item

ENGINES = ("docker", "podman", "nerdctl", "nvidia-docker")

_SHORT = {
    "a": "attach", "c": "cpu-shares", "d": "detach", "e": "env", "h": "hostname", "i": "interactive",
    "l": "label", "m": "memory", "p": "publish", "P": "publish-all", "q": "quiet", "t": "tty", "u": "user",
    "v": "volume", "w": "workdir",
}  # fmt: skip
_WITHOUT_VALUE = frozenset((
    "detach", "interactive", "tty", "rm", "init", "privileged", "publish-all", "quiet", "read-only",
    "no-healthcheck", "oom-kill-disable", "sig-proxy", "disable-content-trust", "use-api-socket", "replace",
    "rmi", "no-hosts", "env-host", "http-proxy", "tls-verify", "read-only-tmpfs", "rootfs",
))  # fmt: skip
# Compose's keys for the options that say what the container has.
_SINGLE = {"ipc": "ipc", "shm-size": "shm_size", "runtime": "runtime", "workdir": "working_dir"}
_LISTED = {"volume": "volumes", "device": "devices", "tmpfs": "tmpfs", "volumes-from": "volumes_from"}
_NAMES_OPTIONS = re.compile(r"args|opts|options|flags|mounts|env|vol|gpu|devices", re.IGNORECASE)


class Option(NamedTuple):
    """One option, under its long name. A name of "" stands for a variable that holds options."""

    name: str
    value: Traced | None
    written: Traced


class DockerRun(NamedTuple):
    """One `docker run` command."""

    options: Sequence[Option]
    image: Traced
    arguments: Sequence[Traced]

    @property
    def entrypoint(self) -> list[Traced] | None:
        given = [one.value for one in self.options if one.name == "entrypoint" and one.value]
        return [word for word in given[-1:] if word.text] if given else None

    def applied_to(self, outer: FoundStart) -> FoundStart:
        """The start inside the container, which has none of the caller's variables but those it names."""
        env = {}
        for name, value in (
            one.value.partition("=") for one in self.options if one.name == "env" and one.value
        ):
            passed = outer.env[name.text].value if name.text in outer.env else name.gap(Variable(name.text))
            env[name.text] = Assignment(name, value or passed)
        kind = "docker run" if outer.kind == "script" else outer.kind
        return outer._replace(
            kind=kind, env=env, image=self.image, container=self._container(), run=self, reinstalled=False
        )

    def _container(self) -> dict[str, Item]:
        keys = {"image": Item(self.image.parts, self.image.at)}
        for name, value, written in self.options:
            text: Any = value.parts if value else True
            if not name:
                return {}
            if name == "mount" and value:
                target = re.search(r"(?:^|,)(?:target|dst|destination)=([^,]*)", value.text)
                name, text = "volume", value.group(target, 1).parts if target else text
            if name in _LISTED:
                earlier = keys.get(_LISTED[name], Item([], written.at))
                keys[_LISTED[name]] = earlier._replace(data=[*earlier.data, text])
            elif name == "gpus" and value:
                ids = re.search(r"device=([\w,-]+)", value.known or "")
                keys[name] = Item(ids[1].split(",") if ids else text, written.at)
            elif name in _SINGLE or name == "privileged":
                keys[_SINGLE.get(name, name)] = Item(text, written.at)
        return keys


def read_docker_run(words: Sequence[Traced]) -> DockerRun | None:
    """The command whose first word is the engine, or None where it is no `run` or has no image."""
    index = 1 + ([word.text for word in words[1:2]] == ["container"])
    if index >= len(words) or words[index].text not in ("run", "create"):
        return None
    options, rest = list[Option](), list(reversed(words[index + 1 :]))
    while rest:
        word = rest.pop()
        if not word.text.startswith("-"):
            if _is_image(word, rest):
                return DockerRun(options, word, rest[::-1])
            options.append(Option("", word, word))
        elif word.text.startswith("--"):
            name, value = word[2:].partition("=")
            takes_next = value is None and name.text not in _WITHOUT_VALUE and rest
            options.append(Option(name.text, rest.pop() if takes_next else value, word))
        else:
            for place, letter in enumerate(word.text[1:], 2):
                long = _SHORT.get(letter, letter)
                if long not in _WITHOUT_VALUE:
                    attached = word[place:].sub("^=", lambda _: "")
                    options.append(Option(long, attached if attached.text or not rest else rest.pop(), word))
                    break
                options.append(Option(long, None, word))
    return None


def _is_image(word: Traced, rest: Sequence[Traced]) -> bool:
    """Whether the first word that is no option is the image, and no variable with more options."""
    if word.by_default.strip(GAP):
        return True
    name = "".join(gap.variable.name for _, gap in word.gaps())
    if re.search("image|img", name, re.IGNORECASE):
        return True
    later = any(
        re.search(r"vllm[\w-]*[:/]", one.by_default) or any("IMAGE" in name for name in one.variable_names())
        for one in rest
    )
    return not later and not _NAMES_OPTIONS.search(name)
