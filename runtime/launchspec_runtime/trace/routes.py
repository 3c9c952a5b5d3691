"""Validate the routes that a source returned for one prompt, and convert them to the trace's format."""

from __future__ import annotations

from launchspec_runtime.trace.model import Array, CaptureError, ExpertLayout, Generation, Prompt


def checked_arrays(prompt: Prompt, generation: Generation, layout: ExpertLayout) -> dict[str, Array]:
    """Return one prompt's routes as `row`, plus `steps` and `rejected` under speculative decoding."""
    import numpy as np

    where = f"row {prompt.id}"
    generated = len(generation.output_ids)
    if generation.routes is None:
        raise CaptureError(
            f"{where} came back without routes: tracing is not active",
            "a server needs --enable-return-routed-experts, and vLLM 0.25.0 or later",
        )
    if not (prompt.max_tokens if prompt.exact else 1) <= generated <= prompt.max_tokens:
        raise CaptureError(
            f"{where} decoded {generated} tokens, not {prompt.max_tokens}",
            "the prompt and its output must fit max-model-len",
        )
    routes = np.asarray(generation.routes)
    shape = (len(generation.prompt_ids) + generated - 1, layout.layers, layout.top_k)
    if routes.shape != shape or routes.dtype.kind not in "iu":
        raise CaptureError(
            f"{where} has {routes.dtype} routes of shape {routes.shape}, not ids of shape {shape}"
        )

    dense = [layer for layer in range(layout.layers) if layer not in layout.moe_layers]
    if routed := [layer for layer in dense if (routes[:, layer] > 0).any()]:
        raise CaptureError(
            f"{where} has routes in {_format_layers(routed)}, taken for dense",
            "list the model's dense layers under `dense-layers` in the trace spec",
        )
    routes = _moe_routes(routes, layout, where)
    empty = (routes[:, :, 0] < 0).all(axis=0)
    if empty.all():
        raise CaptureError(
            f"{where} has only unfilled routes: tracing is not active",
            "some fused MoE kernels report nothing; choose another, such as --moe-backend triton",
        )
    if empty.any():
        raise CaptureError(
            f"{where} has no routes in {_format_layers(np.array(layout.moe_layers)[empty].tolist())}",
            "if the model has no experts there, list them under `dense-layers` in the trace spec; "
            "otherwise choose another MoE backend",
        )
    if generation.steps is None:
        return {"row": routes}
    return {"row": routes, **_speculative_steps(generation, routes, layout, where)}


def filled_cells(routes: Array) -> Array:
    """Return a mask of the (row, layer) cells that hold top-k distinct experts."""
    slots = routes.transpose(2, 0, 1).copy()
    filled = slots.min(axis=0) >= 0
    for later in range(1, len(slots)):
        for earlier in range(later):
            filled &= slots[later] != slots[earlier]
    if len(slots) == 1 and routes.shape[1] >= 4:
        # With top-1, expert 0 is a real choice in one layer, but not in all of them at once.
        filled &= slots[0].any(axis=1, keepdims=True)
    return filled


def blank_unfilled(routes: Array) -> Array:
    """Return an int16 copy with -1 throughout each unfilled cell."""
    clean = routes.astype("int16")
    clean[~filled_cells(clean)] = -1
    return clean


def _format_layers(layers: list[int]) -> str:
    return f"layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}"


def _moe_routes(routes: Array, layout: ExpertLayout, where: str) -> Array:
    """Return the MoE layers as int16, with -1 in each cell that lacks top-k distinct experts."""
    import numpy as np

    routes = routes[:, layout.moe_layers]
    for value in int(routes.min(initial=0)), int(routes.max(initial=0)):
        if not -1 <= value < layout.experts:
            raise CaptureError(f"{where} names expert {value}, outside 0 to {layout.experts - 1}")
    return np.ascontiguousarray(blank_unfilled(routes))


def _speculative_steps(
    generation: Generation, routes: Array, layout: ExpertLayout, where: str
) -> dict[str, Array]:
    """Return `steps` and `rejected`. A step's rows were accepted up to where the next step starts."""
    import numpy as np

    steps: list[tuple[int, Array]] = []
    for start, rows in generation.steps or ():
        # A preempted request computes earlier positions again.
        if (steps[-1][0] if steps else len(generation.prompt_ids) - 1) < start < len(routes):
            steps.append((start, _moe_routes(rows, layout, where)))
    sizes, kept, rejected = [], [routes[:0]], [routes[:0]]
    for index, (start, rows) in enumerate(steps):
        accepted = (steps[index + 1][0] if index + 1 < len(steps) else len(routes)) - start
        sizes.append((accepted, len(rows) - accepted))
        kept.append(rows[:accepted])
        rejected.append(rows[accepted:])
    if not np.array_equal(np.concatenate(kept), routes[len(generation.prompt_ids) :]):
        raise CaptureError(
            f"{where}: the verify steps seen in the worker differ from the routes that vLLM returned",
            "a draft model with experts of its own can overwrite vLLM's record; trace without it",
        )
    return {"steps": np.array(sizes, np.int16).reshape(-1, 2), "rejected": np.concatenate(rejected)}
