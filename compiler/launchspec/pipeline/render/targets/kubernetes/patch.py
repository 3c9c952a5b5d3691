"""A user's fields merged onto an object, much as `kubectl patch` merges them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_REPLACED = {"command", "args", "strategy", "selector", "valueFrom"}
# An object has one field of each group, so one of the user's takes the place of ours.
_ALTERNATIVES = (
    {"httpGet", "tcpSocket", "exec", "grpc"},
    {"value", "valueFrom"},
)
# What two items of a list agree in where they are the same item. In any other list, that is the name.
_IDENTITIES = {"volumeMounts": ("mountPath",), "ports": ("name", "containerPort", "port")}


def patched(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, and so do the items of a list that have one name. Other items are added."""
    displaced = {key for group in _ALTERNATIVES if not group.isdisjoint(theirs) for key in group}
    result = {key: value for key, value in ours.items() if key in theirs or key not in displaced}
    for key, value in theirs.items():
        old = None if key in _REPLACED else result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = patched(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            value = _patched_list(key, old, value)
        result[key] = value
    return result


def _patched_list(name: str, ours: list[Any], theirs: list[Any]) -> list[Any]:
    kept, unmatched, listed = list(ours), set(range(len(ours))), []
    added = []
    for item in theirs:
        index = next((index for index in sorted(unmatched) if _is_same(name, ours[index], item)), None)
        if index is None:
            added.append(item)
        else:
            unmatched.remove(index)
            # A volume has one source.
            other_source = name == "volumes" and item.keys() - ours[index].keys()
            kept[index] = item if other_source else patched(ours[index], item)
        listed.append(item if index is None else kept[index])
    # kubectl and the kubelet go by the order of the containers, so a full list of them keeps its own.
    return listed if name == "containers" and not unmatched else kept + added


def _is_same(name: str, ours: Any, theirs: Any) -> bool:
    if not isinstance(ours, dict) or not isinstance(theirs, dict) or theirs.get("protocol", "TCP") != "TCP":
        return False
    # A Service's port needs no name only while it is the only one.
    keys = _IDENTITIES.get(name, ("name",)) + (() if "name" in theirs else ("targetPort",))
    return any(key in ours and ours[key] == theirs.get(key) for key in keys)
