"""The GPU cards that a launch can name. The manual lists them, and a test compares it with this table."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

_MIB = 2**20
# The shared memory that a block can opt in to, by compute capability.
_SHARED_MEMORY = {
    (7, 0): 98304,
    (7, 5): 65536,
    (8, 0): 166912,
    (8, 6): 101376,
    (8, 9): 101376,
    (9, 0): 232448,
    (10, 0): 232448,
    (10, 3): 232448,
    (12, 0): 101376,
    (12, 1): 101376,
}
# Words that never distinguish two cards. The digit after SXM is its generation, unless it starts a size.
_FILLER = re.compile(
    r"nvidia|geforce|tesla|quadro|rtx|blackwell|generation|edition|hbm[2-4]e?|sxm(?:[2-6](?!\dg))?"
)


class Card(NamedTuple):
    """A GPU model, as a process sees it."""

    name: str  # as people write it
    device_name: str  # as CUDA and NVML report it
    memory_bytes: int  # the total of torch.cuda.mem_get_info, which is less than nvidia-smi's
    capability: tuple[int, int]
    multiprocessors: int
    shared_memory_bytes: int  # for one block, opted in
    integrated: bool = False  # its memory is the host's


class _Row(NamedTuple):
    name: str
    device_name: str
    sold_as_gb: int
    mebibytes: int  # as CUDA gave it in public logs; it varies a little with the driver
    capability: tuple[int, int]
    multiprocessors: int
    other_names: tuple[str, ...] = ()
    integrated: bool = False

    def card(self) -> Card:
        sizes = self.mebibytes * _MIB, self.capability, self.multiprocessors, _SHARED_MEMORY[self.capability]
        return Card(self.name, self.device_name, *sizes, self.integrated)


_PRO_6000 = tuple(f"RTX PRO 6000 {kind}" for kind in ("Server", "Workstation", "Max-Q", "Max-Q Workstation"))
_ROWS = (
    _Row("T4", "Tesla T4", 16, 14913, (7, 5), 40),
    _Row("V100 16GB", "Tesla V100-SXM2-16GB", 16, 16160, (7, 0), 80, ("V100", "V100 PCIe")),
    _Row("V100 32GB", "Tesla V100-SXM2-32GB", 32, 32494, (7, 0), 80, ("V100", "V100 PCIe")),
    _Row("Quadro RTX 8000", "Quadro RTX 8000", 48, 48601, (7, 5), 72),
    _Row("A10", "NVIDIA A10", 24, 22731, (8, 6), 72),
    _Row("A10G", "NVIDIA A10G", 24, 22587, (8, 6), 80),
    _Row("A40", "NVIDIA A40", 48, 45416, (8, 6), 84),
    _Row("A100 40GB", "NVIDIA A100-SXM4-40GB", 40, 40448, (8, 0), 108, ("A100", "A100 PCIe")),
    _Row("A100 80GB", "NVIDIA A100-SXM4-80GB", 80, 81153, (8, 0), 108, ("A100", "A100 PCIe")),
    _Row("RTX A6000", "NVIDIA RTX A6000", 48, 48550, (8, 6), 84),
    _Row("RTX 3090", "NVIDIA GeForce RTX 3090", 24, 24125, (8, 6), 82),
    _Row("RTX 4090", "NVIDIA GeForce RTX 4090", 24, 24084, (8, 9), 128),
    _Row("RTX 5090", "NVIDIA GeForce RTX 5090", 32, 32113, (12, 0), 170),
    _Row("RTX 6000 Ada", "NVIDIA RTX 6000 Ada Generation", 48, 48622, (8, 9), 142),
    _Row("RTX PRO 6000", "NVIDIA RTX PRO 6000 Blackwell Server Edition", 96, 97250, (12, 0), 188, _PRO_6000),
    _Row("L4", "NVIDIA L4", 24, 22563, (8, 9), 58),
    _Row("L20", "NVIDIA L20", 48, 45457, (8, 9), 92),
    _Row("L40S", "NVIDIA L40S", 48, 45455, (8, 9), 142),
    _Row("H20", "NVIDIA H20", 96, 97285, (9, 0), 78),
    _Row("H100", "NVIDIA H100 80GB HBM3", 80, 81079, (9, 0), 132),
    _Row("H100 PCIe", "NVIDIA H100 PCIe", 80, 81008, (9, 0), 114),
    _Row("H100 NVL", "NVIDIA H100 NVL", 94, 95324, (9, 0), 132),
    _Row("H200", "NVIDIA H200", 141, 143156, (9, 0), 132),
    _Row("B200", "NVIDIA B200", 180, 182632, (10, 0), 148),
    _Row("B300", "NVIDIA B300 SXM6 AC", 288, 274113, (10, 3), 148),
    _Row("GB200", "NVIDIA GB200", 186, 188733, (10, 0), 152),
    _Row("GB10", "NVIDIA GB10", 128, 122570, (12, 1), 48, ("DGX Spark",), integrated=True),
)
CARDS = tuple(row.card() for row in _ROWS)


def find_cards(name: str) -> tuple[Card, ...]:
    """Return the cards with this name: one, none, or several if it leaves out the memory size."""
    return _by_spelling().get(_normalised(name), ())


def unlisted_card(name: str, memory_bytes: int, capability: tuple[int, int]) -> Card:
    """Describe a card that the table lacks. Its other facts are those of the most similar listed card."""

    def distance(card: Card) -> tuple[int, int, int]:
        major, minor = card.capability
        return abs(major - capability[0]), abs(minor - capability[1]), abs(card.memory_bytes - memory_bytes)

    closest = min(CARDS, key=distance)
    return Card(name, name, memory_bytes, capability, closest.multiprocessors, closest.shared_memory_bytes)


def _normalised(name: str) -> str:
    return _FILLER.sub("", re.sub(r"[\W_]+", "", name.casefold()))


@cache
def _by_spelling() -> dict[str, tuple[Card, ...]]:
    found: dict[str, dict[Card, None]] = {}
    for row, card in zip(_ROWS, CARDS, strict=True):
        sizes = "", *(f"{row.sold_as_gb}{unit}" for unit in ("GB", "GiB", "G"))
        for name in row.name, row.device_name, *row.other_names:
            first, _, rest = name.partition(" ")
            for size in sizes:
                for text in name + size, first + size + rest:
                    found.setdefault(_normalised(text), {})[card] = None
    return {spelling: tuple(cards) for spelling, cards in found.items()}
