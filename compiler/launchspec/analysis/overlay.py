"""Writes the best split as an overlay spec."""

import json
from pathlib import Path
from typing import Any

from launchspec._rules import Rule
from launchspec.analysis.model import Trace
from launchspec.analysis.text import format_size
from launchspec.analysis.units import format_rate
from launchspec.diagnostics import Position, SourceFile
from launchspec.editing._writer import document
from launchspec.load._paths import is_yaml
from launchspec.validate.names import check_name

MARK = "# Written by `launchspec trace size`"


def check_path(path: Path) -> None:
    if not is_yaml(path.name):
        raise Rule.USAGE.error(f"{path} would not be read as a spec", hint="end its name with .yaml")
    check_name("overlay", path.stem, Position(SourceFile(str(path), "")))


def render_overlay(name: str, trace: Trace, answer: dict[str, Any]) -> str:
    split = answer["split"]
    if split is None:
        least = format_size(answer["smallest_split_size"], answer)
        raise Rule.USAGE.error(
            f"this budget cannot be split: the experts of one step need {least}",
            hint="raise --budget",
        )

    def by_model_layer(values: list[Any], dense: object) -> list[Any]:
        known = dict(zip(trace.layers, values, strict=True))
        return [known.get(layer, dense) for layer in range(trace.total_layers)]

    env = {
        "EXPERT_CACHE_POLICY": answer["policy"],
        "EXPERT_CACHE_SLOTS": ",".join(map(str, by_model_layer(split["slots"], 0))),
    }
    if answer["unit"] == "bytes":
        env["EXPERT_CACHE_BYTES"] = str(split["size"])
    if "pinned" in split:
        env["EXPERT_CACHE_PINNED"] = json.dumps(by_model_layer(split["pinned"], []), separators=(",", ":"))
    rate = split["hit_rate"] if split["decode_hit_rate"] is None else split["decode_hit_rate"]
    comments = [
        f"{MARK} from {json.dumps(trace.name)}.",
        f"# {format_size(split['size'], answer)} hit {format_rate(rate)} there.",
        "# Lists have one entry for each layer of the model.",
    ]
    return document({"kind": "overlay", "name": name, "env": env}, comments)
