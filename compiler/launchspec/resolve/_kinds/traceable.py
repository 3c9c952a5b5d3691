"""The launches from which no routed experts can be had."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from launchspec._rules import Rule
from launchspec.catalog.store import release_order
from launchspec.resolve._launch.model import Launch, Value

# vLLM returns no routes with more than one of these.
_SIZES = ("pipeline-parallel-size", "decode-context-parallel-size", "prefill-context-parallel-size")
# From the first, a connector is refused; from the second, only one between prefill and decode; then none.
_ANY_CONNECTOR_FROM, _NEW_CAPTURE_FROM, _CONNECTORS_WORK_FROM = (0, 22, 0), (0, 31, 0), (0, 35, 0)
_BETWEEN_HALVES = re.compile(r'"(Nixl(Pull|Push)?|MoRIIO|Mooncake)Connector"')
_OF_EXPERTS = re.compile("expert|moe|mixtral", re.IGNORECASE)


def check_model(launch: Launch, serve: dict[str, Value]) -> None:
    """Refuse a model whose config.json says nothing of experts."""
    config, overrides = launch.model_config, serve.get("hf-overrides")
    if not config or (overrides and _OF_EXPERTS.search(overrides.text)):
        return
    with suppress(ValueError, RecursionError):  # the checks of the model name these
        if not _has_experts(json.loads(config.file.text)):
            raise Rule.BAD_TRACE.error(
                f"{config.file.name} is the config of a dense model, which routes no experts",
                config.at,
                hint="only a mixture-of-experts model can be traced",
            )


def _has_experts(data: Any) -> bool:
    if isinstance(data, dict):
        return any((item and _OF_EXPERTS.search(key)) or _has_experts(item) for key, item in data.items())
    return any(map(_has_experts, data)) if isinstance(data, list) else bool(_OF_EXPERTS.search(str(data)))


def check_engine(serve: dict[str, Value], release: str) -> None:
    """Refuse settings with which vLLM returns no routes. `release` is empty where it is not known."""
    order = release_order(release)
    for name in _SIZES:
        if name in serve and serve[name].text.isdecimal() and int(serve[name].text) > 1:
            raise _refusal(f"when {name} is above 1", serve[name], f"{name}: 1")
    connector = serve.get("kv-transfer-config")
    if connector and re.search(r'"kv_connector":\s*"', connector.text):
        if order < _NEW_CAPTURE_FROM:
            is_refused = not order or order >= _ANY_CONNECTOR_FROM
        else:
            is_refused = order < _CONNECTORS_WORK_FROM and bool(_BETWEEN_HALVES.search(connector.text))
        if is_refused:
            raise _refusal("with this KV connector", connector, "kv-transfer-config: null")
    caching = serve.get("enable-prefix-caching")
    if caching and caching.data is False and order >= _NEW_CAPTURE_FROM:
        raise _refusal("without prefix caching, from 0.31.0", caching, "enable-prefix-caching: true")


def _refusal(when: str, value: Value, remedy: str) -> Exception:
    hint = f"override it in the trace with `serve: {{{remedy}}}`"
    return Rule.BAD_TRACE.error(f"vLLM returns no routed experts {when}", value.at, hint=hint)
