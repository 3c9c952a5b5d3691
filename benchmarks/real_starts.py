"""Start launches on a real GPU, send each the requests that preflight tries, and record what happened.

The input is a JSON list of launches, each with a `name`, `serve` flags and `env`. The output adds `outcome`
(served, no start or request failed), vLLM's `error`, and the memory that it logged. It needs `vllm` on PATH.
A launch with `requests` also gets that many of its full context at once, and `held` says how that went.
"""

import argparse
import contextlib
import json
import os
import random
import re
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

START_SECONDS = 420
FIGURES = {
    "weights_gib": r"Model loading took ([\d.]+) GiB",
    "kv_tokens": r"KV cache size: ([\d,]+) tokens",
    "kv_gib": r"Available KV cache memory: ([\d.-]+) GiB|KV cache blocks \(([\d.]+) GiB\)",
    "graphs_gib": r"Graph capturing finished in \d+ secs, took ([\d.-]+) GiB",
}
SAMPLING = {"temperature": 0.7, "top_p": 0.9, "top_k": 20, "repetition_penalty": 1.05, "logprobs": 1}


def command_of(serve: dict[str, Any], port: int) -> list[str]:
    words = ["vllm", "serve", serve["model"], "--host", "127.0.0.1", "--port", str(port)]
    for flag, value in serve.items():
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif flag != "model":
            values = value if isinstance(value, list) else [value]
            words += [f"--{flag}", *(json.dumps(v) if isinstance(v, dict) else str(v) for v in values)]
    return words


def ask(port: int, path: str, body: dict[str, Any] | None = None) -> Any:
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=90) as response:
        return json.loads(response.read() or "null")


def send_requests(port: int, serve: dict[str, Any]) -> None:
    """Send a chat, a prompt of the full context and a full batch, or embeddings to a pooling model."""
    chance = random.Random(0)

    def prompt(length: int) -> list[int]:
        return chance.choices(range(10, 1000), k=length)

    context = ask(port, "/v1/models")["data"][0]["max_model_len"]
    sequences = serve.get("max-num-seqs", 1024)
    each = min(context // 2, max(8, serve.get("max-num-batched-tokens", 8192) // sequences))
    batch = [prompt(each) for _ in range(sequences)]
    if serve.get("runner") == "pooling":
        for prompts in [prompt(context - 2)], batch:
            ask(port, "/v1/embeddings", {"input": prompts})
        return
    if not serve.get("skip-tokenizer-init"):
        ask(port, "/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4})
    exact = {"ignore_eos": True, "temperature": 0}
    ask(port, "/v1/completions", exact | {"prompt": prompt(context - 4), "max_tokens": 4})
    if "speculative-config" in serve:
        # Random text gives an n-gram drafter nothing to draft.
        repeating = {"prompt": [10] * (context // 2), "allowed_token_ids": [10], "max_tokens": 16}
        ask(port, "/v1/completions", exact | repeating)
    # Enough tokens that the last request joins before the first one ends.
    ask(port, "/v1/completions", exact | SAMPLING | {"prompt": batch, "max_tokens": min(48, context // 2)})


def metric(port: int, name: str) -> float:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=90) as response:
        return float(re.findall(rf"^vllm:{name}{{.*}} (.*)", response.read().decode(), re.MULTILINE)[0])


def hold(port: int, requests: int, batch_tokens: int) -> dict[str, float]:
    """Run requests that each end at the full context, and of which none ends before the last has begun."""
    context = ask(port, "/v1/models")["data"][0]["max_model_len"]
    new = requests * context // (batch_tokens - requests) + 100
    prompts = [random.Random(n).choices(range(10, 1000), k=context - new) for n in range(1, requests + 1)]
    body = {"prompt": prompts, "max_tokens": new, "ignore_eos": True}
    before, running, used = metric(port, "num_preemptions_total"), 0.0, 0.0
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(ask, port, "/v1/completions", body)
        while not answer.done():
            running = max(running, metric(port, "num_requests_running"))
            used = max(used, metric(port, "kv_cache_usage_perc"))
            time.sleep(0.05)
    return {
        "running": running,
        "pool_used": used,
        "tokens": answer.result()["usage"]["total_tokens"],
        "preemptions": metric(port, "num_preemptions_total") - before,
    }


def is_healthy(port: int, server: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None:
        if time.monotonic() > deadline:
            raise TimeoutError
        with contextlib.suppress(OSError):
            ask(port, "/health")
            return True
        time.sleep(0.3)
    return False


def outcome_of(port: int, server: subprocess.Popen[bytes], launch: dict[str, Any]) -> tuple[str, str | None]:
    try:
        if not is_healthy(port, server):
            return "no start", None
        if "requests" in launch:
            launch["held"] = hold(port, launch["requests"], launch["batch_tokens"])
        send_requests(port, launch["serve"])
    except urllib.error.HTTPError as error:
        return "request failed", error.read().decode()
    except TimeoutError:
        return "timed out", None
    except OSError as error:
        return "request failed", str(error)
    return "served", None


def start(launch: dict[str, Any], folder: Path) -> dict[str, Any]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    path = folder / f"{launch['name']}.log"
    env = os.environ | {name: str(value) for name, value in launch["env"].items()}
    env["VLLM_MAX_COMPLETION_PROMPTS"] = "65536"  # the full batch is one request
    with path.open("wb") as stream:
        command = command_of(launch["serve"], port)
        server = subprocess.Popen(command, env=env, stdout=stream, stderr=stream, start_new_session=True)
    outcome, error = outcome_of(port, server, launch)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
    log = path.read_text(errors="replace")
    if outcome != "served" and (raised := re.search(r"[\w.]*(Error|Exception|OutOfResources): .*", log)):
        error = raised[0][:300]
    logged = {name: list(re.finditer(pattern, log)) for name, pattern in FIGURES.items()}
    last = {name: found[-1][found[-1].lastindex or 0] for name, found in logged.items() if found}
    memory = {name: float(text.replace(",", "")) for name, text in last.items()}
    result = launch | {"outcome": outcome, "error": error, "memory": memory}
    path.with_suffix(".json").write_text(json.dumps(result))
    print(launch["name"], outcome, memory, launch.get("held", ""), error or "", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launches", type=Path)
    parser.add_argument("folder", type=Path, help="where each launch's log and result go")
    parser.add_argument("--jobs", type=int, default=1, help="only for launches whose KV pool is fixed")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda one: start(one, options.folder), json.loads(options.launches.read_bytes())))


if __name__ == "__main__":
    main()
