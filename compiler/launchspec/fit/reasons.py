"""Say in one line why a plan has each of its settings."""

from __future__ import annotations

from launchspec.fit.search import Candidate, Goal
from launchspec.preflight.memory_search import CONTEXT, FIXED_POOL, SEQUENCES, UTILIZATION
from launchspec.preflight.outcome import Outcome

_REASONS = {
    "tensor-parallel-size": "splits each layer between the GPUs",
    "pipeline-parallel-size": "splits the layers into stages, as tensor parallelism alone does not fit here",
    "enable-expert-parallel": "gives each GPU whole experts, since vLLM refuses to split them this many ways",
    "trust-remote-code": "vLLM needs the model's own code, which runs on the server",
    "max-num-batched-tokens": "smaller steps need fewer activations; long prompts take more steps",
    "max-cudagraph-capture-size": "fewer CUDA graphs take less memory; larger batches run without one",
    "language-model-only": "leaves out the encoder, so requests cannot have images or audio",
    "enforce-eager": "leaves out CUDA graphs to save their memory; decoding is slower",
}
_LOSSY = {
    "kv-cache-dtype": "an FP8 cache holds twice the tokens, and changes the answers a little",
    "quantization": "FP8 weights take half the memory, and change the answers a little",
}
_ADVISED = "vLLM refuses to start without it"


def reasons_for(plan: Candidate, goal: Goal, defaults: Outcome) -> dict[str, str]:
    """`defaults` is the outcome without these settings."""

    def is_raised(flag: str) -> bool:
        return float(plan.settings.get(flag) or 0) > (defaults.limits.get(flag) or 1)

    known = _REASONS | {
        CONTEXT: "the context that was asked for" if goal.context else "the longest context that fits",
        SEQUENCES: "vLLM's default is below the requests that were asked for"
        if is_raised(SEQUENCES) and defaults.limits
        else "fewer requests at once need less memory for sampling, graphs and states",
        UTILIZATION: "gives the KV cache more of the card than vLLM's default does"
        if is_raised(UTILIZATION)
        else "keeps memory free for a full batch, which could run out with vLLM's default",
    }
    size = float(plan.settings.get(FIXED_POOL) or 0) / 2**30
    known[FIXED_POOL] = (
        f"{size:.1f} GiB: a fixed cache is the same at every start, and leaves room for a batch"
    )
    known |= {flag: _LOSSY[flag] for flag in plan.lossy}
    return {flag: known.get(flag, _ADVISED) for flag in plan.settings}
