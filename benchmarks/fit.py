"""The time of `fit` for each model's config, as a ratio to importing the same vLLM's engine.

Each run starts with no cached verdict. The environment is built beforehand, and is not timed.
Other options, such as --context and --requests, go to `fit`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from preflight import BARE_IMPORT, seconds_of

from launchspec.base.user_cache import cache_folder
from launchspec.preflight.environment import ensure_built, python_of

LIMIT = 5.5  # in multiples of the time to import vLLM. If that is 8 s, this is 44 s.


def time_fit(config: Path, goal: list[str]) -> tuple[float, str]:
    """Return the seconds, and the best plan or else why there is none."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "launchspec").mkdir()
        Path(scratch, "launchspec/environments").symlink_to(cache_folder() / "environments")
        command = [sys.executable, "-m", "launchspec", "fit", config, "--format", "json"]
        began = time.time()
        done = subprocess.run(
            [*command, *goal], env=os.environ | {"XDG_CACHE_HOME": scratch}, capture_output=True
        )
        seconds = time.time() - began
    result = json.loads(done.stdout)
    if not result.get("plans"):
        return seconds, " ".join(result["problems"][0]["message"].split())
    plan = result["plans"][0]
    del plan["serve"]["model"]
    return seconds, f"{plan['requests']} requests on {plan['gpus']} GPUs with {plan['serve']}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+", type=Path, help="the models' config files")
    parser.add_argument("--gpu", default="H100")
    parser.add_argument("--vllm", default="0.36.0")
    args, goal = parser.parse_known_args()
    ensure_built(args.vllm, cache_folder(), print)
    peer = min(seconds_of([str(python_of(args.vllm, cache_folder())), "-c", BARE_IMPORT]) for _ in range(2))
    print(f"the import takes {peer:.1f} s, and the limit is {LIMIT} imports")
    slowest = 0.0
    for config in args.configs:
        seconds, plan = time_fit(config, ["--gpu", args.gpu, "--vllm", args.vllm, *goal])
        print(f"{config.stem:28} {seconds:5.1f} s {seconds / peer:4.1f} imports  {plan}", flush=True)
        slowest = max(slowest, seconds)
    return int(slowest / peer > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
