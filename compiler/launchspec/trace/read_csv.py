"""Read the `route_trace v1` CSV of the BigMoeOnEdge engine, which has one line for each chosen expert."""

import csv
import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from launchspec.base.encoding import open_text
from launchspec.base.rules import Rule
from launchspec.trace.model import MAX_EXPERTS, MAX_LAYERS, MAX_TOP_K, Ints, Trace, TracedRequest
from launchspec.trace.units import MAX_EXPERT_BYTES
from launchspec_runtime.trace.routes import blank_unfilled

_COLUMNS = ("turn", "phase", "step", "layer", "slot", "expert")
_TRUNCATED = "the file looks truncated; copy it again"
_LONGEST_LINE = 1 << 16


class _Preamble(NamedTuple):
    model: str | None
    layers: int
    experts: int
    top_k: int
    expert_bytes: dict[int, int]
    header: str
    header_line: int


def read_csv(path: Path) -> Trace:
    with open_text(path, errors="replace") as file:
        preamble = _read_preamble(path, file)
        values = array("i")
        for row in _rows(path, file, preamble):
            values.extend(row)
    table = np.frombuffer(values, np.int32).reshape(-1, len(_COLUMNS))
    if not len(table):
        raise Rule.BAD_ROUTES.error(f"{path} holds no routes", hint=_TRUNCATED)
    sizes = {layer: size for layer, size in preamble.expert_bytes.items() if size}
    layers = sorted(set(np.unique(table[:, 3]).tolist()) | set(sizes))
    table = table[np.argsort(table[:, 0], kind="stable")]
    turns = np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1)
    return Trace(
        name=path.name,
        model=preamble.model,
        layers=tuple(layers),
        total_layers=preamble.layers,
        experts=preamble.experts,
        top_k=preamble.top_k,
        requests=tuple(_request(path, turn, layers, preamble.top_k) for turn in turns),
        expert_bytes=tuple(sizes[layer] for layer in layers) if len(sizes) == len(layers) else None,
    )


def _read_preamble(path: Path, file: TextIO) -> _Preamble:
    comments, number = [], 0
    while line := file.readline(_LONGEST_LINE):
        number += 1
        # A spreadsheet pads comment lines with separators and may quote them.
        if (text := line.strip(' \t\n",;')).startswith("#"):
            comments.append(text)
        elif text:
            break
    version = re.search(r"#\s*route_trace v(\d+)", "\n".join(comments), re.IGNORECASE)
    if not version:
        raise Rule.BAD_ROUTES.error(
            f"{path} is not an expert trace",
            hint="give a capture's folder, an NPZ of routes, or a CSV that starts with `# route_trace v1`",
        )
    if version[1] != "1":
        raise Rule.NEWER_FORMAT.error(f"{path} is route_trace v{version[1]}; this launchspec reads v1")
    facts: dict[str, str] = {}
    sizes = {}
    for comment in comments:
        if size := re.search(r"\blayer=(\d{1,9})\s+expert_bytes=(\d{1,30})\b", comment):
            sizes[int(size[1])] = int(size[2])
        else:
            facts.update(re.findall(r"(\w+)=(\S+)", comment))
    shape = []
    for key, limit in (("n_layer", MAX_LAYERS), ("n_expert", MAX_EXPERTS), ("n_expert_used", MAX_TOP_K)):
        if not re.fullmatch(r"[0-9]{1,9}", facts.get(key, "")) or not 0 < int(facts[key]) <= limit:
            raise Rule.BAD_ROUTES.error(f"{path}: the comments at the top must give {key}, from 1 to {limit}")
        shape.append(int(facts[key]))
    if not line:
        raise Rule.BAD_ROUTES.error(f"{path} holds no routes", hint=_TRUNCATED)
    if sizes and max(sizes) >= shape[0]:
        raise Rule.BAD_ROUTES.error(f"{path} gives a size for layer {max(sizes)}, but n_layer is {shape[0]}")
    if max(sizes.values(), default=0) > MAX_EXPERT_BYTES:
        raise Rule.BAD_ROUTES.error(f"{path} gives an expert of over {MAX_EXPERT_BYTES >> 30} GiB")
    model = facts.get("model", "").rpartition("/")[2] or None
    return _Preamble(model, shape[0], shape[1], shape[2], sizes, line, number)


def _rows(path: Path, file: TextIO, preamble: _Preamble) -> Iterator[list[int]]:
    delimiter = max(",;\t", key=preamble.header.count)
    header = [name.strip(' \n"').lower() for name in preamble.header.split(delimiter)]
    if missing := [name for name in _COLUMNS if header.count(name) != 1]:
        raise Rule.BAD_ROUTES.error(
            f"{path}:{preamble.header_line}: the header needs one column named {missing[0]}"
        )
    places = [header.index(name) for name in _COLUMNS]
    width = max(place for place, name in enumerate(header) if name) + 1
    limits = (1 << 30, 2, 1 << 30, preamble.layers, preamble.top_k, preamble.experts)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    try:
        for fields in reader:
            if not "".join(fields).strip() or fields[0].startswith("# "):
                continue
            if len(fields) < width:
                raise ValueError(f"{len(fields)} of {width} fields; is the file truncated?")
            row = [_integer(fields[place], header[place]) for place in places]
            for name, value, limit in zip(_COLUMNS, row, limits, strict=True):
                if not 0 <= value < limit and (name, value) != ("expert", -1):
                    raise ValueError(f"{name} {value} is outside 0 to {limit - 1}")
            yield row
    except (ValueError, csv.Error) as error:
        raise Rule.BAD_ROUTES.error(f"{path}:{preamble.header_line + reader.line_num}: {error}") from None


def _integer(text: str, column: str) -> int:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not number.is_integer():
        raise ValueError(f"{column} is {text[:40]!r}, not a whole number")
    return int(number)


def _request(path: Path, table: Ints, layers: list[int], top_k: int) -> TracedRequest:
    turn, phase, step, layer, slot, expert = table.astype(np.int64).T
    where = f"{path}: turn {turn[0]}"
    tokens, row = np.unique(phase << 32 | step, return_inverse=True)
    prefill_rows = int((tokens >> 32 == 0).sum())
    shape = (len(tokens), len(layers), top_k)
    # The engine runs its last layer only for the prompt's last token, so other tokens may be incomplete.
    if shape[0] * shape[1] * top_k > 2 * len(table) + shape[1] * top_k:
        raise Rule.BAD_ROUTES.error(f"{where} lacks most of its routes", hint=_TRUNCATED)
    place = np.ravel_multi_index((row, np.searchsorted(layers, layer), slot), shape)
    lines = np.bincount(place, minlength=np.prod(shape)).reshape(shape)
    steps = tokens & 0xFFFFFFFF
    if lines.max() > 1:
        token, column, _ = np.unravel_index(lines.argmax(), shape)
        raise Rule.BAD_ROUTES.error(f"{where} lists layer {layers[column]} of step {steps[token]} twice")
    if not lines[-1].all():
        raise Rule.BAD_ROUTES.error(f"{where} ends in the middle of step {steps[-1]}", hint=_TRUNCATED)
    routes = np.full(shape, -1, np.int16)
    routes.flat[place] = expert
    blocks = [blank_unfilled(routes)]
    return TracedRequest(str(turn[0]), f"turn {turn[0]}", prefill_rows, len(tokens), lambda: iter(blocks))
