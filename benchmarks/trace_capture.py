"""The cost of a capture through transformers over plain generation, with the same model in one process.

The capture's side has everything but loading the model: hooks, checks, the journal, the NPZ and the
statistics. The sides take turns, on one thread, and times are process CPU time.
"""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

from launchspec.trace.read import read_trace
from launchspec.trace.statistics import count_by_label, full_report
from launchspec_runtime.trace.capture import CaptureJob, capture
from launchspec_runtime.trace.source_transformers import TransformersSource
from launchspec_runtime.trace.table import read_table

TABLE = Path(__file__).resolve().parent.parent / "generated/trace/cpu.json"
TARGET = 1.05


class Loaded(TransformersSource):
    def close(self) -> None:
        """Keep the model for the next round."""


def timed(function, spent: list[float]):
    def wrapper(*args, **kwargs):
        start = time.process_time()
        try:
            return function(*args, **kwargs)
        finally:
            spent.append(time.process_time() - start)

    return wrapper


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--tokens", type=int, default=32)
    args = parser.parse_args()
    torch.set_num_threads(1)
    table = read_table(TABLE)
    source = Loaded(table)

    def plain(prompt) -> None:
        messages = [{"role": "user", "content": prompt.text}]
        inputs = source.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        lengths = {"max_new_tokens": prompt.max_tokens, "min_new_tokens": prompt.max_tokens}
        with torch.inference_mode():
            source.model.generate(**inputs.to(source.model.device), do_sample=False, **lengths)

    def traced(prompt) -> None:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
            capture(CaptureJob(table, [prompt], Path(folder)), lambda _: source)
            trace = read_trace(Path(folder))
            full_report(trace, count_by_label(trace))

    prompts = [replace(prompt, max_tokens=args.tokens, exact=True) for prompt in table.suite]
    traced(prompts[0])
    times = {plain: [], traced: []}
    for turn in range(args.rounds):
        for side in (plain, traced) if turn % 2 else (traced, plain):
            start = time.process_time()
            side(prompts[turn % len(prompts)])
            times[side].append(time.process_time() - start)
    ratios = [ours / theirs for ours, theirs in zip(times[traced], times[plain], strict=True)]
    ratio = statistics.median(ratios)

    # That ratio is noisy on a shared machine, so the capture's own work is also timed directly.
    whole, generating, hooks = [], [], []
    source.model.generate, source._save_ids = (
        timed(source.model.generate, generating),
        timed(source._save_ids, hooks),
    )
    timed(traced, whole)(prompts[0])
    own = (sum(whole) - sum(generating) + sum(hooks)) / (sum(generating) - sum(hooks))
    print(f"{table.model}, {args.rounds} prompts of {args.tokens} tokens")
    print(f"plain {sum(times[plain]):.1f} s, capture {sum(times[traced]):.1f} s")
    print(f"median ratio {ratio:.3f}, from {min(ratios):.3f} to {max(ratios):.3f} (target: under {TARGET})")
    print(f"hooks and everything outside `generate`, timed directly: {own:.1%}")
    return 0 if ratio < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
