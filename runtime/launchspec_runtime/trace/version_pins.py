"""Find the package versions that a capture runs on, and check them against the spec's pins."""

from __future__ import annotations

import importlib.util
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from launchspec_runtime.startup.recorded import version_of
from launchspec_runtime.trace.model import CaptureError

_PINNED = {
    "vllm": "vllm_version",
    "vllm-commit": "vllm_source_commit",
    "torch": "torch_version",
    "transformers": "transformers_version",
}


def installed_versions(with_vllm: bool) -> dict[str, str | None]:
    """Return the packages' versions without importing them, so that a mismatch is refused at once."""
    versions = {f"{name}_version": version_of(name) for name in ("torch", "transformers")}
    if with_vllm:
        version = version_of("vllm")
        versions |= {"vllm_version": version, "vllm_source_commit": _vllm_commit() or commit_in(version)}
    return versions


def commit_in(version: str | None) -> str | None:
    """Return the commit in the version of a build from source, as in 0.20.1.dev3+g88d34c640."""
    match = re.search(r"[+.]g([0-9a-f]{7,40})\b", version or "")
    return match[1] if match else None


def check_pins(pins: Mapping[str, str], versions: Mapping[str, str | None], source: str) -> None:
    for pin, wanted in pins.items():
        found = versions.get(_PINNED.get(pin, pin))
        if found is None:
            problem = f"the {source} source has none to compare"
        elif _matches(pin, wanted.lower(), found.lower()):
            continue
        else:
            problem = f"this is {found}"
        raise CaptureError(
            f"the trace pins {pin} {wanted}, but {problem}",
            "run the pinned version, change the pin, or pass --ignore-pins",
        )


def _matches(pin: str, wanted: str, found: str) -> bool:
    if pin == "vllm-commit":
        return wanted.startswith(found) or found.startswith(wanted)
    return wanted in (found, found.partition("+")[0])


def _vllm_commit() -> str | None:
    spec = importlib.util.find_spec("vllm")
    if spec is None or spec.origin is None:
        return None
    package = Path(spec.origin).parent
    try:
        # A checkout may have moved on since it was built.
        if (package.parent / ".git").exists() and (package.parent / "csrc").is_dir():
            command = ["git", "-C", str(package.parent), "rev-parse", "HEAD"]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
        match = re.search(r"commit_id = ['\"]g([0-9a-f]+)", (package / "_version.py").read_text())
    except (OSError, subprocess.CalledProcessError):
        return None
    return match[1] if match else None
