"""One launch on several machines: each node's layer, and the ranks that follow from their order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.serve_flags import BACKEND_FLAGS, by_full_name, whole_number
from launchspec.pipeline.resolve.layers.edits import Edit, Layer
from launchspec.pipeline.resolve.layers.merge import EMPTY, MergedKey, Merger, State
from launchspec.pipeline.validate.names import Names

# The kind of the layer that holds what follows from a node's place.
DERIVED = "ranks of node"
RANK_FLAGS = ("node-rank", "data-parallel-rank", "data-parallel-start-rank")
# They say where rank 0 is. With nnodes, only the last does.
ADDRESS_FLAGS = ("data-parallel-address", "master-addr")
# With one of these, vLLM spreads replicas over the machines, and node ranks play no part.
_REPLICA_FLAGS = ("data-parallel-size-local", "data-parallel-start-rank", "data-parallel-rank")
BALANCER_FLAGS = (
    "data-parallel-external-lb", "data-parallel-hybrid-lb", "data-parallel-multi-port-external-lb",
)  # fmt: skip

# What a node's place gives it. None takes a flag away.
Flags = dict[str, Any]


class Node(NamedTuple):
    name: str
    layers: tuple[Layer, ...]
    state: State


def split_nodes(state: State, merger: Merger) -> list[Node]:
    """Split a merged launch into its nodes."""
    nodes = []
    names = Names("node")
    places = []
    for name, entry in state["nodes"].entries.items():
        places.append(entry.edits[0].key_at)
        names.claim(name, places[-1])
        layers = (Layer("node", name, entry.data.edits),)
        nodes.append(Node(name, layers, merger.apply(state, layers)))
    serves = [by_full_name(node.state.get("serve", EMPTY).entries) for node in nodes]
    if len(nodes) < 2:
        return nodes
    if all(map(_takes_ranks, serves)):
        wanted = _node_places(nodes, serves)
    elif all(map(_takes_replica_ranks, serves)):
        wanted = _replica_places(serves)
    else:
        return nodes
    ranked = []
    for node, serve, flags, at in zip(nodes, serves, wanted, places, strict=True):
        layer = Layer(DERIVED, node.name, _derived(serve, flags, at))
        ranked.append(Node(node.name, (*node.layers, layer), merger.apply(node.state, (layer,))))
    return ranked


def _takes_ranks(serve: dict[str, MergedKey]) -> bool:
    if "nnodes" in serve or "node-rank" in serve:
        return True
    return bool(serve) and not _uses_ray(serve) and not any(flag in serve for flag in _REPLICA_FLAGS)


def _takes_replica_ranks(serve: dict[str, MergedKey]) -> bool:
    local = serve.get("data-parallel-size-local")
    if _uses_ray(serve) or "data-parallel-rank" in serve or _is_on(serve, "data-parallel-external-lb"):
        return False
    return local is not None and whole_number(local.data) is not None


def _uses_ray(serve: dict[str, MergedKey]) -> bool:
    """Whether Ray is the backend. It places the workers itself."""
    return any(key in serve and serve[key].data == "ray" for key in BACKEND_FLAGS)


def _is_on(serve: dict[str, MergedKey], flag: str) -> bool:
    return flag in serve and serve[flag].data is True


def _node_places(nodes: list[Node], serves: list[dict[str, MergedKey]]) -> list[Flags]:
    count = len(nodes)
    for serve in serves:
        if "nnodes" in serve and whole_number(serve["nnodes"].data) != count:
            raise Rule.BAD_NODES.error(
                f"nnodes must be {count}, the number of nodes", serve["nnodes"].at, hint="leave it out"
            )
    return [
        {"nnodes": count, "node-rank": rank} | (_follower(serve, rank, count) if rank else {})
        for serve, rank in zip(serves, _ranks(nodes, serves), strict=True)
    ]


def _replica_places(serves: list[dict[str, MergedKey]]) -> list[Flags]:
    """The flags of each node, whose replicas follow those of the nodes before it."""
    wanted: list[Flags] = []
    start = 0
    # Where the spec gives some ranks, the rest is its own affair.
    given = any("data-parallel-start-rank" in serve for serve in serves)
    for index, serve in enumerate(serves):
        flags: Flags = {"data-parallel-start-rank": start} if start else {}
        wanted.append({} if given else flags | (_follower(serve, index, 1) if index else {}))
        start += whole_number(serve["data-parallel-size-local"].data) or 0
    return wanted


def _follower(serve: dict[str, MergedKey], rank: int, nnodes: int) -> Flags:
    """The flags of a node past rank 0."""
    balanced = "data-parallel-rank" in serve or any(_is_on(serve, flag) for flag in BALANCER_FLAGS)
    replicas = whole_number(serve["data-parallel-size"].data) if "data-parallel-size" in serve else 1
    if balanced and leads_replica(rank, nnodes, replicas or nnodes):
        return {}
    # vLLM refuses these two on a headless node.
    return {"headless": True, "api-server-count": None, "data-parallel-hybrid-lb": None}


def leads_replica(rank: int, nnodes: int, replicas: int) -> bool:
    """Whether a node is the first of a replica's nodes. Behind a balancer, just those have an API server."""
    return rank % max(nnodes // replicas, 1) == 0


def _ranks(nodes: list[Node], serves: list[dict[str, MergedKey]]) -> list[int]:
    given: dict[int, int] = {}  # rank: index of its node
    for index, serve in enumerate(serves):
        if "node-rank" not in serve:
            continue
        rank, at = whole_number(serve["node-rank"].data), serve["node-rank"].at
        if rank is None or rank >= len(nodes):
            raise Rule.BAD_NODES.error(
                f"node-rank must be a number from 0 to {len(nodes) - 1}",
                at,
                hint="leave it out to have it derived",
            )
        if rank in given:
            raise Rule.BAD_NODES.error(
                f'nodes "{nodes[given[rank]].name}" and "{nodes[index].name}" both have rank {rank}',
                *dict.fromkeys((serves[given[rank]]["node-rank"].at, at)),
                hint="leave node-rank out to have it derived",
            )
        given[rank] = index
    by_index = {index: rank for rank, index in given.items()}
    free = (rank for rank in range(len(nodes)) if rank not in given)
    return [by_index[index] if index in by_index else next(free) for index in range(len(nodes))]


def _derived(serve: dict[str, MergedKey], flags: Flags, at: Position) -> Iterator[Edit]:
    for key, data in flags.items():
        if data is None and key in serve:
            yield Edit(serve[key].edits[0].path[:2], "remove", None, at, at)
        elif data is not None and key not in serve:
            yield Edit(("serve", key), "set", data, at, at)
