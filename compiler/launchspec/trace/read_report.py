"""Find and validate the JSON report that describes an NPZ of routes."""

import contextlib
import json
from pathlib import Path
from typing import Any

from launchspec.base.problems import SpecError
from launchspec.base.rules import Rule
from launchspec.trace.model import MAX_EXPERTS, MAX_LAYERS
from launchspec.trace.units import MAX_EXPERT_BYTES
from launchspec_runtime.trace.folder import REPORT, ROUTES, SCHEMA

OLD_SCHEMA = "qwen30_vllm020_trace_routing.v1"
MAX_BYTES = 256 << 20


def read_report(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise Rule.PAST_LIMIT.error(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a trace's report")
    try:
        report = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Rule.BAD_ROUTES.error(f"{path} is truncated or is not JSON ({error})") from None
    version = report.get("schema_version") if isinstance(report, dict) else None
    if version not in (SCHEMA, OLD_SCHEMA):
        if str(version).startswith("launchspec.trace."):
            raise Rule.NEWER_FORMAT.error(
                f"{path} has the format {version}; this launchspec reads {SCHEMA}", hint="upgrade launchspec"
            )
        raise Rule.BAD_ROUTES.error(
            f"{path} is not the report of an expert trace",
            hint=f"its schema_version should be {SCHEMA} or {OLD_SCHEMA}",
        )
    if field := _first_invalid_field(report):
        raise Rule.BAD_ROUTES.error(f"{path}: {field} is missing or wrong", hint="repeat the capture")
    return dict(report)


def routes_of(report: dict[str, Any], path: Path) -> Path:
    """Return the path of a report's NPZ. Old reports give the path that it had on the capturing machine."""
    name = str(report["capture_contract"]["routes_npz"]).replace("\\", "/").rpartition("/")[2]
    return path.with_name(name) if name else path.with_suffix(".npz")


def report_beside(routes: Path) -> Path | None:
    """Find the report in the same folder that names this NPZ, or else shares its name."""
    for candidate in sorted(routes.parent.glob("*.json"), key=lambda path: (path.stem != routes.stem, path)):
        with contextlib.suppress(SpecError, OSError):
            if routes_of(read_report(candidate), candidate) == routes:
                return candidate
    # A damaged or newer report must be reported, and not skipped.
    expected = routes.with_name(REPORT) if routes.name == ROUTES else routes.with_suffix(".json")
    return expected if expected.is_file() else None


def _are_integers(value: object, low: int, high: int = 1 << 50) -> bool:
    return isinstance(value, list) and all(type(item) is int and low <= item <= high for item in value)


def _first_invalid_field(report: dict[str, Any]) -> str | None:
    for section in ("environment", "capture_contract"):
        if not isinstance(report.get(section), dict):
            return section
    if not isinstance(report["capture_contract"].get("routes_npz"), str):
        return "capture_contract.routes_npz"
    if not _are_integers([report["environment"].get("max_num_batched_tokens") or 1], 1):
        return "environment.max_num_batched_tokens"
    requests = report.get("requests")
    if not isinstance(requests, list) or not requests:
        return "requests"
    seen = set()
    for index, request in enumerate(requests):
        if not isinstance(request, dict) or "row_id" not in request or str(request["row_id"]) in seen:
            return f"requests[{index}].row_id"
        seen.add(str(request["row_id"]))
        for key in ("prompt_tokens_vllm", "generated_tokens"):
            if not _are_integers([request.get(key)], 1):
                return f"requests[{index}].{key}"
    return _invalid_model_field(report.get("model")) if report["schema_version"] == SCHEMA else None


def _invalid_model_field(model: object) -> str | None:
    if not isinstance(model, dict):
        return "model"
    for key, limit in (("layers", MAX_LAYERS), ("experts", MAX_EXPERTS), ("top_k", MAX_EXPERTS)):
        if not _are_integers([model.get(key)], 1, limit):
            return f"model.{key}"
    layers: Any = model.get("moe_layers")
    if not layers or not _are_integers(layers, 0, model["layers"] - 1) or layers != sorted(set(layers)):
        return "model.moe_layers"
    sizes = model.get("expert_bytes")
    if sizes is not None and not (_are_integers(sizes, 1, MAX_EXPERT_BYTES) and len(sizes) == len(layers)):
        return "model.expert_bytes"
    return None
