"""Translate Compose's service keys into flags of `docker run`. A key with no equivalent is an error."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

from launchspec.base.late_text import Parts, Variable, join_parts, literal_text
from launchspec.base.units import duration_seconds
from launchspec.base.value_text import to_parts
from launchspec.pipeline.render.container import MOUNT_KEYS, Unsupported, read_gpus
from launchspec.pipeline.resolve.launch.model import Value

# The script's own folder, against which relative paths are resolved.
HERE = Variable("_launchspec_here")

_SAME_NAME = (
    "cgroup_parent", "cpu_period", "cpu_quota", "cpu_rt_period", "cpu_rt_runtime", "cpu_shares", "cpus",
    "domainname", "hostname", "ipc", "isolation", "mac_address", "oom_score_adj", "pid", "pids_limit",
    "platform", "restart", "runtime", "shm_size", "stop_signal", "user", "uts", "cap_add", "cap_drop", "dns",
    "dns_search", "expose", "group_add", "security_opt", "tmpfs", "volumes_from",
)  # fmt: skip
# Key to flag. The value, or each item of a list, follows the flag unchanged.
VALUE_FLAGS = {key: key.replace("_", "-") for key in _SAME_NAME} | {
    "container_name": "name", "working_dir": "workdir", "userns_mode": "userns", "network_mode": "network",
    "networks": "network", "mem_limit": "memory", "mem_reservation": "memory-reservation",
    "cgroup": "cgroupns", "memswap_limit": "memory-swap", "mem_swappiness": "memory-swappiness",
    "cpuset": "cpuset-cpus", "ports": "publish", "devices": "device", "dns_opt": "dns-option",
    "links": "link", "device_cgroup_rules": "device-cgroup-rule",
}  # fmt: skip
BOOLEAN_FLAGS = {
    "privileged": "privileged", "read_only": "read-only", "init": "init", "tty": "tty",
    "stdin_open": "interactive", "oom_kill_disable": "oom-kill-disable",
}  # fmt: skip
# The value is a mapping, or a list of NAME=VALUE.
PAIR_FLAGS = {
    "labels": "label", "annotations": "annotation", "sysctls": "sysctl", "storage_opt": "storage-opt",
    "extra_hosts": "add-host",
}  # fmt: skip
PATH_FLAGS = {"volumes": "volume", "env_file": "env-file", "label_file": "label-file"}
_HEALTH = "interval", "timeout", "retries", "start_period", "start_interval"
_PULL_POLICIES = {"always": "always", "never": "never", "missing": "missing", "if_not_present": "missing"}


def flag_words(key: str, value: Value) -> list[Parts]:
    return [word for flag, *rest in _flags(key, value.data, value) for word in ((f"--{flag}",), *rest)]


def _flags(key: str, data: Any, value: Value) -> Iterator[tuple[Any, ...]]:
    items = data if isinstance(data, list) else [data]
    match key, data:
        case _ if key in VALUE_FLAGS:
            yield from ((VALUE_FLAGS[key], _text(item)) for item in items)
        case _, bool() if key in BOOLEAN_FLAGS:
            yield from [(BOOLEAN_FLAGS[key],)] * data
        case _, dict() if key in PAIR_FLAGS:
            yield from ((PAIR_FLAGS[key], _text(name, "=", item)) for name, item in data.items())
        case _ if key in PAIR_FLAGS:
            yield from ((PAIR_FLAGS[key], _text(item)) for item in items)
        case _ if key in PATH_FLAGS:
            yield from (_path_flag(key, item) for item in items)
        case "gpus", _:
            gpus = read_gpus(data, value.at) if literal_text(value.parts) is not None else data
            if isinstance(gpus, list):
                # Docker reads this value as CSV, so the quotes are part of it.
                yield "gpus", _text('"device=', *[piece for gpu in gpus for piece in (",", gpu)][1:], '"')
            elif gpus:
                yield "gpus", _text(gpus)
        case "ulimits", dict():
            for name, limit in data.items():
                both = [limit.get("soft"), ":", limit.get("hard")] if isinstance(limit, dict) else [limit]
                yield "ulimit", _text(name, "=", *both)
        case "stop_grace_period", str() if (seconds := duration_seconds(data)) is not None:
            yield "stop-timeout", _text(seconds)
        case "pull_policy", str() if data in _PULL_POLICIES:
            yield "pull", _text(_PULL_POLICIES[data])
        case "logging", dict() if data.keys() <= {"driver", "options"} and isinstance(
            data.get("options", {}), dict
        ):
            yield from [("log-driver", _text(data["driver"]))] if "driver" in data else ()
            yield from (("log-opt", _text(name, "=", item)) for name, item in data.get("options", {}).items())
        case "healthcheck", dict() if data.keys() <= {"test", "disable", *_HEALTH}:
            yield from _health_flags(data)
        case "deploy", _:
            raise Unsupported("use gpus, cpus and mem_limit")
        case _:
            raise Unsupported("docker run has no such flag, or not with this value")


def _text(*pieces: Any) -> Parts:
    if any(piece is None or isinstance(piece, dict | list) for piece in pieces):
        raise Unsupported("it reads only the short form, as text")
    return join_parts(part for piece in pieces for part in to_parts(piece))


def _path_flag(key: str, item: Any) -> tuple[str, Parts]:
    match item:
        case {"type": "bind" | "volume" as kind, "target": target, **rest} if rest.keys() <= MOUNT_KEYS:
            source = (
                (",source=", *_host_source(_text(rest["source"]), kind == "bind")) if "source" in rest else ()
            )
            mode = ",readonly" if rest.get("read_only") is True else ""
            return "mount", join_parts((f"type={kind}", *source, ",target=", *_text(target), mode))
    return PATH_FLAGS[key], _host_source(_text(item), key != "volumes")


def _host_source(path: Parts, is_path: bool) -> Parts:
    """Resolve a source as Compose does. Unless `is_path`, a bare name is that of a volume."""
    first = path[0] if path else None
    if not isinstance(first, str) or first.startswith("/"):
        return path
    if first.startswith("~"):
        return join_parts((Variable("HOME"), first[1:], *path[1:]))
    return join_parts((HERE, "/", *path)) if is_path or first.startswith(".") else path


def _health_flags(check: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    match check.get("test"):
        case test if check.get("disable") is True or test == ["NONE"]:
            yield ("no-healthcheck",)
            return
        case ["CMD-SHELL", command]:
            yield "health-cmd", _text(command)
        case ["CMD", *words] if all(isinstance(word, str) for word in words):
            yield "health-cmd", _text(shlex.join(words))
        case command if command is not None:
            yield "health-cmd", _text(command)
    yield from ((f"health-{key.replace('_', '-')}", _text(check[key])) for key in _HEALTH if key in check)
