"""Write the best per-layer split of an expert cache as an overlay spec."""

import json
from pathlib import Path
from typing import Any

from launchspec.base.problems import Position, SourceFile
from launchspec.base.rules import Rule
from launchspec.edit.yaml_writer import document
from launchspec.pipeline.load.documents import is_yaml
from launchspec.pipeline.validate.names import check_name
from launchspec.trace.model import Trace
from launchspec.trace.text_report import format_size
from launchspec.trace.units import format_rate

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
