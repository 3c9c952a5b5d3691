"""Merge a user's fields into a Kubernetes object, much as `kubectl patch` does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_REPLACED = {"command", "args", "strategy", "selector", "valueFrom"}
# An object may have only one field of each group, so the user's field replaces the generated one.
_ALTERNATIVES = (
    {"httpGet", "tcpSocket", "exec", "grpc"},
    {"value", "valueFrom"},
)
# The keys that identify an item of these lists. In any other list, the name does.
_IDENTITIES = {"volumeMounts": ("mountPath",), "ports": ("name", "containerPort", "port")}


def patched(base: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    """Merge mappings, and list items that have the same identity. Append the other items."""
    displaced = {key for group in _ALTERNATIVES if not group.isdisjoint(patch) for key in group}
    result = {key: value for key, value in base.items() if key in patch or key not in displaced}
    for key, value in patch.items():
        old = None if key in _REPLACED else result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = patched(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            value = _patched_list(key, old, value)
        result[key] = value
    return result


def _patched_list(name: str, base: list[Any], patch: list[Any]) -> list[Any]:
    kept, unmatched, listed = list(base), set(range(len(base))), []
    added = []
    for item in patch:
        index = next((index for index in sorted(unmatched) if _is_same(name, base[index], item)), None)
        if index is None:
            added.append(item)
        else:
            unmatched.remove(index)
            # A volume has one source.
            other_source = name == "volumes" and item.keys() - base[index].keys()
            kept[index] = item if other_source else patched(base[index], item)
        listed.append(item if index is None else kept[index])
    # The order of containers matters to kubectl and the kubelet, so a patch that lists all keeps its order.
    return listed if name == "containers" and not unmatched else kept + added


def _is_same(name: str, base: Any, patch: Any) -> bool:
    if not isinstance(base, dict) or not isinstance(patch, dict) or patch.get("protocol", "TCP") != "TCP":
        return False
    # A Service's port needs no name only while it is the only one.
    keys = _IDENTITIES.get(name, ("name",)) + (() if "name" in patch else ("targetPort",))
    return any(key in base and base[key] == patch.get(key) for key in keys)
