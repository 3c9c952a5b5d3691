"""A small server with the shape of `vllm serve`: an API process, and a spawned engine that runs real Triton.

`install` lays it out as the package `vllm`. It proves the runtime's and `record`'s own logic, with no GPU.
"""

import http.server
import importlib
import itertools
import json
import logging
import multiprocessing
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace as Space

_FILES = {
    "vllm-0.25.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: vllm\nVersion: 0.25.0\n",
    "vllm/__init__.py": "",
    "vllm/plugins.py": "def load_general_plugins(): pass",
    "vllm/envs.py": "import os\nif 'CAPTURES' in os.environ: VLLM_CUDAGRAPH_WARMUP_ONCE_PER_REGIME = False\n"
    "def compile_factors():\n"
    "    return {name: os.environ.get(name) for name in ('VLLM_API_KEY', 'VLLM_FUSE')}",
    "vllm/entrypoints/cli/main.py": "import stand_in_vllm\nif __name__ == '__main__': stand_in_vllm.serve()",
    "vllm/v1/engine/core.py": "import os, sys\n"
    "EARLY = '--multiprocessing-fork' not in sys.orig_argv and 'import run' not in str(sys.orig_argv)\n"
    "MODE = os.environ.get('VLLM_MODE')",
    "vllm/v1/executor/multiproc_executor.py": "import os\nMODE = os.environ.get('VLLM_MODE')",
    "vllm/v1/sample/sampler.py": "import torch\n"
    "@torch.compile(backend='eager')\n"
    "def batched_count_greater_than(x): return x.sum(-1)\n"
    "@torch.compile(backend='eager')\n"
    "def penalize(x): return x - 1\n"
    "class Sampler:\n"
    "    def gather_logprobs(logprobs, count, tokens): batched_count_greater_than(logprobs)",
    "vllm/v1/worker/gpu/cudagraph_utils.py": "from vllm import envs\n"
    "def descs_to_warm(sizes): return sizes[:1] if envs.VLLM_CUDAGRAPH_WARMUP_ONCE_PER_REGIME else sizes\n"
    "class CudaGraphManager:\n    def _warmup_for_capture(self): pass",
    "vllm/v1/worker/slow.py": "import time; time.sleep(0.1)",
    "vllm/v1/worker/worker_base.py": "class WorkerWrapperBase:\n    def init_device(self): pass",
    "vllm/model_executor/layers/fused_moe/fused_moe.py": "import os\ndef get_moe_configs(E, N, dtype):\n"
    "    return {1: {'BLOCK': int(os.environ['TUNED'])}} if 'TUNED' in os.environ else None",
}


