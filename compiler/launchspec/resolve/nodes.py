"""One launch on several machines: each node's layer, and the ranks that follow from their order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from launchspec.diagnostics import Position, Report, SpecError
from launchspec.resolve.edits import Edit, Layer
from launchspec.resolve.merge import EMPTY, Entry, Merger, State
from launchspec.validate.names import Names

# With one of these, vLLM spreads replicas over the machines, and node ranks play no part.
_REPLICA_FLAGS = ("data-parallel-size-local", "data-parallel-start-rank", "data-parallel-rank")


class Node(NamedTuple):
    name: str
    layers: tuple[Layer, ...]
    state: State


def split_nodes(state: State, merger: Merger, report: Report) -> list[Node]:
    nodes = []
    names = Names("node")
    places = []
    for name, entry in state["nodes"].entries.items():
        places.append(entry.edits[0].key_at)
        names.claim(name, places[-1])
        layers = (Layer("node", name, entry.data.edits),)
        nodes.append(Node(name, layers, merger.apply(state, layers)))
    serves = [node.state.get("serve", EMPTY).entries for node in nodes]
    if len(nodes) < 2 or not all(map(_takes_ranks, serves)):
        return nodes
    ranks = _ranks(nodes, serves)
    if not any("master-addr" in serve for serve in serves):
        hint = "set serve.master-addr to the address of the node with rank 0"
        report.warning("these nodes will each look for rank 0 on themselves", places[0], hint=hint)
    ranked = []
    for node, serve, rank, at in zip(nodes, serves, ranks, places, strict=True):
        layer = Layer("ranks of node", node.name, _derived(serve, rank, len(nodes), at))
        ranked.append(Node(node.name, (*node.layers, layer), merger.apply(node.state, (layer,))))
    return ranked


def _takes_ranks(serve: dict[str, Entry]) -> bool:
    if "nnodes" in serve or "node-rank" in serve:
        return True
    backends = [
        serve[key].data for key in ("distributed-executor-backend", "data-parallel-backend") if key in serve
    ]
    return bool(serve) and "ray" not in backends and not any(flag in serve for flag in _REPLICA_FLAGS)


def _whole_number(entry: Entry) -> int | None:
    text = str(entry.data)
    return int(text) if text.isascii() and text.isdigit() else None


def _ranks(nodes: list[Node], serves: list[dict[str, Entry]]) -> list[int]:
    given: dict[int, int] = {}  # rank: index of its node
    for index, serve in enumerate(serves):
        if "node-rank" not in serve:
            continue
        rank, at = _whole_number(serve["node-rank"]), serve["node-rank"].at
        if rank is None or rank >= len(nodes):
            raise SpecError(
                f"node-rank must be a number from 0 to {len(nodes) - 1}",
                at,
                hint="leave it out to have it derived",
            )
        if rank in given:
            raise SpecError(
                f'nodes "{nodes[given[rank]].name}" and "{nodes[index].name}" both have rank {rank}',
                *dict.fromkeys((serves[given[rank]]["node-rank"].at, at)),
                hint="leave node-rank out to have it derived",
            )
        given[rank] = index
    by_index = {index: rank for rank, index in given.items()}
    free = (rank for rank in range(len(nodes)) if rank not in given)
    return [by_index[index] if index in by_index else next(free) for index in range(len(nodes))]


def _derived(serve: dict[str, Entry], rank: int, count: int, at: Position) -> Iterator[Edit]:
    if "nnodes" in serve and _whole_number(serve["nnodes"]) != count:
        raise SpecError(
            f"nnodes must be {count}, the number of nodes", serve["nnodes"].at, hint="leave it out"
        )
    wanted: dict[str, Any] = {"nnodes": count, "node-rank": rank} | ({"headless": True} if rank else {})
    yield from (Edit(("serve", key), "set", data, at, at) for key, data in wanted.items() if key not in serve)
