"""The stand-in GPU: what NVML, torch and Triton say of it, and the count of its memory."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import psutil
import torch

from . import stub_libraries

MIB = 2**20
GIB = 2**30
_BLOCK = 512  # what torch's allocator rounds up to
# What the system itself keeps of a memory that it shares with the GPU.
_SYSTEM_SHARE = 3 * GIB


class _Storage(NamedTuple):
    size: int
    number: int
    reference: object  # a weak one, which says when it is freed


class Gpu:
    """A card and what is on it."""

    def __init__(self) -> None:
        self.card: dict[str, Any] = {}
        self.asked: set[str] = set()  # the facts of the card that were read
        self.count = 1
        self.live = 0
        self.peak = 0
        self.taken = 0  # storages, ever
        self._storages: dict[int, _Storage] = {}

    def fact(self, name: str) -> Any:
        self.asked.add(name)
        return self.card[name]

    @property
    def capability(self) -> tuple[int, int]:
        major, minor = self.fact("capability")
        return major, minor

    @property
    def total(self) -> int:
        return int(self.fact("memory_bytes"))

    @property
    def room(self) -> int:
        """What is free once CUDA has started."""
        # A CUDA context grows with the multiprocessors, to 520 MiB on an H100. For cards of other
        # kinds this is a low guess, so that it refuses nothing.
        each = 3.9 if self.capability[0] in (9, 10) else 2.5
        context = int(each * self.fact("multiprocessors") * MIB)
        return self.total - context - _SYSTEM_SHARE * bool(self.fact("integrated"))

    @property
    def free(self) -> int:
        """It may be negative: no allocation fails, so that a refusal can say how much is needed in all."""
        return self.room - self.live

    def holds(self, tensor: Any) -> bool:
        """Whether a meta tensor stands for one on the GPU. vLLM also has meta tensors of its own."""
        return tensor.untyped_storage()._cdata in self._storages

    def take(self, tensor: Any, takes_memory: bool = True) -> None:
        """Put a meta tensor on the GPU, until its storage is freed."""
        storage = tensor.untyped_storage()
        key = storage._cdata
        if key in self._storages:
            return
        size = -(-storage.nbytes() // _BLOCK) * _BLOCK if takes_memory else 0

        def release(_: object) -> None:
            self.live -= self._storages.pop(key).size

        self.taken += 1
        self._storages[key] = _Storage(size, self.taken, weakref.ref(storage, release))
        self.live += size
        self.peak = max(self.peak, self.live)

    def stop_counting(self, since: int) -> None:
        """Have the storages that were taken after that many take no memory."""
        for key, storage in list(self._storages.items()):
            if storage.number > since and key in self._storages:
                self._storages[key] = storage._replace(size=0)
                self.live -= storage.size

    def reset_peak(self, *device: object, **named: object) -> None:
        self.peak = self.live


GPU = Gpu()


def returning(value: object) -> Callable[..., Any]:
    """A function that takes anything, and does nothing but return this."""
    return lambda *arguments, **keywords: value


def _asking(answer: Callable[[], object]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: answer()


class _Idle:
    """A stream, an event, a graph or a scope: all work is done as soon as it is asked for."""

    cuda_stream = 0
    device = torch.device("cuda:0")

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __enter__(self) -> _Idle:
        return self

    def __exit__(self, *details: object) -> None:
        return None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return returning(True)


class _Properties:
    """What `torch.cuda.get_device_properties` gives. A fact counts as asked only once it is read."""

    name = property(lambda _: GPU.fact("device_name"))
    major = property(lambda _: GPU.capability[0])
    minor = property(lambda _: GPU.capability[1])
    total_memory = property(lambda _: GPU.total)
    multi_processor_count = property(lambda _: GPU.fact("multiprocessors"))
    is_integrated = property(lambda _: GPU.fact("integrated"))
    shared_memory_per_block_optin = property(lambda _: GPU.fact("shared_memory_bytes"))
    shared_memory_per_multiprocessor = property(lambda _: GPU.fact("shared_memory_bytes") + 1024)
    shared_memory_per_block = 48 * 1024
    max_threads_per_multi_processor = 2048
    L2_cache_size = 50 * MIB
    warp_size = 32
    uuid = "GPU-0"


def answer_for_cuda() -> None:
    _answer_for_nvml()
    _answer_for_torch()


def _answer_for_nvml() -> None:
    stub_libraries.ANSWERS.update(
        nvmlDeviceGetCount=_asking(lambda: GPU.count),
        nvmlDeviceGetCudaComputeCapability=_asking(lambda: GPU.capability),
        nvmlDeviceGetName=_asking(lambda: GPU.fact("device_name")),
        nvmlDeviceGetMemoryInfo=_asking(lambda: SimpleNamespace(total=GPU.total, free=GPU.free)),
        nvmlDeviceGetUUID=returning("GPU-0"),
        nvmlSystemGetConfComputeState=returning(SimpleNamespace(ccFeature=0)),
    )


def _answer_for_torch() -> None:
    def statistics() -> dict[str, int]:
        kinds = "allocated_bytes", "reserved_bytes"
        return {f"{kind}.all.{when}": size for kind in kinds for when, size in _now_and_peak()}

    idle = "Stream Event stream current_stream default_stream device_index CUDAGraph graph"
    silent = "set_device set_device_index set_stream synchronize empty_cache manual_seed_all _lazy_init init"
    answers: dict[str, object] = {
        **dict.fromkeys(idle.split(), _Idle),
        **dict.fromkeys(silent.split(), returning(None)),
        **dict.fromkeys(("current_device", "current_device_index"), returning(0)),
        **dict.fromkeys(("device_count", "_device_count_nvml"), _asking(lambda: GPU.count)),
        **dict.fromkeys(("mem_get_info", "get_memory_info"), _asking(lambda: (GPU.free, GPU.total))),
        **dict.fromkeys(("memory_allocated", "memory_reserved"), _asking(lambda: GPU.live)),
        **dict.fromkeys(("max_memory_allocated", "max_memory_reserved"), _asking(lambda: GPU.peak)),
        "memory_stats": _asking(statistics),
        "reset_peak_memory_stats": GPU.reset_peak,
        "get_device_capability": _asking(lambda: GPU.capability),
        "get_device_name": _asking(lambda: GPU.fact("device_name")),
        "get_device_properties": returning(_Properties()),
        "is_bf16_supported": _asking(lambda: GPU.capability >= (8, 0)),
        "is_available": lambda: stub_libraries.called_by_vllm(),
        "is_current_stream_capturing": returning(False),
        "graph_pool_handle": returning((0, 1)),
        "_is_compiled": returning(True),
    }
    for module in torch.cuda, torch.accelerator:
        vars(module).update(answers)
    torch.cuda.device = torch.Stream = torch.Event = _Idle
    torch.version.cuda = "13.0"
    torch._C._accelerator_setAllocatorSettings = returning(None)
    torch._C._cuda_getAllocatorBackend = returning("native")

    generator = torch.Generator

    class AnyGenerator(generator):  # type: ignore[misc,valid-type]
        def __new__(cls, device: object = None) -> Any:
            return generator()

    torch.Generator = AnyGenerator
    # vLLM asks the host how much is free where the two share their memory. This host's figure means nothing.
    psutil.virtual_memory = lambda: (
        SimpleNamespace(total=GPU.total, available=GPU.free)
        if GPU.fact("integrated")
        else SimpleNamespace(total=2**42, available=2**42)
    )


def _now_and_peak() -> tuple[tuple[str, int], ...]:
    return ("current", GPU.live), ("peak", GPU.peak)


def answer_for_triton() -> None:
    """Triton has an active driver, and a kernel's launch does nothing."""
    unset = lambda name, default=None: default  # noqa: E731
    stub_libraries.ANSWERS.update(getenv=unset, getenv_bool=unset)
    import triton
    from triton.backends import backends
    from triton.backends.compiler import GPUTarget
    from triton.runtime.autotuner import Autotuner, Heuristics

    def properties(device: object) -> dict[str, int]:
        shared, multiprocessors = GPU.fact("shared_memory_bytes"), GPU.fact("multiprocessors")
        return {"max_shared_mem": shared, "multiprocessor_count": multiprocessors}

    for name, backend in backends.items():
        backend.driver.is_active = staticmethod(returning(name == "nvidia"))
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", GPU.capability[0] * 10 + GPU.capability[1], 32),
        get_current_device=returning(0),
        get_active_torch_device=returning(_Idle.device),
        get_benchmarker=returning(None),
        utils=SimpleNamespace(get_device_properties=properties),
    )
    triton.runtime.driver.set_active(driver)
    for kind in triton.JITFunction, Autotuner, Heuristics:
        kind.run = returning(None)