def install(project):
    """The variables and the command under which a process finds it."""
    for name, text in _FILES.items():
        project.write(f"site/{name}", f"{text}\n")
    path = os.pathsep.join([str(project.root / "site"), str(Path(__file__).parent)])
    return {"PYTHONPATH": path}, [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve"]


def _flag(name, default=None):
    return dict(itertools.pairwise(sys.argv)).get(name, default)


def _capture():
    if "CAPTURES" in os.environ:
        from vllm.v1.worker.gpu import cudagraph_utils as graphs

        passes = [graphs.CudaGraphManager()._warmup_for_capture() for _ in graphs.descs_to_warm([4, 2, 1])]
        if len(passes) < 3 and os.environ["CAPTURES"] == "only after a pass":
            raise RuntimeError("operation not permitted when stream is capturing")


def _worker():
    config = Space(
        parallel_config=Space(local_world_size=1, data_parallel_size=1, nnodes=1, use_ray=False),
        compilation_config=Space(),
        scheduler_config=Space(max_num_seqs=int(_flag("--max-num-seqs", 4)), max_num_batched_tokens=32),
        model_config=Space(get_vocab_size=lambda: 1024, runner_type="generate"),
        cache_config=Space(gpu_memory_utilization=0.9, kv_cache_memory_bytes=None),
        compute_hash=lambda: _flag("--max-model-len", "100"),
    )
    methods = {"load_model": list, "compile_or_warm_up_model": _capture}
    return Space(vllm_config=config, local_rank=0, model_runner=Space(device="cpu"), **methods)


def _sample_with_torch():
    import torch
    from vllm.v1.sample import sampler

    with torch.inference_mode():
        sampler.Sampler.gather_logprobs(sampler.penalize(torch.ones(2, 1024)), 1, None)


def _engine(requests):
    from vllm.v1.engine import core

    print(f"engine: early {core.EARLY}, mode {core.MODE}", flush=True)
    if failure := os.environ.get(
        "FAILS_WITH" if "LAUNCHSPEC_PINS" not in os.environ else "FAILS_PINNED_WITH"
    ):
        raise ValueError(failure)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    import triton.runtime.autotuner
    from vllm.model_executor.layers.fused_moe import fused_moe
    from vllm.v1.worker import worker_base

    import fake_launches
    import warmup_kernels as kernels

    importlib.import_module("vllm.envs")
    if {"USES_TORCH", "USES_CUDA", "CAPTURES"} & os.environ.keys():
        importlib.import_module("torch")
    out = fake_launches.Tensor()
    configs = [triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})]
    tuned = triton.autotune(configs, key=[], do_bench=lambda call, **_: [call() or 1.0] * 3)(kernels.tunable)
    importlib.import_module("vllm.v1.worker.slow")
    if "USES_CUDA" in os.environ:
        importlib.import_module("torch.cuda").init()
        importlib.import_module("vllm.model")
    if extension := _flag("--worker-extension-cls"):
        importlib.import_module(extension.rpartition(".")[0])
    wrapper = worker_base.WorkerWrapperBase()
    wrapper.worker = _worker()
    wrapper.init_device()
    wrapper.worker.load_model()
    fused_moe.get_moe_configs(8, 128, None)
    if "NOTHING_TO_TUNE" not in os.environ:
        tuned[(1,)](out)
    compiled = Path(os.environ.get("VLLM_CACHE_ROOT", "."), "torch_compile_cache/key/vllm_compile_cache.py")
    if not compiled.exists():
        compiled.parent.mkdir(parents=True, exist_ok=True)
        compiled.write_text(repr({0: ("artifact", str(compiled))}))
    wrapper.worker.compile_or_warm_up_model()
    requests.send("ready")
    while body := requests.recv():
        tokens = sum(map(len, body["prompt"]))
        is_tight = float(_flag("--gpu-memory-utilization", 0.9)) > float(os.environ.get("HOLDS_AT", 1))
        too_many = int(os.environ.get("TOP_K_FAILS_FROM", 7)) if body["top_k"] else 7
        if is_tight and len(body["prompt"]) >= too_many:
            print("Exception in aoti_torch: CUDA out of memory. Tried to allocate 1.00 GiB.", flush=True)
            raise RuntimeError("aten::new_empty API call failed at ops.h, line 939")
        is_rare = "RARE" in os.environ and body["max_tokens"] == 11
        kernels.fill[(1,)](out, tokens, BLOCK=256 if is_rare else 64)
        if body["top_k"] and len(body["prompt"]) > 1:
            kernels.counted[(1,)](out, BLOCKS=1, VALUE=2)
        if "USES_TORCH" in os.environ:
            _sample_with_torch()
        requests.send({"choices": [{"token_ids": [tokens + ("DRIFTS" in os.environ) * os.getpid()]}]})


def serve():
    os.environ["VLLM_MODE"] = os.environ.get("SETS_MODE", "1")
    ours, theirs = multiprocessing.Pipe()
    engine = multiprocessing.get_context("spawn").Process(target=_engine, args=(theirs,), name="EngineCore")
    engine.start()
    theirs.close()
    try:
        ours.recv()
    except EOFError:
        engine.join()
        raise RuntimeError("Engine core initialization failed. See root cause above.") from None
    context, turn = int(_flag("--max-model-len", 100)), threading.Lock()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"data": [{"id": "m", "max_model_len": context}]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            key = os.environ.get("VLLM_API_KEY")
            if key and self.headers["Authorization"] != f"Bearer {key}":
                return self.answer(401, "Unauthorized")
            if "structured_outputs" in body or max(map(len, body["prompt"])) + body["max_tokens"] > context:
                return self.answer(400, "no tokenizer, or too long")
            with turn:
                ours.send(body)
                try:
                    answer = ours.recv()
                except EOFError:
                    engine.join()
                    os._exit(1)
                return self.answer(200, answer)

        def answer(self, status, content):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    http.server.ThreadingHTTPServer.request_queue_size = 64
    http.server.ThreadingHTTPServer((_flag("--host"), int(_flag("--port"))), Handler).serve_forever()
