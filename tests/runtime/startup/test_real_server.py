"""Each shortcut finds its place in the real `vllm serve`, on the oldest, a middle and the newest release."""

import json
import os
import re
from pathlib import Path

import pytest

import dry_vllm
import idle_platform
import launchspec_runtime
import model_shapes
from launchspec.base.user_cache import cache_folder
from launchspec.preflight import environment
from launchspec.record.server import serving

pytestmark = [pytest.mark.torch, pytest.mark.timeout(1800)]  # the first run builds the environments

RUNTIME = Path(launchspec_runtime.__file__).parent
WORDS = {"[UNK]": 0, "user": 1, "hello": 2, "assistant": 3}
TEMPLATE = "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}assistant"
ALWAYS = {"READ_AHEAD", "EARLY_IMPORTS", "FEWER_COLLECTIONS", "ENGINE_FIRST", "EARLY_TOKENIZER"}


@pytest.fixture
def start(project):
    model = project.write("model/config.json", json.dumps(model_shapes.qwen3_8b(2))).parent
    project.write("model/model.safetensors", bytes(4096))
    vocabulary = {"type": "WordLevel", "vocab": WORDS, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    project.write("model/tokenizer.json", json.dumps(tokenizer | {"model": vocabulary}))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE}
    project.write("model/tokenizer_config.json", json.dumps(settings))
    path = os.pathsep.join([str(RUNTIME.parent), str(RUNTIME / "_site"), idle_platform.install(project)])
    env = {"PATH": os.defpath, "HOME": str(project.root), "PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
    env |= {"HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1"}
    env |= {"LAUNCHSPEC_CACHE": str(project.root / "cache"), "LAUNCHSPEC_CACHE_BYTECODE": "0"}

    def run(release, *words):
        environment.ensure_built(release, cache_folder(), print)
        command = [environment.python_of(release, cache_folder()), "-m", "vllm.entrypoints.cli.main", "serve"]
        with serving(
            [*map(str, command), str(model), *words], env, project.root / "log", 300, print
        ) as server:
            answer = server.ask("/tokenize", {"messages": [{"role": "user", "content": "hello"}]})
        assert answer["tokens"] == [1, 2, 3]
        log = project.read("log")
        (line,) = re.findall("launchspec: (.*)", log)
        return set(line.removeprefix("shortcuts taken: ").split(", ")), log

    return run


@pytest.mark.parametrize("release", dry_vllm.RELEASES)
def test_one_line_lists_the_shortcuts_with_and_without_worker_processes(start, release):
    taken, log = start(release)
    assert taken - {"KEEP_SCANS"} == ALWAYS
    assert "tokenizers loaded here: 1" in log

    taken, _ = start(release, "--tensor-parallel-size", "2")
    assert taken == {*ALWAYS, "EARLY_WORKERS", "KEEP_SCANS"}
