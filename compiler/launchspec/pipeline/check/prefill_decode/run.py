"""Finds each pair's connector and which half is which, and runs that connector's checks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from launchspec.base.problems import Problem, Report
from launchspec.base.rules import Rule
from launchspec.pipeline.check.prefill_decode import connectors, nixl
from launchspec.pipeline.check.prefill_decode.halves import (
    TRANSFER,
    Connector,
    Fact,
    Half,
    Pair,
    connectors_of,
)
from launchspec.pipeline.resolve.launch.model import Launch
from launchspec.pipeline.resolve.launch.serve_flags import UnknownValueError

_ALIASES = {"NixlPullConnector": "NixlConnector"}
# A half's own store may stand beside the connector that joins the two.
_DIRECT = connectors.DIRECT | {"NixlConnector", "NixlPushConnector"}
_PRODUCER, _CONSUMER = "kv_producer", "kv_consumer"


def check_pairs(launches: Sequence[Launch], report: Report) -> None:
    naming = [launch for launch in launches if launch.pairs_with]
    nodes: dict[str, list[Launch]] = {}
    for launch in launches if naming else ():
        nodes.setdefault(_name(launch), []).append(launch)
    done: set[frozenset[str]] = set()
    for launch in naming:
        assert launch.pairs_with
        names = frozenset((_name(launch), launch.pairs_with.name))
        # An unknown partner is reported already, and `upgrade` may ask about one half alone.
        if names in done or len(names) == 1 or launch.pairs_with.name not in nodes:
            continue
        done.add(names)
        own, theirs = nodes[_name(launch)], nodes[launch.pairs_with.name]
        if not any(str(Rule.PAIR_DISAGREES) in one.allow for one in (*own, *theirs)):
            for problem in _problems(launch, own, theirs):
                report.add(problem, launch)


def _name(launch: Launch) -> str:
    """Its name in the specs. `upgrade` adds the node's to it."""
    node = "" if launch.node else next((layer.name for layer in launch.layers if layer.kind == "node"), "")
    return launch.name.removesuffix(f".{node}")


def _problems(naming: Launch, own: list[Launch], theirs: list[Launch]) -> Iterator[Problem]:
    """Each node is compared with the first of the other half. Both have one model, so one config serves."""
    assert naming.pairs_with
    config = next((one.model_config for one in (*own, *theirs) if one.model_config), None)
    first, second = (
        _with_connector([Half(one, one.model_config or config) for one in side]) for side in (own, theirs)
    )
    try:
        if any("config" in half.settings for half in (*first, *second)):
            raise UnknownValueError("a --config file may hold any flag")
        for halves in (*((half, second[0]) for half in first), *((first[0], half) for half in second[1:])):
            yield from _compare(*halves)
    except UnknownValueError as error:
        yield Rule.PAIR_DISAGREES.problem(
            f"the pair cannot be checked: {error}",
            naming.pairs_with.at,
            hint=f"write the flags in serve, and {TRANSFER} as a mapping",
            warning=True,
        )


def _with_connector(nodes: list[Half]) -> list[Half]:
    return [half for half in nodes if TRANSFER in half.flags] or nodes[:1]


def _compare(naming: Half, named: Half) -> Iterator[Problem]:
    theirs, own = connectors_of(named), connectors_of(naming)
    for half, configured in (named, theirs), (naming, own):
        if not configured:
            yield Rule.PAIR_DISAGREES.problem(
                f"{half.launch.name} is half of a pair, but has no KV connector",
                half.at(TRANSFER),
                hint=f"set serve.{TRANSFER}, as in {{kv_connector: NixlConnector, kv_role: {_PRODUCER}}}",
                # A launcher may add the flag.
                warning=bool(half.launch.vars),
            )
    if not theirs or not own:
        return
    shared = [Pair(one, other) for one in theirs for other in own if _kind(one) == _kind(other)]
    if any(_kind(one) in _DIRECT for one in (*theirs, *own)):
        shared = [pair for pair in shared if _kind(pair.sender) in _DIRECT] or _if_only_one_is_direct(
            shared, theirs, own
        )
    if not shared:
        names = [
            Fact(" and ".join(one.name for one in side), side[0].option("kv_connector").at)
            for side in (theirs, own)
        ]
        built_in = not any(one.options.get("kv_connector_module_path") for one in (*theirs, *own))
        need, hint = "they need one in common", "give both halves the same"
        yield Pair(theirs[0], own[0]).problem("kv_connector", (names[0], names[1]), need, hint, built_in)
    for pair in shared:
        yield from _check_either_way(pair)


def _if_only_one_is_direct(shared: list[Pair], *sides: list[Connector]) -> list[Pair]:
    """Two direct connectors that differ are a mistake, whatever store the halves share besides."""
    return [] if all(any(_kind(one) in _DIRECT for one in side) for side in sides) else shared


def _kind(connector: Connector) -> str:
    return _ALIASES.get(connector.name, connector.name)


def _role(connector: Connector) -> Fact:
    """Its own role or, where that settles nothing, that of the MultiConnector around it."""
    with suppress(UnknownValueError):
        for fact in connector.option("kv_role"), connector.half.key(TRANSFER, "kv_role"):
            if fact.text in (_PRODUCER, _CONSUMER):
                return fact
    return Fact("", connector.half.at(TRANSFER))


def _check_either_way(pair: Pair) -> Iterator[Problem]:
    """The problems of a pair whose halves may be the wrong way round."""
    roles = _role(pair.sender), _role(pair.receiver)
    first, second = (fact.text for fact in roles)
    turned = Pair(pair.receiver, pair.sender)
    if first and first == second:
        hint = f"write {_PRODUCER} in the prefill half, and {_CONSUMER} in the decode half"
        yield pair.problem("kv_role", roles, "one half must send and the other receive", hint)
    if first != second:
        yield from _check(turned if first == _CONSUMER or second == _PRODUCER else pair)
        return
    # With kv_both, only the names tell. So an error must be one in both directions.
    if "prefill" in pair.decode.launch.name.lower() or "decode" in pair.prefill.launch.name.lower():
        pair, turned = turned, pair
    refused = {frozenset(problem.positions) for problem in _check(turned) if problem.severity == "error"}
    for problem in _check(pair):
        yield problem if frozenset(problem.positions) in refused else problem._replace(severity="warning")


def _check(pair: Pair) -> Iterator[Problem]:
    checks = nixl.checks(pair) if pair.receiver.name.startswith("Nixl") else connectors.checks(pair)
    for check in (*checks, *connectors.ALWAYS):
        # What is decided at start may well agree.
        with suppress(UnknownValueError):
            yield from check(pair)
