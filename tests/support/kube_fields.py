"""Kubernetes' fields as a JSON Schema, from a real API server. Run it to write the file anew."""

import json
from pathlib import Path

import kube_cluster

FILE = Path(__file__).parents[2] / "compiler/launchspec/pipeline/render/targets/kubernetes/api_fields.json"
ROOTS = {"apis/apps/v1": "io.k8s.api.apps.v1.Deployment", "api/v1": "io.k8s.api.core.v1.Service"}
# The target writes these, so an option that is merged onto one need not be whole.
MERGED_ONTO = {
    "DeploymentSpec", "PodSpec", "Container", "ContainerPort", "ServicePort", "VolumeMount", "HTTPGetAction",
    "TCPSocketAction", "HostPathVolumeSource", "PersistentVolumeClaimVolumeSource",
}  # fmt: skip
# The description takes any text for these, and the server does not.
NARROWED = {
    "IntOrString": {"type": ["integer", "string"]},
    "Quantity": {
        "type": ["number", "string"],
        "pattern": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
        "x-hint": "write an amount such as 2, 500m or 16Gi",
    },
}


def fields():
    described = {}
    for path in ROOTS:
        described |= json.loads(kube_cluster.kubectl("get", "--raw", f"/openapi/v3/{path}"))["components"][
            "schemas"
        ]
    found = {}

    def refer(full_name):
        name = full_name.rpartition(".")[2]
        if name not in found:
            found[name] = None
            found[name] = NARROWED.get(name) or reduce(described[full_name], name)
        return {"$ref": f"#/$defs/{name}"}

    def reduce(schema, name=""):
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            return refer(reference.rpartition("/")[2])
        kept = {key: schema[key] for key in ("type", "enum") if key in schema}
        kept |= {key: reduce(schema[key]) for key in ("items", "additionalProperties") if key in schema}
        if "properties" in schema:
            kept["properties"] = {k: reduce(v) for k, v in schema["properties"].items() if k != "status"}
            kept["additionalProperties"] = False
        if "required" in schema and name not in MERGED_ONTO:
            kept["required"] = schema["required"]
        return kept

    for root in ROOTS.values():
        refer(root)
    return found


if __name__ == "__main__":
    rows = (
        f"{json.dumps(name)}:{json.dumps(part, separators=',:')}" for name, part in sorted(fields().items())
    )
    FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
