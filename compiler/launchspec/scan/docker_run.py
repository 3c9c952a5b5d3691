"""Parse `docker run`, and map its options to Compose's keys."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from launchspec.base.late_text import Variable
from launchspec.base.problems import SpecError
from launchspec.pipeline.render.docker_conflicts import Flag, check_flags
from launchspec.pipeline.render.targets.docker_run import BOOLEAN_FLAGS, PAIR_FLAGS, PATH_FLAGS, VALUE_FLAGS
from launchspec.scan.docker_gpus import requested_gpus
from launchspec.scan.model import DockerOption, DockerRun, FoundStart, Search
from launchspec.shell.traced import GAP, Assignment, Traced
from launchspec.shell.words import Item

ENGINES = ("docker", "podman", "nerdctl", "nvidia-docker")

# Compose's key for each option. Where two keys have the same option, the first is taken.
COMPOSE_KEYS = {"net": "network_mode"} | {
    option: key
    for table in (VALUE_FLAGS, PAIR_FLAGS, PATH_FLAGS, BOOLEAN_FLAGS)
    for key, option in reversed(table.items())
}
LIST_KEYS = frozenset((
    *PAIR_FLAGS, *PATH_FLAGS, "cap_add", "cap_drop", "dns", "dns_search", "dns_opt", "expose", "group_add",
    "security_opt", "tmpfs", "volumes_from", "ports", "devices", "links", "device_cgroup_rules",
))  # fmt: skip
# The keys that say which devices, memory, files, user and ports a container has. Lint checks these.
CHECKED_KEYS = (
    *("image", "build", "gpus", "deploy", "runtime", "devices", "privileged", "shm_size", "ipc"),
    *("volumes", "volumes_from", "tmpfs", "secrets", "configs", "working_dir"),
    *("ports", "network_mode", "post_start", "healthcheck", "expose"),
    *("user", "read_only", "env_file", "labels", "mem_limit"),
)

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
_GLOBAL_SWITCHES = "-D", "--debug", "--tls", "--tlsverify", "-r", "--remote"
_NAMES_OPTIONS = re.compile(r"args|opts|options|flags|mounts|env|vol|gpu|devices", re.IGNORECASE)


def inside_container(search: Search, run: DockerRun, outer: FoundStart) -> FoundStart:
    """Return the start inside the container, which gets only the variables that --env names."""
    env = {}
    for name, value in (
        given.partition("=") for option, given, _ in run.options if option == "env" and given
    ):
        passed = outer.env[name.text].value if name.text in outer.env else name.gap(Variable(name.text))
        env[name.text] = Assignment(name, value or passed)
    _check_conflicts(search, run)
    kind, keys = "docker run" if outer.kind == "script" else outer.kind, _container_keys(search, run)
    outer = outer._replace(reinstalled=False, pinned=None)
    return outer._replace(kind=kind, env=env, image=run.image, container=keys, run=run)


def _check_conflicts(search: Search, run: DockerRun) -> None:
    """Report options that Docker's client refuses together. Other engines have other rules."""
    flags = [
        Flag(f"--{name}", value.known if value else "true", word.at) for name, value, word in run.options
    ]
    try:
        check_flags(flags if run.engine.by_default.endswith("docker") else [])
    except SpecError as error:
        search.problems += error.problems


def _gpus(search: Search, run: DockerRun) -> Any:
    values = [value for name, value, _ in run.options if name == "gpus" and value]
    try:
        # Podman's option of this name takes a list of devices.
        return "all" if "podman" in run.engine.by_default else requested_gpus(values)
    except SpecError as error:
        search.problems += error.problems
        return "all"


def _container_keys(search: Search, run: DockerRun) -> dict[str, Item]:
    keys, gpus = {"image": Item(run.image.parts, run.image.at)}, _gpus(search, run)
    for name, value, written in run.options:
        key = COMPOSE_KEYS.get(name, name)
        data: Any = value.parts if value else True
        if not name:
            return {}
        if name in ("publish-all", "pod"):
            key, data = ("ports", None) if name == "publish-all" else ("network_mode", ("host",))
        if name == "mount" and value:
            target = re.search(r"(?:^|,)(?:target|dst|destination)=([^,]*)", value.text)
            key, data = "volumes", value.group(target, 1).parts if target else data
        elif name.startswith("health-"):
            field = "test" if name == "health-cmd" else name.removeprefix("health-").replace("-", "_")
            keys.setdefault("healthcheck", Item({}, written.at)).data[field] = data
            continue
        elif name == "gpus":
            data = gpus
        if key in CHECKED_KEYS and key in LIST_KEYS:
            keys.setdefault(key, Item([], written.at)).data.append(data)
        elif key in CHECKED_KEYS:
            keys[key] = Item(data, written.at)
    if "read_only" in keys and "podman" in run.engine.by_default:
        # Podman keeps the temporary folders writable.
        keys.setdefault("tmpfs", Item([], keys["read_only"].at)).data.extend([("/tmp",), ("/var/tmp",)])
    return keys


def read_docker_run(words: Sequence[Traced]) -> DockerRun | None:
    """Parse a command whose first word is the engine. Return None if it is no `run`, or has no image."""
    index = 1
    while index < len(words) and (option := words[index].text).startswith("-"):
        index += 1 + ("=" not in option and option not in _GLOBAL_SWITCHES)
    index += [word.text for word in words[index : index + 1]] == ["container"]
    if index >= len(words) or words[index].text not in ("run", "create"):
        return None
    options, rest = list[DockerOption](), list(reversed(words[index + 1 :]))
    while rest:
        word = rest.pop()
        if not word.text.startswith("-"):
            if _is_image(word, rest):
                return DockerRun(words[0], options, word, rest[::-1])
            options.append(DockerOption("", word, word))
        elif word.text.startswith("--"):
            name, value = word[2:].partition("=")
            takes_next = value is None and name.text not in _WITHOUT_VALUE and rest
            options.append(DockerOption(name.text, rest.pop() if takes_next else value, word))
        else:
            for place, letter in enumerate(word.text[1:], 2):
                long = _SHORT.get(letter, letter)
                if long not in _WITHOUT_VALUE:
                    attached = word[place:].sub("^=", lambda _: "")
                    options.append(
                        DockerOption(long, attached if attached.text or not rest else rest.pop(), word)
                    )
                    break
                options.append(DockerOption(long, None, word))
    return None


def _is_image(word: Traced, rest: Sequence[Traced]) -> bool:
    """Tell whether the first word that is no option is the image, and not a variable that holds options."""
    if word.by_default.strip(GAP):
        return True
    name = "".join(gap.variable.name for _, gap in word.gaps())
    if re.search("image|img", name, re.IGNORECASE):
        return True
    later = any(
        re.search(r"vllm[\w-]*[:/]", other.by_default)
        or any("IMAGE" in name for name in other.variable_names())
        for other in rest
    )
    return not later and not _NAMES_OPTIONS.search(name)
