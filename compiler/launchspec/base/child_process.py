"""Run another program, such as a Python that has vLLM, and capture its output."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from launchspec.base.secrets import mask
from launchspec_runtime import lifeline

_DRAIN_SECONDS = 2
_CALL_MAIN = """
import importlib.util, sys
folder, argument = sys.argv[1:]
spec = importlib.util.spec_from_file_location("{name}", folder + "/__init__.py")
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("{name}.main").main(argument)
"""


def main_command(python: str, package: Path, argument: str) -> list[str]:
    """Build the command that calls `main.main(argument)` of one of launchspec's packages.

    The package is loaded under a name of its own, since that Python need not have launchspec.
    """
    return [python, "-c", _CALL_MAIN.format(name=f"launchspec_{package.name}"), str(package), argument]


def run_captured(
    command: Sequence[str], *, timeout: float | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run a command with no input, and capture its output as text. It ends if this process is killed.

    `options` are those of subprocess.Popen.
    """
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with lifeline.popen(command, text=True, errors="replace", **streams, **options) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


@contextlib.contextmanager
def masked_child_output(stdout: int = 2) -> Iterator[None]:
    """Mask what children and libraries write to descriptors 1 and 2. `stdout` is where the former goes."""
    with contextlib.ExitStack() as restore:
        for numbers in [(2, 1)] if stdout == 2 else [(2,), (1,)]:
            restore.enter_context(_masked_descriptors(numbers))
        yield


@contextlib.contextmanager
def _masked_descriptors(numbers: tuple[int, ...]) -> Iterator[None]:
    """Point the descriptors at one pipe, whose lines are masked and written to where the first one led."""
    sys.stdout.flush()
    saved = {number: os.dup(number) for number in numbers}
    reading, writing = os.pipe()
    copier = threading.Thread(target=_copy_masked, args=(reading, os.dup(numbers[0])), daemon=True)
    copier.start()
    for number in numbers:
        os.dup2(writing, number)
    os.close(writing)
    try:
        yield
    finally:
        sys.stdout.flush()
        for number, original in saved.items():
            os.dup2(original, number)
            os.close(original)
        # A child that is still running holds the pipe open.
        copier.join(timeout=_DRAIN_SECONDS)


def _copy_masked(source: int, destination: int) -> None:
    options: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}
    with (
        open(source, **options) as lines,
        contextlib.suppress(BrokenPipeError),
        open(destination, "w", **options) as out,
    ):
        for line in lines:
            print(mask(line), end="", file=out, flush=True)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
