"""Read an NPZ with one array of routes for each request, in launchspec's format or the older one."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from launchspec.base.rules import Rule
from launchspec.trace.model import MAX_EXPERTS, MAX_LAYERS, MAX_TOP_K, Ints, Steps, Trace, TracedRequest
from launchspec_runtime.trace.folder import SCHEMA, STEPS
from launchspec_runtime.trace.routes import blank_unfilled, filled_cells

BLOCK_VALUES = 1 << 19
_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
)


class Archive:
    """The integer arrays of an NPZ file, read in blocks and without ever unpickling."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise Rule.BAD_ROUTES.error(f"{path} is missing", hint="copy the capture's whole folder")
        self.path = path
        with self._reading():
            self._zip = zipfile.ZipFile(path)
        members = self._zip.namelist()
        if any(member.endswith(".pkl") for member in members):
            raise Rule.BAD_ROUTES.error(
                f"{path} is a PyTorch file, and launchspec never unpickles",
                hint="give the capture's folder; its routes.npz holds the same routes",
            )
        self.names = [member.removesuffix(".npy") for member in members if member.endswith(".npy")]

    def shape(self, name: str) -> tuple[int, ...]:
        with self._open(name) as (_, shape, _, _):
            return shape

    def blocks(self, name: str) -> Iterator[Ints]:
        """Yield the array in slices along its first axis."""
        with self._open(name) as (file, shape, column_major, dtype):
            width = math.prod(shape[1:])
            step = max(1, shape[0] if column_major else BLOCK_VALUES // max(1, width))
            for start in range(0, shape[0], step):
                rows = min(step, shape[0] - start)
                values = np.frombuffer(file.read(rows * width * dtype.itemsize), dtype)
                yield values.reshape((rows, *shape[1:]), order="F" if column_major else "C")

    def whole(self, name: str) -> Ints:
        blocks = list(self.blocks(name))
        return np.concatenate(blocks) if blocks else np.zeros(self.shape(name), np.int16)

    @contextmanager
    def _open(self, name: str) -> Iterator[tuple[IO[bytes], tuple[int, ...], bool, np.dtype[Any]]]:
        """Yield the array's open file, its shape, whether it is column-major, and its type."""
        try:
            member = self._zip.getinfo(f"{name}.npy")
        except KeyError:
            raise Rule.BAD_ROUTES.error(
                f"{self.path} has no array {name}", hint="the report and the arrays must be of one capture"
            ) from None
        with self._reading(), self._zip.open(member) as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, column_major, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, column_major, dtype = np.lib.format.read_array_header_2_0(file)
            where = f"{self.path}: {name}"
            if dtype.hasobject:
                raise Rule.BAD_ROUTES.error(f"{where} holds Python objects, and launchspec never unpickles")
            if dtype.kind not in "iu" or not shape:
                raise Rule.BAD_ROUTES.error(f"{where} is not an array of expert ids: it holds {dtype}")
            if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
                raise ValueError(f"{name} is not as long as its header says")
            yield file, shape, column_major, dtype

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE_ERRORS as error:
            raise Rule.BAD_ROUTES.error(
                f"{self.path} is truncated or damaged ({error})", hint="copy it again, or repeat the capture"
            ) from None


def read_npz(path: Path, report: dict[str, Any], name: str, experts: int | None) -> Trace:
    """Read the trace in an NPZ. `report` is empty if the NPZ has none."""
    archive = Archive(path)
    shapes = {array: archive.shape(array) for array in archive.names if array.startswith("row_")}
    width, top_k = _common_shape(path, shapes)
    notes = []
    model = report["model"] if report.get("schema_version") == SCHEMA else None
    if model:
        layers, total, experts = model["moe_layers"], model["layers"], model["experts"]
        columns = list(range(width))
        if (len(layers), model["top_k"]) != (width, top_k):
            raise Rule.BAD_ROUTES.error(
                f"{path} has {width} layers of top {top_k}, which is not what its report says"
            )
    else:
        experts = experts or _counted_experts(report)
        columns, highest = _scan_layers(archive, list(shapes), width, need_highest=experts is None)
        layers, total = columns, width
        if experts is None:
            experts = highest + 1
            notes.append(f"The highest id gives {experts} experts; pass --experts if the model has more.")
        if dense := sorted(set(range(width)) - set(columns)):
            notes.append(f"Layers without routes, left out as dense: {', '.join(map(str, dense))}.")
    assert experts is not None
    drafts = report.get("capture_contract", {}).get("draft_rows")
    if drafts == "absent":
        notes.append(
            "The launch decodes speculatively, but rejected draft rows are absent: each row counts as "
            "one step, so a step needs more experts than shown."
        )
    if not report:
        notes.append("No report lies beside the NPZ to give prompt lengths: every row counts as decode.")
    steps = Archive(path.with_name(STEPS)) if drafts == "captured" else None

    requests = []
    for row_id, label, prompt_rows in _entries(path, report, shapes):
        rows = shapes[f"row_{row_id}"][0]
        blocks = partial(_clean_blocks, archive, f"row_{row_id}", columns, experts)
        decode_shape = (rows - prompt_rows, width, top_k)
        grouped = partial(_read_steps, steps, row_id, decode_shape, experts) if steps else None
        requests.append(TracedRequest(row_id, label, prompt_rows, rows, blocks, grouped))
    environment = report.get("environment", {})
    return Trace(
        name=name,
        model=environment.get("model"),
        layers=tuple(layers),
        total_layers=total,
        experts=experts,
        top_k=top_k,
        requests=tuple(requests),
        expert_bytes=tuple(model["expert_bytes"]) if model and model.get("expert_bytes") else None,
        prefill_chunk=environment.get("max_num_batched_tokens"),
        report=report,
        notes=tuple(notes),
    )


def _common_shape(path: Path, shapes: dict[str, tuple[int, ...]]) -> tuple[int, int]:
    if not shapes:
        raise Rule.BAD_ROUTES.error(f"{path} is not an expert trace: it has no array named row_<id>")
    first = next(iter(shapes.values()))
    for array, shape in shapes.items():
        found = f"{path}: {array} has the shape {shape}"
        if len(shape) != 3 or not (0 < shape[1] <= MAX_LAYERS and 0 < shape[2] <= MAX_TOP_K):
            raise Rule.BAD_ROUTES.error(f"{found}, not (tokens, layers, top-k)")
        if shape[1:] != first[1:]:
            raise Rule.BAD_ROUTES.error(f"{found}, but the first array has {first}")
    return first[1], first[2]


def _entries(
    path: Path, report: dict[str, Any], shapes: dict[str, tuple[int, ...]]
) -> Iterator[tuple[str, str, int]]:
    """Yield each request's id, label and prompt length."""
    if not report:
        yield from ((array.removeprefix("row_"), "all", 0) for array in shapes)
        return
    hint = "the report and the arrays must be of one capture"
    for request in report["requests"]:
        array, prompt = f"row_{request['row_id']}", request["prompt_tokens_vllm"]
        if array not in shapes:
            raise Rule.BAD_ROUTES.error(f"{path} has no array {array}, which its report lists", hint=hint)
        if shapes[array][0] != (rows := prompt + request["generated_tokens"] - 1):
            raise Rule.BAD_ROUTES.error(f"{path}: {array} has {shapes[array][0]} rows, not {rows}", hint=hint)
        label = request.get("label") or ("all" if request.get("turn") is None else f"turn {request['turn']}")
        yield str(request["row_id"]), str(label), prompt
    if len(shapes) > len(report["requests"]):
        raise Rule.BAD_ROUTES.error(f"{path} has {len(shapes)} arrays, more than its report lists", hint=hint)


def _counted_experts(report: dict[str, Any]) -> int | None:
    """Return the expert count of an old report, which does not state it, from its histograms' length."""
    try:
        return len(report["phases"]["prefill"]["all_layers"]["counts"]) or None
    except (KeyError, TypeError):
        return None


def _scan_layers(
    archive: Archive, arrays: list[str], width: int, need_highest: bool
) -> tuple[list[int], int]:
    """Return the layers that hold routes, and the highest expert id seen."""
    routed, highest = np.zeros(width, bool), 0
    for array in arrays:
        for block in archive.blocks(array):
            _check_range(block, MAX_EXPERTS, f"{archive.path}: {array}")
            routed |= (filled_cells(block) & block.any(axis=2)).any(axis=0)
            highest = max(highest, int(block.max()))
            if routed.all() and not need_highest:
                return list(range(width)), highest
    if not routed.any():
        raise Rule.BAD_ROUTES.error(
            f"{archive.path} holds no routes: every row is unfilled",
            hint="some fused MoE kernels return zeros; capture again with another MoE backend",
        )
    return np.flatnonzero(routed).tolist(), highest


def _check_range(routes: Ints, experts: int, where: str) -> None:
    for value in (int(routes.min(initial=0)), int(routes.max(initial=0))):
        if not -1 <= value < experts:
            raise Rule.BAD_ROUTES.error(f"{where} names expert {value}, outside 0 to {experts - 1}")


def _clean_blocks(archive: Archive, array: str, columns: Sequence[int], experts: int) -> Iterator[Ints]:
    for block in archive.blocks(array):
        _check_range(block, experts, f"{archive.path}: {array}")
        yield blank_unfilled(block if len(columns) == block.shape[1] else block[:, columns])


def _read_steps(archive: Archive, row_id: str, decode_shape: tuple[int, ...], experts: int) -> Steps:
    sizes, routes = archive.whole(f"steps_{row_id}").astype(np.int64), archive.whole(f"rejected_{row_id}")
    if (
        sizes.shape[1:] != (2,)
        or (sizes < (1, 0)).any()
        or sizes[:, 0].sum() != decode_shape[0]
        or routes.shape != (sizes[:, 1].sum(), *decode_shape[1:])
    ):
        raise Rule.BAD_ROUTES.error(f"{archive.path}: the steps of row {row_id} do not add up to its routes")
    _check_range(routes, experts, f"{archive.path}: rejected_{row_id}")
    return Steps(sizes[:, 0], sizes[:, 1], blank_unfilled(routes))
