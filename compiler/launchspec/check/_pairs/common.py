"""The checks that hold for several connectors."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.check._pairs import facts
from launchspec.check._pairs.facts import same, written
from launchspec.check._pairs.halves import Check, Fact, Half, Pair
from launchspec.diagnostics import Problem

TP = "tensor-parallel-size"
_OTHER_CACHE = "the decode half would take a cache that was worked out otherwise for its own"
_AS_BYTES = "the cache is copied as bytes"


def check_divisible(pair: Pair, flag: str = TP) -> Iterator[Problem]:
    sizes = pair.counts(flag, 1)
    if max(sizes) % min(sizes):
        need = f"{pair.receiver.name} needs one to divide the other"
        yield pair.problem(flag, pair.facts(written(flag, "1")), need, "choose sizes such as 2 and 8")


def is_plain(half: Half) -> bool:
    """Whether `model-config` shows that every layer keeps keys and values for each head."""
    return bool(half.model.kv_heads)


def block_size(half: Half) -> Fact:
    """A backend has a default of its own, and a hybrid model enlarges the blocks."""
    size = half.inputs.count("block-size")
    kept = not half.model.type or is_plain(half) or half.model.latent
    return Fact(str(size or 16), half.at("block-size"), bool(size) and kept)


def _check_served_names(pair: Pair) -> Iterator[Problem]:
    names = pair.facts(lambda half: half.fact("served-model-name", facts.model(half).text))
    named = any("served-model-name" in half.settings for half in (pair.prefill, pair.decode))
    if named and set(names[0].text.split()).isdisjoint(names[1].text.split()):
        need = "a proxy sends both halves one request, with one name"
        yield pair.problem("served-model-name", names, need, "give them a name in common", sure=False)


def _check_cache_format(pair: Pair) -> Iterator[Problem]:
    formats = pair.facts(facts.cache_format)
    # Whatever 16 bits the checkpoint has, they are not a smaller type's.
    if any("16" not in fact.text and fact.text != "auto" for fact in formats):
        sure = all(fact.sure for fact in pair.facts(facts.cache_dtype))
        formats = formats[0]._replace(sure=sure), formats[1]._replace(sure=sure)
    return pair.equal("the KV cache's dtype", formats, _AS_BYTES)


def check_draft_layers(pair: Pair) -> Iterator[Problem]:
    methods = pair.facts(facts.draft_method)
    one_sided = any(fact.text == facts.NO_DRAFT for fact in methods)
    sure = (
        one_sided
        and pair.receiver.name.startswith("Nixl")
        and (is_plain(pair.decode) or pair.decode.model.latent)
    )
    return pair.equal("the draft's method", methods, "a draft's layers are part of the cache", sure)


# No connector notices these, so each is a warning.
ALWAYS: tuple[Check, ...] = (
    _check_served_names,
    same("revision", written("revision", "main"), _OTHER_CACHE, sure=False),
    same("the indexer's cache dtype", facts.indexer_dtype, _AS_BYTES, sure=False),
    same("the rope of hf-overrides", facts.rope, _OTHER_CACHE, sure=False),
    *(
        same(flag, written(flag), "each half turns the request into tokens itself", sure=False)
        for flag in ("tokenizer", "chat-template")
    ),
    *(
        same(name, written(name, default), _AS_BYTES, sure=False)
        for name, default in {
            "kv-cache-dtype-skip-layers": "",
            "mamba-cache-dtype": "auto",
            "mamba-ssm-cache-dtype": "auto",
            "VLLM_SSM_CONV_STATE_LAYOUT": "SD",
        }.items()
    ),
)
# For connectors that compare no hash of the settings.
FORMAT: tuple[Check, ...] = (
    _check_cache_format,
    *(same(key, facts.shape(key), _AS_BYTES) for key in facts.SHAPES),
    check_draft_layers,
)
ORIGIN: tuple[Check, ...] = (
    facts.same_release("the protocol changes between releases", sure=False),
    same("the model", facts.model, "both need the same weights", sure=False),
    same("the attention backend", facts.backend, "each lays the cache out in its own way", sure=False),
)
