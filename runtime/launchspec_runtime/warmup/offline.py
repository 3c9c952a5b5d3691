"""Compile for a named device class on a machine without a GPU, such as one that builds an image."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from launchspec_runtime.import_hooks import when_imported
from launchspec_runtime.warmup.table import WarmupError

_LIBCUDA = "libcuda.so.1"
_CUDA_ERROR_STUB_LIBRARY = 34
# Shared memory per block in KiB, by which FLA picks its tiles. Other capabilities have 99.
_SHARED_KIB = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 101: 227, 103: 227, 110: 227}


def pretend(device_class: str) -> None:
    """Make this process see one GPU of that class, on which kernels compile but do not run.

    Call it before the kernels' modules are imported: they query the GPU, and without one they define other
    kernels or none. It cannot be undone.
    """
    named = re.fullmatch(r"cuda[:-]sm(\d{2,3})", device_class)
    if named is None:
        raise WarmupError(f'cannot compile for "{device_class}" without its GPU; name one such as cuda:sm90')
    capability = int(named[1])
    from triton.backends import backends
    from triton.runtime import driver

    driver.set_active(OfflineDriver(capability))
    # vLLM replaces Triton with a placeholder unless exactly one driver reports that it is active.
    for name, backend in backends.items():
        backend.driver.is_active = staticmethod(lambda active=name == "nvidia": active)
    when_imported("torch", lambda torch: _patch_torch(torch, capability))


def is_pretending() -> bool:
    from triton.runtime import driver

    return isinstance(driver.active, OfflineDriver)


class OfflineDriver:
    def __init__(self, capability: int) -> None:
        from triton.backends.compiler import GPUTarget

        self._target = GPUTarget("cuda", capability, 32)
        self.utils, self.launcher_cls = self.c_modules()
        self.utils.load_binary = lambda *_: (0, 0, 0, 0, 1024)
        self.utils.get_device_properties = lambda _device: {
            "max_shared_mem": _SHARED_KIB.get(capability, 99) * 1024,
            "multiprocessor_count": 1,
        }

    def c_modules(self) -> tuple[Any, Any]:
        """Build Triton's utilities and launcher into the cache, so that a first start needs no compiler."""
        from triton.backends.nvidia.driver import CudaLauncher, CudaUtils

        self._stub = _provide_libcuda()
        return SimpleNamespace(**vars(CudaUtils())), CudaLauncher

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_active_torch_device(self) -> str:
        return "cpu"


def _provide_libcuda() -> tempfile.TemporaryDirectory[str] | None:
    """Build a stub of the CUDA driver library if it is absent, since Triton's C modules link against it."""
    from triton.backends.nvidia import driver

    try:
        driver.libcuda_dirs()
        return None
    except (AssertionError, OSError, subprocess.CalledProcessError):
        pass
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        raise WarmupError("Triton needs a C compiler to build its launchers; install gcc, or set CC")
    header = Path(driver.include_dirs[0], "cuda.h").read_text(errors="replace")
    names = sorted(set(re.findall(r"\bcu[A-Z]\w+", header)))
    source = "".join(f"int {name}(void) {{ return {_CUDA_ERROR_STUB_LIBRARY}; }}\n" for name in names)
    folder = tempfile.TemporaryDirectory(prefix="launchspec-libcuda-")
    library = os.path.join(folder.name, _LIBCUDA)
    command = [compiler, "-xc", "-", "-shared", "-fPIC", f"-Wl,-soname,{_LIBCUDA}", "-o", library]
    try:
        subprocess.run(command, input=source.encode(), check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise WarmupError(f"{compiler} cannot build a stand-in for {_LIBCUDA}: {error}") from None
    ctypes.CDLL(library)
    os.environ["TRITON_LIBCUDA_PATH"] = folder.name
    return folder


def _patch_torch(torch: Any, capability: int) -> None:
    torch.cuda.get_device_capability = lambda device=None: divmod(capability, 10)
    torch.cuda.get_device_name = lambda device=None: f"NVIDIA sm{capability}"
    torch.cuda.device_count = lambda: 1
