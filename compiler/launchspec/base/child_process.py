"""Run another program, such as a Python that has vLLM, and capture its output."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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


def run_captured(command: Sequence[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a command with no input, and capture its output as text. `options` are those of subprocess.run."""
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", **options
    )
