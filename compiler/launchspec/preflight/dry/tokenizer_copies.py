"""Make copies of a tokenizer share its vocabulary. vLLM makes several, and each takes about a second."""

from __future__ import annotations

import copy
from typing import Any

from tokenizers import Tokenizer


def install() -> None:
    copiers: dict[type, Any] = vars(copy)["_deepcopy_dispatch"]
    copiers[Tokenizer] = _copied


def _copied(original: Any, memo: object) -> Any:
    twin = Tokenizer(original.model)
    for part in "normalizer", "pre_tokenizer", "post_processor", "decoder":
        if (step := getattr(original, part)) is not None:
            setattr(twin, part, step)
    added = original.get_added_tokens_decoder()
    twin.add_tokens([added[number] for number in sorted(added)])
    is_same = repr(sorted(twin.get_added_tokens_decoder().items())) == repr(sorted(added.items()))
    return twin if is_same and not (original.truncation or original.padding) else copy.copy(original)
