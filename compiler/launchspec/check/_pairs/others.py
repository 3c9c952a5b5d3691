"""What the connectors other than NIXL need. None of them compares a hash of the settings."""

from __future__ import annotations

from collections.abc import Iterator

from launchspec.check._pairs import common, facts
from launchspec.check._pairs.common import TP
from launchspec.check._pairs.facts import same, written
from launchspec.check._pairs.halves import Check, Connector, Fact, Pair
from launchspec.diagnostics import Problem

_BLOCK_BY_BLOCK = "the cache is copied block by block"
_BY_HASH = "the store finds a block by its hash"


def checks(pair: Pair) -> tuple[Check, ...]:
    own = _OWN.get(pair.receiver.name)
    # Nothing is known of the rest, or they only miss in their store and work the prompt out again.
    rest = (*common.FORMAT, *(_STORE if pair.receiver.name.startswith(_STORES) else ()))
    return (*common.ORIGIN, *((*common.FORMAT, *own) if own else map(_as_warnings, rest)))


def _as_warnings(check: Check) -> Check:
    return lambda pair: (problem._replace(severity="warning") for problem in check(pair))


def _check_protocol(pair: Pair) -> Iterator[Problem]:
    key = "mooncake_protocol"
    protocols = pair.sender.extra(key, "rdma"), pair.receiver.extra(key, "rdma")
    return pair.equal(key, protocols, "both ends need one transport", sure=False)


def _check_moriio_mode(pair: Pair) -> Iterator[Problem]:
    def mode(connector: Connector) -> Fact:
        half, variable = connector.half, "VLLM_MORIIO_CONNECTOR_READ_MODE"
        fact = half.fact(variable) if half.release < (0, 23, 0) else connector.extra("read_mode")
        return fact._replace(text="read" if fact.text.strip().lower() in ("true", "1") else "write")

    return pair.equal(
        "MoRIIO's mode", (mode(pair.sender), mode(pair.receiver)), "each would wait for the other"
    )


def _check_moriio_sizes(pair: Pair) -> Iterator[Problem]:
    if pair.release >= (0, 25, 0):
        return common.check_divisible(pair)
    return pair.equal(TP, pair.facts(written(TP, "1")), "MoRIIO pairs each GPU with its like", sure=False)


def _check_seeds(pair: Pair) -> Iterator[Problem]:
    seeds = pair.facts(written("PYTHONHASHSEED"))
    yield from pair.equal("PYTHONHASHSEED", seeds, _BY_HASH)
    if pair.release < (0, 29, 0) and not any(fact.text for fact in seeds):
        need = f"{_BY_HASH}, and without it each process has a seed of its own"
        yield pair.problem("PYTHONHASHSEED", seeds, need, "give both halves env: {PYTHONHASHSEED: 0}")


_BLOCKS = same("block-size", common.block_size, _BLOCK_BY_BLOCK)
_LAYOUTS = same("VLLM_KV_CACHE_LAYOUT", facts.layout, _BLOCK_BY_BLOCK, sure=False)
_OWN: dict[str, tuple[Check, ...]] = {
    "MooncakeConnector": (common.check_divisible, _BLOCKS, _LAYOUTS, _check_protocol),
    "MoRIIOConnector": (_check_moriio_sizes, _BLOCKS, _check_moriio_mode),
    "P2pNcclConnector": (
        *(
            same(flag, written(flag, "1"), "P2pNcclConnector pairs each GPU with its like")
            for flag in (TP, "pipeline-parallel-size")
        ),
        _BLOCKS,
    ),
}
DIRECT = frozenset(_OWN)
_STORES = ("LMCache", "MooncakeStore")
_STORE = (
    _check_seeds,
    same("prefix-caching-hash-algo", written("prefix-caching-hash-algo", "sha256"), _BY_HASH),
)
