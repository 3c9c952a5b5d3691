"""The options that are written in Kubernetes' own words, checked against its API.

`_fields.json` describes Kubernetes 1.34. tests/kube_fields.py writes it from a real API server.
"""

from __future__ import annotations

import json
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from launchspec.base.problems import Problem
from launchspec.base.rules import Rule
from launchspec.base.yaml_tree import Map
from launchspec.pipeline.render.option_positions import located
from launchspec.pipeline.resolve.launch.model import Launch, Target
from launchspec.pipeline.validate.error_messages import schema_problems
from launchspec.pipeline.validate.schema import Schema
from launchspec.pipeline.validate.validator import Validator


def _of(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _fields(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_LABEL_HINT = "use up to 63 letters, digits and . _ -"
_ANNOTATIONS = {
    "propertyNames": {
        "pattern": f"^([a-z0-9.-]+/)?{_WORD}$",
        "x-hint": f"{_LABEL_HINT}, after a domain and /",
    },
    "additionalProperties": {"type": "string"},
}
_LABELS = _ANNOTATIONS | {
    "additionalProperties": {"type": "string", "pattern": f"^{_WORD}$", "x-hint": _LABEL_HINT}
}
_TEXT, _COUNT = {"type": "string"}, {"type": "integer"}
_LEADER_WORKER_SET = _fields(
    replicas=_COUNT,
    startupPolicy={"enum": ["LeaderCreated", "LeaderReady"]},
    networkConfig=_fields(subdomainPolicy={"enum": ["Shared", "UniquePerReplica"]}),
    rolloutStrategy=_fields(
        type={"enum": ["RollingUpdate"]},
        rollingUpdateConfiguration=_fields(
            maxSurge=_of("IntOrString"), maxUnavailable=_of("IntOrString"), partition=_COUNT
        ),
    ),
    leaderWorkerTemplate=_fields(
        size=_COUNT,
        restartPolicy={"enum": ["Default", "RecreateGroupOnPodRestart", "RecreateGroupAfterStart", "None"]},
        leaderTemplate=_of("PodTemplateSpec"),
        workerTemplate=_of("PodTemplateSpec"),
        subGroupPolicy=_fields(
            subGroupPolicyType={"enum": ["LeaderWorker", "LeaderExcluded"]}, subGroupSize=_COUNT
        ),
        volumeClaimTemplates={"type": "array", "items": _of("PersistentVolumeClaimTemplate")},
        persistentVolumeClaimRetentionPolicy=_fields(whenDeleted=_TEXT, whenScaled=_TEXT),
    ),
)
_OPTIONS = {
    "labels": _LABELS,
    "selector": _LABELS,
    "annotations": _ANNOTATIONS,
    "strategy": _of("DeploymentStrategy"),
    "resources": _of("ResourceRequirements"),
    "value-from": {"additionalProperties": {"anyOf": [_of("EnvVarSource"), _TEXT]}},
    "container": _of("Container"),
    "pod": _of("PodSpec"),
    "deployment": _of("Deployment"),
    "service": _of("Service"),
    "set": _fields(metadata=_of("ObjectMeta"), spec=_LEADER_WORKER_SET),
}
# A later Kubernetes may know these, so they are findings, which `allow` can silence.
_OF_THIS_RELEASE = str(Rule.UNKNOWN_KEY), str(Rule.BAD_VALUE)
_NULL = "not empty", "not null"


def field_problems(launch: Launch, target: Target) -> list[Problem]:
    given = _filled({name: data for name, data in target.options.items() if name in _OPTIONS})
    if not given or _is_valid(json.dumps(given)):
        return []
    return [
        Rule.UNKNOWN_FIELD.problem(problem.message, *problem.positions, hint=problem.hint)
        if problem.rule in _OF_THIS_RELEASE
        else problem
        for problem in schema_problems(_schema(), located(given, launch, target))
    ]


def object_problems(whole: Map) -> list[Problem]:
    """What is not even of the right type in a Deployment, a LeaderWorkerSet or a Service."""
    option = {"Deployment": "deployment", "LeaderWorkerSet": "set", "Service": "service"}[whole["kind"]]
    found = schema_problems({"$defs": _schema()["$defs"], **_OPTIONS[option]}, whole)
    return [one for one in found if one.rule not in _OF_THIS_RELEASE and not one.message.endswith(_NULL)]


def _filled(data: Any) -> Any:
    """The data less its null and empty values, which the API reads as not given."""
    if isinstance(data, dict):
        return {key: _filled(item) for key, item in data.items() if item is not None and item != ""}
    return list(map(_filled, data)) if isinstance(data, list) else data


@lru_cache(maxsize=1024)
def _is_valid(options: str) -> bool:
    return bool(Validator(_schema()).is_valid({"targets": {"": json.loads(options)}}))


@cache
def _schema() -> Schema:
    definitions = json.loads(Path(__file__).with_name("api_fields.json").read_text())
    return {
        "properties": {"targets": {"additionalProperties": {"properties": _OPTIONS}}},
        "$defs": definitions,
    }
