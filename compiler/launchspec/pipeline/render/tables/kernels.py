"""Render kernel choices as the folders that FLA_CONFIG_DIR points to."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from launchspec.pipeline.render.output import HEADER, Output
from launchspec.pipeline.resolve.kinds import kernel_model
from launchspec.pipeline.resolve.kinds.kernel_model import Kernel, KernelChoice, KernelSet

RECORD_FILE = ".recorded"
RECORD_FORMAT = 1


def render_all(resolved: Mapping[str, KernelSet]) -> Iterator[Output]:
    for kernel_set in resolved.values():
        for choice in kernel_set:
            for name, kernel in choice.kernels.items():
                yield Output(f"{choice.folder}/{name}.json", render_kernel(name, kernel), kernel.at)
            yield Output(f"{choice.folder}/{RECORD_FILE}", _render_record(choice), choice.at)


def key_hash(key: object) -> str:
    """Hash an autotune key as FLA does to look up its entry."""
    return hashlib.md5(kernel_model.canonical(key).encode(), usedforsecurity=False).hexdigest()


def render_kernel(name: str, kernel: Kernel) -> bytes:
    data: dict[str, Any] = {"kernel_name": name}
    if kernel.entries:
        data["autotune_entries"] = {
            key_hash(entry.key): {"autotune_key": entry.key, "config": entry.config}
            for entry in kernel.entries
        }
    if kernel.default:
        data["default_config"] = kernel.default.config
    return json.dumps(data, sort_keys=True).encode()


def _render_record(choice: KernelChoice) -> bytes:
    """Render the file that says where the choices were recorded. FLA's own files have no field for that."""
    facts = {
        "format": RECORD_FORMAT,
        "device": None if choice.device == kernel_model.ANY_DEVICE else choice.device,
        **{name: getattr(choice, name) for name in kernel_model.VERSIONS},
    }
    known = {name: value for name, value in facts.items() if value is not None}
    return f"# {HEADER}: where these choices were recorded.\n{json.dumps(known)}\n".encode()
