"""The resolved kernel choices, with shared entries and defaults filled in."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from launchspec.base.problems import Position
from launchspec.base.rules import Rule

ANY_DEVICE = "any"
VERSIONS = ("fla", "triton", "vllm")
FACTS = ("repo", "revision", *VERSIONS)  # what a spec may state about a recording
CONFIG_FIELDS = ("kwargs", "num_warps", "num_stages", "num_ctas", "maxnreg", "ir_override", "pre_hook")
DTYPES = {
    "bf16": "torch.bfloat16",
    "f16": "torch.float16",
    "f32": "torch.float32",
    "f64": "torch.float64",
    "f8e4m3": "torch.float8_e4m3fn",
    "f8e5m2": "torch.float8_e5m2",
    "i8": "torch.int8",
    "i16": "torch.int16",
    "i32": "torch.int32",
    "i64": "torch.int64",
    "u8": "torch.uint8",
    "bool": "torch.bool",
}

Config = Mapping[str, Any]


class KernelEntry(NamedTuple):
    """The config that a kernel gets for one autotune key."""

    key: list[Any] | None  # None for the kernel's default entry
    config: Config
    at: Position


class Kernel(NamedTuple):
    entries: tuple[KernelEntry, ...]
    default: KernelEntry | None
    at: Position

    @property
    def entries_and_default(self) -> tuple[KernelEntry, ...]:
        return (*self.entries, self.default) if self.default else self.entries


class KernelChoice(NamedTuple):
    """One model's choices on one device class."""

    model: str
    device: str
    kernels: Mapping[str, Kernel]
    at: Position
    fla: str | None = None
    triton: str | None = None
    vllm: str | None = None
    repo: str | None = None
    revision: str | None = None

    @property
    def folder(self) -> str:
        return f"fla/{self.device.replace(':', '-')}/{self.model}"


KernelSet = tuple[KernelChoice, ...]


def canonical(value: object) -> str:
    """Return the JSON text that FLA hashes. Compare this, since Python counts true, 1 and 1.0 as equal."""
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def check_device(device: str, at: Position) -> None:
    """Refuse a device class that is not spelled as the runtime reports it, since it would never match."""
    if not re.fullmatch(r"any|cuda:sm\d+|rocm:gfx\w+|(?!cuda:|rocm:)[a-z0-9]+:[\w.]{1,60}", device, re.ASCII):
        raise Rule.BAD_KERNELS.error(
            f"{device!r} is not a device class", at, hint="write one such as cuda:sm90 or rocm:gfx942"
        )
