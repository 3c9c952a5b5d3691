"""The nodes of one launch, as a target sees them.

A node whose head has restarted neither exits nor joins again, and the new head waits for it for ever. So each
node past the head watches the head, and its file changes whenever that of another node does.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from launchspec._memo import Memo
from launchspec.load.parts import Parts, literal_text
from launchspec.render._engine import Engine
from launchspec.render._templating.templates import Macros
from launchspec.resolve._launch.evaluate import evaluate
from launchspec.resolve._launch.model import Launch, Target
from launchspec.resolve._launch.target_options import Omissions

WATCH = "shell/watch.sh.j2"
# With one of these, vLLM itself carries on without a node.
_SURVIVING_FLAGS = "enable-fault-tolerance", "enable-elastic-ep"


class Watch(NamedTuple):
    """Where a node looks for its head. The fields are the arguments of the macro in `WATCH`."""

    host: Parts
    port: Parts  # it is open once the whole engine is up
    early_port: Parts  # it is open while the engine starts, and may be empty


def watching_entrypoint(macros: Macros, watch: Watch) -> list[Parts]:
    """The words that start the watch in a container, and then become the command that follows them."""
    script = macros("watch_head", "$$", '"$head"', '"$2"', '"$3"')
    return [("bash",), ("-c",), (f'head=$1\n{script}\nshift 3; exec "$@"',), ("watch-head",), *watch]


class Group:
    """The nodes of a launch that have one target."""

    def __init__(self, nodes: list[Launch], name: str) -> None:
        self.nodes = nodes
        self.engines: list[Engine] = []
        facts = []
        for node in nodes:
            for target in (target for target in node.targets if target.name == name):
                values, omitted = evaluate(node), Omissions(target)
                kept = {
                    section: {
                        k: v for k, v in getattr(values, section).items() if not omitted.has(section, k)
                    }
                    for section in ("env", "serve", "container")
                }
                self.engines.append(Engine(node, target, kept["serve"]))
                texts = [(key, value.text) for section in kept.values() for key, value in section.items()]
                facts.append((texts, target.options))
        self.head = next((one for one in self.engines if one.flags and not one.follows), None)
        coupled = any(one.follows for one in self.engines) and not any(
            one.is_on(flag) for one in self.engines for flag in _SURVIVING_FLAGS
        )
        # Empty where the nodes need not restart together.
        self.digest = hashlib.sha256(ascii(facts).encode()).hexdigest()[:16] if coupled else ""

    def head_of(self, engine: Engine) -> Engine | None:
        """The node with which this one has to restart."""
        return self.head if self.digest and engine.follows else None

    def watch(self, engine: Engine) -> Watch | None:
        head = self.head_of(engine)
        if not head:
            return None
        host = engine.parts("master-addr", "127.0.0.1")
        if engine.text("nnodes") in ("", "1"):
            host = (
                engine.flags["data-parallel-address"].parts
                if "data-parallel-address" in engine.flags
                else host
            )
            early: Parts = ()
        else:
            early = engine.parts("master-port", 29501)
        port = head.parts(*head.health_port_flag)
        # A variable that only the head reads may be unset on this machine.
        if "uds" in head.flags or (
            literal_text(port) is None and port != engine.parts(*head.health_port_flag)
        ):
            port = early
        return Watch(host, port, early) if port else None


class Groups:
    """The groups of one run."""

    def __init__(self, launches: Iterable[Launch] = ()) -> None:
        self._nodes: dict[str, list[Launch]] = {}
        for launch in launches:
            if launch.node:
                self._nodes.setdefault(launch.name, []).append(launch)
        self._group = Memo(lambda launch, target: Group(self._nodes.get(launch, []), target))

    def of(self, launch: Launch, target: Target) -> Group:
        """The group of a launch, which is empty where it has no nodes."""
        return self._group(launch.name, target.name) if launch.node else _ALONE


_ALONE = Group([], "")
NO_GROUPS = Groups()
