"""Source a launch file in a real shell, and see what it left behind."""

import os
import shutil
import subprocess
from typing import NamedTuple

import pytest

SHELLS = {
    "bash": ["bash", "--norc"],
    "bash -eu": ["bash", "--norc", "-eu", "-o", "pipefail"],
    "dash": ["dash"],
    "dash -eu": ["dash", "-eu"],
    "busybox": ["busybox", "sh"],
}


def every_shell(names=SHELLS):
    """Parametrize a test over these shells. Only bash is taken to be on every machine."""
    marks = {name: () if name.startswith("bash") else pytest.mark.services for name in names}
    return pytest.mark.parametrize("shell", [pytest.param(name, marks=marks[name]) for name in names])


class Sourced(NamedTuple):
    status: int
    variables: dict  # those asked for that are set
    exported: dict  # what changed in a child's environment
    err: str


def run(script, shell="bash", env=None, arguments=()):
    if not shutil.which(SHELLS[shell][0]):
        pytest.skip(f"{SHELLS[shell][0]} is not installed")
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", **(env or {})}
    command = [*SHELLS[shell], "-c", script, "test", *map(str, arguments)]
    return subprocess.run(
        command, env=environment, capture_output=True, stdin=subprocess.DEVNULL, timeout=120
    )


def dump(names):
    """Shell that prints NAME=value, ended by NUL, for each name that is set."""
    return "\n".join(f'if [ -n "${{{name}+x}}" ]; then printf "%s\\0" "{name}=${name}"; fi' for name in names)


def pairs(data):
    return dict(item.decode().split("=", 1) for item in data.split(b"\0") if item)


def source(path, names=(), shell="bash", env=None, before=""):
    # The file is not sourced in a condition, where `set -e` would be ignored.
    script = f"""{before}
        env -0; printf '\\0\\0'
        . "$1"
        printf '%s\\0\\0\\0' "$?"
        {dump(names)}
        printf '\\0\\0'; env -0"""
    done = run(script, shell, env, [path])
    first, _, rest = done.stdout.partition(b"\0\0\0")
    if not rest:
        return Sourced(done.returncode, {}, {}, done.stderr.decode())
    status, _, rest = rest.partition(b"\0\0\0")
    variables, _, last = rest.rpartition(b"\0\0")
    start = pairs(first)
    exported = {
        name: value
        for name, value in pairs(last).items()
        if start.get(name) != value and name not in ("_", "SHLVL")
    }
    return Sourced(int(status), pairs(variables), exported, done.stderr.decode())
