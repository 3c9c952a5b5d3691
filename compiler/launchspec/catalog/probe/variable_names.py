"""Find the VLLM_* names that vLLM reads outside `vllm.envs`: in Python, in C++ and in its Rust frontend."""

import mmap
import re
from collections.abc import Collection, Iterator
from pathlib import Path

# The suffix of a compiled file that was unpacked only to be searched.
UNLOADED = ".unloaded"
_READ_DIRECTLY = re.compile(
    rb"""(?:getenv\(|environ\.get\(|environ\[)\s*["'](VLLM_[A-Z0-9_]+)["'](?!\]\s*=[^=])"""
)
_CONSTANT = re.compile(rb"""^(\w+)(?:: \w+)? = \(?\s*["'](VLLM_[A-Z0-9_]+)["']""", re.MULTILINE)
_C_STRING = re.compile(rb"VLLM_(?<=\0VLLM_)[A-Z0-9_]+(?=\0)")
_RUST_STRING = re.compile(rb"(VLLM_(?:(?!VLLM_)[A-Z0-9_])+)([a-z]*)")


def is_compiled(path: str) -> bool:
    """Check that a file of the wheel is one of vLLM's own libraries or programs."""
    return bool(re.fullmatch(r"vllm/(_[\w.]+\.so|vllm-rs)", path))


def names_in(package: Path, declared: Collection[str]) -> set[str]:
    """Return the names that the package reads. `declared` has those of `vllm.envs`."""
    names = {name for path in package.rglob("*.py") for name in _in_python(path.read_bytes())}
    for path in sorted(package.iterdir()):
        if is_compiled(f"vllm/{path.name.removesuffix(UNLOADED)}") and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
                names.update(name.decode() for name in _C_STRING.findall(code))
                if ".so" not in path.suffixes:
                    names.update(_in_rust(code, {*declared, *names}))
    return names


def _in_python(source: bytes) -> Iterator[str]:
    yield from (name.decode() for name in _READ_DIRECTLY.findall(source))
    for constant, name in _CONSTANT.findall(source):
        if constant.endswith(b"_ENV") or re.search(
            rb"(getenv\(|environ\.get\(|environ\[)\s*" + constant, source
        ):
            yield name.decode()


def _in_rust(code: mmap.mmap, known: set[str]) -> set[str]:
    """Find names in a Rust program. Its strings have no terminator, so a name may run into the next."""
    runs = set()
    for run, rest in _RUST_STRING.findall(code):
        # In VLLM_DEBUGCommand, the C belongs to a word that other messages have too.
        starts_a_word = len(rest) > 2 and code.find(b" %s%s " % (run[-1:].lower(), rest), 0) >= 0
        runs.add((run[:-1] if starts_a_word else run).decode())
    return {run for run in runs if not any(run.startswith(name) for name in (runs | known) - {run})}
