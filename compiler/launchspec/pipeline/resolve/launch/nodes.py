"""Split a launch into its nodes, and derive each node's rank and role from their order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from launchspec.base.problems import Position
from launchspec.base.rules import Rule
from launchspec.pipeline.resolve.launch.serve_flags import BACKEND_FLAGS, by_full_name, whole_number
from launchspec.pipeline.resolve.layers.edits import Edit, Layer
from launchspec.pipeline.resolve.layers.merge import EMPTY, MergedKey, Merger, State
from launchspec.pipeline.validate.names import Names

# The kind of the layer with the flags that are derived from a node's rank.
DERIVED = "ranks of node"
RANK_FLAGS = ("node-rank", "data-parallel-rank", "data-parallel-start-rank")
# These give the address of rank 0. With nnodes, only master-addr does.
ADDRESS_FLAGS = ("data-parallel-address", "master-addr")
# With one of these, vLLM spreads replicas over the machines, and node ranks play no part.
_REPLICA_FLAGS = ("data-parallel-size-local", "data-parallel-start-rank", "data-parallel-rank")
BALANCER_FLAGS = (
    "data-parallel-external-lb", "data-parallel-hybrid-lb", "data-parallel-multi-port-external-lb",
)  # fmt: skip

# The flags to add to a node. None removes a flag.
_DerivedFlags = dict[str, Any]
# A node's merged `serve`, by full name. Ranks are derived before there are values for ServeFlags to read.
_Serve = dict[str, MergedKey]


class Node(NamedTuple):
    name: str
    layers: tuple[Layer, ...]
    state: State


def split_nodes(state: State, merger: Merger) -> list[Node]:
    """Split a merged launch into its nodes."""
    nodes = []
    names = Names("node")
    places = {name: entry.edits[0].key_at for name, entry in state["nodes"].entries.items()}
    for name, entry in state["nodes"].entries.items():
        names.claim(name, places[name])
        layers = (Layer("node", name, entry.data.edits),)
        nodes.append(Node(name, layers, merger.apply(state, layers)))
    serves = [by_full_name(node.state.get("serve", EMPTY).entries) for node in nodes]
    if len(nodes) < 2:
        return nodes
    if all(map(_uses_node_ranks, serves)):
        derived = _node_rank_flags(nodes, serves)
    elif all(map(_uses_start_ranks, serves)):
        derived = _start_rank_flags(serves)
    else:
        return nodes
    ranked = []
    for node, serve, flags in zip(nodes, serves, derived, strict=True):
        layer = Layer(DERIVED, node.name, _edits(serve, flags, places[node.name]))
        ranked.append(Node(node.name, (*node.layers, layer), merger.apply(node.state, (layer,))))
    return ranked


def _uses_node_ranks(serve: _Serve) -> bool:
    if "nnodes" in serve or "node-rank" in serve:
        return True
    return bool(serve) and not _uses_ray(serve) and not any(flag in serve for flag in _REPLICA_FLAGS)


def _uses_start_ranks(serve: _Serve) -> bool:
    local = serve.get("data-parallel-size-local")
    if _uses_ray(serve) or "data-parallel-rank" in serve or _is_true(serve, "data-parallel-external-lb"):
        return False
    return local is not None and whole_number(local.data) is not None


def _uses_ray(serve: _Serve) -> bool:
    """Check that Ray is the backend. It places the workers itself."""
    return any(key in serve and serve[key].data == "ray" for key in BACKEND_FLAGS)


def _is_true(serve: _Serve, flag: str) -> bool:
    return flag in serve and serve[flag].data is True


def _node_rank_flags(nodes: list[Node], serves: list[_Serve]) -> list[_DerivedFlags]:
    count = len(nodes)
    for serve in serves:
        if "nnodes" in serve and whole_number(serve["nnodes"].data) != count:
            raise Rule.BAD_NODES.error(
                f"nnodes must be {count}, the number of nodes", serve["nnodes"].at, hint="leave it out"
            )
    return [
        {"nnodes": count, "node-rank": rank} | (_follower_flags(serve, rank, count) if rank else {})
        for serve, rank in zip(serves, _node_ranks(nodes, serves), strict=True)
    ]


def _start_rank_flags(serves: list[_Serve]) -> list[_DerivedFlags]:
    """Derive each node's flags, so that its replicas follow those of the nodes before it."""
    # If the spec gives any start rank, nothing is derived.
    if any("data-parallel-start-rank" in serve for serve in serves):
        return [{} for _ in serves]
    derived: list[_DerivedFlags] = []
    start = 0
    for index, serve in enumerate(serves):
        flags: _DerivedFlags = {"data-parallel-start-rank": start} if start else {}
        derived.append(flags | (_follower_flags(serve, index, 1) if index else {}))
        start += whole_number(serve["data-parallel-size-local"].data) or 0
    return derived


def _follower_flags(serve: _Serve, rank: int, nnodes: int) -> _DerivedFlags:
    """Derive the flags of a node other than rank 0."""
    balanced = "data-parallel-rank" in serve or any(_is_true(serve, flag) for flag in BALANCER_FLAGS)
    replicas = whole_number(serve["data-parallel-size"].data) if "data-parallel-size" in serve else 1
    if balanced and leads_replica(rank, nnodes, replicas or nnodes):
        return {}
    # vLLM refuses these two on a headless node.
    return {"headless": True, "api-server-count": None, "data-parallel-hybrid-lb": None}


def leads_replica(rank: int, nnodes: int, replicas: int) -> bool:
    """Check that a node is its replica's first. Behind a load balancer, only those have an API server."""
    return rank % max(nnodes // replicas, 1) == 0


def _node_ranks(nodes: list[Node], serves: list[_Serve]) -> list[int]:
    """Give each node the rank that the spec sets, or else the lowest free one."""
    explicit: dict[int, int] = {}  # for each rank that the spec gives, the index of its node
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
        if rank in explicit:
            raise Rule.BAD_NODES.error(
                f'nodes "{nodes[explicit[rank]].name}" and "{nodes[index].name}" both have rank {rank}',
                *dict.fromkeys((serves[explicit[rank]]["node-rank"].at, at)),
                hint="leave node-rank out to have it derived",
            )
        explicit[rank] = index
    by_index = {index: rank for rank, index in explicit.items()}
    free = (rank for rank in range(len(nodes)) if rank not in explicit)
    return [by_index[index] if index in by_index else next(free) for index in range(len(nodes))]


def _edits(serve: _Serve, flags: _DerivedFlags, at: Position) -> Iterator[Edit]:
    for key, data in flags.items():
        if data is None and key in serve:
            yield Edit(serve[key].edits[0].path[:2], "remove", None, at, at)
        elif data is not None and key not in serve:
            yield Edit(("serve", key), "set", data, at, at)
