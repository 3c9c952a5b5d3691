"""Track the data of small integer tensors on the host, beside their stand-ins.

vLLM reads such tensors back to decide what to do next: which adapters are on, or how many patches an image
has. Their data is known if it came from the host, and stays known through torch's own operators.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

# A single float is a scale, which vLLM compares with its default.
_MAX_KNOWN_BYTES = {torch.int32: 2**20, torch.int64: 2**20, torch.bool: 2**20, torch.float32: 4}

_data: dict[int, tuple[Any, object]] = {}  # by storage: its copy on the host, and a weak reference


def can_be_known(tensor: Any) -> bool:
    return bool(tensor.untyped_storage().nbytes() <= _MAX_KNOWN_BYTES.get(tensor.dtype, -1))


def host_view(tensor: Any) -> Any:
    """Return a host tensor that views the stand-in's data, or None if the data is unknown."""
    entry = _data.get(tensor.untyped_storage()._cdata)
    if entry is None:
        return None
    empty = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return empty.set_(entry[0], tensor.storage_offset(), tensor.shape, tensor.stride())


def write(tensor: Any, values: Any) -> None:
    """Record the values of a stand-in. None marks them as unknown."""
    storage = tensor.untyped_storage()
    key = storage._cdata
    if values is None or not can_be_known(tensor):
        _data.pop(key, None)
        return
    if key not in _data:
        zeros = torch.zeros(storage.nbytes(), dtype=torch.uint8, device="cpu").untyped_storage()
        _data[key] = zeros, weakref.ref(storage, lambda _: _data.pop(key, None))
    host_view(tensor).copy_(values)


def all_known(tensors: list[Any]) -> bool:
    return all(tensor.untyped_storage()._cdata in _data for tensor in tensors)


def compute(operator: Any, arguments: Any, keywords: Any) -> Any:
    """Run the operator on the host views of its arguments, which it may also change."""
    arguments, keywords = tree_map_only(
        torch.Tensor, lambda tensor: host_view(tensor) if tensor.is_meta else tensor, (arguments, keywords)
    )
    return operator(*arguments, **({**keywords, "device": "cpu"} if "device" in keywords else keywords))


def stand_ins_for(result: Any) -> Any:
    """Replace each host tensor in a result with a meta tensor that has its values."""
    stand_ins = tree_map_only(torch.Tensor, lambda tensor: torch.empty_like(tensor, device="meta"), result)
    for stand_in, values in zip(tree_leaves(stand_ins), tree_leaves(result), strict=True):
        if isinstance(values, torch.Tensor):
            write(stand_in, values)
    return stand_ins
