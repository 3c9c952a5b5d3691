"""Start `vllm serve` from a generated launch file, send it random token ids, and stop it.

    python tests/support/engine_traffic.py LAUNCH.env broad|unseen|short REPORT.json

The launch must skip the tokenizer and allow 8192 tokens. The server listens on 127.0.0.1 only.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kube_cluster import free_port

START_SECONDS = 900

# Each is a list of requests, and each request the lengths of its prompts, which are served as one batch.
# Kernels pick their tiles by the tokens in a step, so a recording goes through every size class.
TRAFFIC = {
    "broad": [
        [n] for n in (1, 2, 3, 5, 9, 16, 24, 40, 64, 80, 112, 200, 256, 400, 700, 1024, 1500, 3000, 7000)
    ]
    + [[10 + 37 * n % 90 for n in range(size)] for size in (2, 3, 5, 8, 12, 16)]
    + [[4000] * 3, [2, 1500] * 5, [4] * 16, [300] * 16, [30] * 20],
    "unseen": [[n] for n in (4, 7, 13, 32, 57, 91, 128, 333, 512, 999, 2048, 4097, 8000)]
    + [[3 + 131 * n % 700 for n in range(size)] for size in (4, 6, 7, 11, 15, 24)]
    + [[2500] * 6, [1, 6000, 19, 5000]],
    "short": [[5], [64], [20, 300, 7]],
}

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(port: int, path: str, body: Any = None) -> bytes:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"}
    )
    with _opener.open(request, timeout=START_SECONDS) as response:
        return bytes(response.read())


def follow(lines: Iterable[str], report: dict[str, Any]) -> None:
    for line in lines:
        sys.stderr.write(line)
        if "Initializing a V1 LLM engine" in line:
            report["engine_began"] = time.time()
        elif "init engine (profile" in line:
            report["engine_ready"] = time.time()
        elif "JIT compilation during inference" in line:
            report["monitor_warnings"] += 1


def wait_until_healthy(server: subprocess.Popen[str], port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            ask(port, "/health")
            return
        time.sleep(0.1)
    raise SystemExit("the server did not start")


def main(launch: str, traffic: str, report_path: str) -> None:
    port = free_port()
    script = f'set -f; . "$1" && exec vllm serve $SERVE_ARGS --host 127.0.0.1 --port {port}'
    report: dict[str, Any] = {"began": time.time(), "monitor_warnings": 0}
    server = subprocess.Popen(
        ["bash", "-c", script, "bash", os.path.abspath(launch)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    log = threading.Thread(target=follow, args=(server.stdout, report))
    log.start()
    try:
        wait_until_healthy(server, port)
        report["ready"] = time.time()
        tokens = random.Random(0)
        for lengths in TRAFFIC[traffic]:
            prompts = [tokens.choices(range(3, 1000), k=length) for length in lengths]
            ask(
                port,
                "/v1/completions",
                {"prompt": prompts, "max_tokens": 6, "ignore_eos": True, "temperature": 0},
            )
        report["answered"] = time.time()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        log.join()
    Path(report_path).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
