"""The nodes of one launch run one engine, so they must agree on its settings."""

from __future__ import annotations

from collections.abc import Iterable

from launchspec.diagnostics import Report
from launchspec.resolve.evaluate import evaluate
from launchspec.resolve.model import Launch, Setting

# Flags that say where and how one machine takes part, not what the engine is.
PER_NODE = {
    "node-rank", "headless", "host", "port", "uds", "api-server-count", "api-key", "root-path",
    "download-dir", "device-ids", "data-parallel-rank", "data-parallel-start-rank",
    "data-parallel-size-local", "numa-bind", "numa-bind-nodes", "numa-bind-cpus", "kv-transfer-config",
    "kv-events-config", "ssl-keyfile", "ssl-certfile", "ssl-ca-certs", "log-config-file",
    "uvicorn-log-level",
}  # fmt: skip


def check_nodes(launches: Iterable[Launch], report: Report) -> None:
    firsts: dict[str, Launch] = {}
    for launch in launches:
        if not launch.node or (first := firsts.setdefault(launch.name, launch)) is launch:
            continue
        ours, theirs = evaluate(first).serve, evaluate(launch).serve
        for key in {**first.serve, **launch.serve}:
            one, other = first.serve.get(key), launch.serve.get(key)
            at_start = [values[key].words if key in values else () for values in (ours, theirs)]
            if key not in PER_NODE and (_meaning(one) != _meaning(other) or at_start[0] != at_start[1]):
                report.error(
                    f'nodes "{first.node}" and "{launch.node}" disagree on serve.{key}',
                    *dict.fromkeys(setting.at for setting in (one, other) if setting),
                    hint="they run one engine: set it once, outside nodes",
                    launch=launch.name,
                )


def _meaning(setting: Setting | None) -> object:
    return setting and [(case.when, case.value and case.value.words) for case in setting.cases]
