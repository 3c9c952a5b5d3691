"""A vLLM platform whose workers load no model, so that the real `vllm serve` starts on any machine.

The server, the engine, the executors and their processes are vLLM's own.
"""

import os
from pathlib import Path

_FILES = {
    "idle_platform-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: idle-platform\nVersion: 1\n",
    "idle_platform-1.dist-info/entry_points.txt": "[vllm.platform_plugins]\nidle = idle_platform:register\n",
    # Preflight's environments have a torchvision whose operators were built for another torch.
    "sitecustomize.py": "import sys\nsys.modules['torchvision._meta_registrations'] = type(sys)('')\n",
    # They also lack this package, whose functions decorate the routes for SageMaker.
    "model_hosting_container_standards/sagemaker.py": "def __getattr__(name):\n"
    "    return lambda *given, **_: given[0] if given and callable(given[0]) else lambda route: route\n",
}


def install(project):
    """The PYTHONPATH under which vLLM finds it."""
    for name, text in _FILES.items():
        project.write(f"site/{name}", text)
    return os.pathsep.join([str(project.root / "site"), str(Path(__file__).parent)])


def register():
    return "idle_platform.Platform"


def __getattr__(name):
    if name not in ("Platform", "Worker"):
        raise AttributeError(name)
    globals()[name] = made = _platform() if name == "Platform" else _worker()
    made.__qualname__ = name
    return made


def _platform():
    from vllm.platforms import interface

    class Platform(interface.Platform):
        _enum = interface.PlatformEnum.OOT
        device_name = device_type = "cpu"
        dist_backend = "gloo"

        @classmethod
        def set_device(cls, device):
            pass

        @classmethod
        def check_and_update_config(cls, config):
            config.parallel_config.worker_cls = "idle_platform.Worker"
            config.cache_config.enable_prefix_caching = False

    return Platform


def _worker():
    from vllm.v1.worker import worker_base

    class Worker(worker_base.WorkerBase):
        def init_device(self):
            pass

        def load_model(self):
            pass

        def get_kv_cache_spec(self):
            return {}

        def initialize_from_config(self, config):
            pass

        def compile_or_warm_up_model(self):
            return worker_base.CompilationTimes(0.0, 0.0)

        def get_supported_tasks(self):
            from vllm.tokenizers import registry

            print(f"tokenizers loaded here: {registry.cached_get_tokenizer.cache_info().misses}", flush=True)
            return ("generate",)

        def get_kv_cache_layer_configs(self):
            return {}

        def get_supported_kv_cache_layouts(self):
            return ["LBNHC"]

        def update_max_model_len(self, length):
            pass

        def reset_encoder_cache(self):
            pass

    return Worker
