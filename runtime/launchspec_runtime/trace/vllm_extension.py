"""The worker extension (`--worker-extension-cls`) that reads expert sizes and rejected draft routes.

vLLM returns the routes of accepted tokens only. The rejected rows of a verify step are in the model
runner's buffer until the next step, and this copies them out.
"""

from __future__ import annotations

import re
from typing import Any

_EXPERT_WEIGHT = re.compile(r"\.(\d+)\.(?:\w+\.)*experts\.(?:\w+\.)*w(?:13|2)_\w+$")


class Extension:
    """Mixed into the worker. vLLM refuses names that the worker already has, hence the prefix."""

    model_runner: Any
    rank: int

    def launchspec_expert_bytes(self) -> list[tuple[int, int]]:
        """Return (layer, bytes) for each weight of the routed experts that this rank holds."""
        weights = self.model_runner.get_model().named_parameters()
        return [
            (int(match[1]), weight.nbytes)
            for name, weight in weights
            if (match := _EXPERT_WEIGHT.search(name))
        ]

    def launchspec_watch_steps(self) -> bool:
        """Start saving each step's routes. Return False if this vLLM release keeps them elsewhere."""
        runner = self.model_runner
        capturer = getattr(runner, "routed_experts_capturer", None)
        if not (hasattr(capturer, "get_device_buffer") and hasattr(runner, "input_batch")):
            return False
        self._launchspec_steps: dict[str, list[tuple[int, bytes]]] = {}
        execute_model = runner.execute_model

        def execute_and_record(step: Any, *args: Any, **kwargs: Any) -> Any:
            output = execute_model(step, *args, **kwargs)
            # Read before sampling, after which a draft model may write to the same buffer.
            if step.total_num_scheduled_tokens:
                _record(runner, step, self._launchspec_steps)
            return output

        # Every tensor-parallel rank routes alike.
        if self.rank == 0:
            runner.execute_model = execute_and_record
        return True

    def launchspec_take_steps(self, request_id: str) -> list[tuple[int, bytes]]:
        """Pop each step's first position and its int16 rows. The engine adds a suffix to request ids."""
        found = [known for known in self._launchspec_steps if known.partition("-")[0] == request_id]
        return [step for known in found for step in self._launchspec_steps.pop(known)]


def _record(runner: Any, step: Any, steps: dict[str, list[tuple[int, bytes]]]) -> None:
    cached = step.scheduled_cached_reqs
    starts = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
    starts.update((request.req_id, request.num_computed_tokens) for request in step.scheduled_new_reqs)
    buffer = runner.routed_experts_capturer.get_device_buffer()
    rows = buffer[: step.total_num_scheduled_tokens].short().cpu().numpy()
    end = 0
    for request in runner.input_batch.req_ids:
        scheduled = step.num_scheduled_tokens[request]
        width = 1 + len(step.scheduled_spec_decode_tokens.get(request, ()))
        end += scheduled
        position = int(starts[request] + scheduled - width)
        steps.setdefault(request, []).append((position, rows[end - width : end].tobytes()))
