"""What each vLLM release hashes into the key of torch.compile's cache. Run it to write the file anew.

    python tests/support/compile_keys.py [RELEASE...]

Each release's own code builds its config on a stand-in H100, in preflight's environment for it. A setting
counts as "recompiles" where the key follows it directly, and as "may" where it only moves something hashed.
"""

import json
import sys
import tempfile
from pathlib import Path

import dry_vllm
import model_shapes
from launchspec.catalog.compile_keys import FILE, history
from launchspec.catalog.model import Catalog
from launchspec.catalog.store import load_catalog, releases, write_history
from scratch_project import Project

SAMPLES = {
    "speculative-config": {"method": "ngram", "num_speculative_tokens": 3},
    "kv-transfer-config": {"kv_connector": "NixlConnector", "kv_role": "kv_both"},
    "additional-config": {"a": 1},
    "hf-overrides": {"rms_norm_eps": 0.001},
}
NAMES = {
    "enable-lora": [True],
    "attention-backend": ["TRITON_ATTN"],
    "quantization": ["fp8"],
    "optimization-level": [0, 1],
}
# A draft model is compiled too, and EAGLE-3 changes the main graph. No trial has a draft to show that.
DRAFTS = {"speculative-config.method": "may", "speculative-config.model": "may"}
BASE = ["--max-num-seqs", "64", "--max-model-len", "4096", "--max-num-batched-tokens", "8192"]
PROBE = r"""
    import dataclasses, inspect, logging, re
    from vllm import envs
    from vllm.config import MultiModalConfig
    from vllm.engine import arg_utils

    logging.disable(logging.CRITICAL)
    job = json.load(open("job.json"))
    # The config and the field behind a flag, whose name may be another.
    declared = r'"--([\w-]+)",(?:\s*"-[\w-]+",)*[\s*({]+(\w+)_kwargs\["(\w+)"\]'
    fields = {flag: place for flag, *place in re.findall(declared, inspect.getsource(arg_utils))}

    def key(built):
        if hasattr(built, "compute_hash"):
            return built.compute_hash()
        return json.dumps(built.compile_factors(), sort_keys=True, default=str)

    def key_of(words):
        # In a fork, since building a config sets variables.
        theirs, ours = os.pipe()
        if not (pid := os.fork()):
            try:
                os.write(ours, str(hash(key(config(*job["base"], *words)))).encode())
            finally:
                os._exit(0)
        os.close(ours)
        with open(theirs) as answer:
            found = answer.read()
        os.waitpid(pid, 0)
        return found

    def is_hashed(built, name):
        flag, *inside = name.replace("-", "_").split(".")
        parts = (getattr(built, part + "_config", None) for part in job["parts"])
        owners = (one for one in (built, *parts) if flag in getattr(one, "__dataclass_fields__", ()))
        owner = next(owners, None)
        if name in fields and fields[name][0] != "vllm":
            part, flag = fields[name]
            owner = getattr(built.model_config if part == "multimodal" else built, part + "_config", owner)
        *steps, field = flag, *inside
        for step in steps:
            owner = getattr(owner, step, None)
        if field not in getattr(owner, "__dataclass_fields__", ()):
            return False
        value, before = getattr(owner, field), key(built)
        if dataclasses.is_dataclass(value):
            return False
        object.__setattr__(owner, field, not value if type(value) is bool else 12345)
        try:
            return key(built) != before
        except Exception:
            return True
        finally:
            object.__setattr__(owner, field, value)

    variables = sorted(envs.compile_factors())
    config(*job["base"])  # so that no fork repeats its imports
    known, flags = {}, {}
    full = config(*job["base"], "--enable-lora", *job["everything"])
    object.__setattr__(full.model_config, "multimodal_config", MultiModalConfig())
    for name, (before, trials, is_number) in job["settings"].items():
        if str(before) not in known:
            known[str(before)] = key_of(before)
        moved = [found != known[str(before)] for found in map(key_of, trials) if found and known[str(before)]]
        direct = is_hashed(full, name)
        part = fields.get(name, [""])[0]
        # These count only for a multimodal model, or only where they turn speculation on or off.
        if (part == "multimodal" and direct) or part == "speculative":
            flags[name] = "may"
        elif (direct and (any(moved) or not moved)) or (moved and all(moved) and not is_number):
            flags[name] = "recompiles"
        elif direct or any(moved):
            flags[name] = "may"
    print(json.dumps({"flags": flags, "variables": dict.fromkeys(variables, "recompiles")}))
"""
PARTS = "model cache parallel scheduler load lora attention kernel observability compilation offload"


def _values(name, facts):
    """Values other than the default that the setting is likely to take."""
    types, default = facts.get("types", ()), facts.get("default")
    if name in NAMES or "choices" in facts:
        return [one for one in NAMES.get(name) or facts["choices"] if one not in (default, "auto")][:3]
    if "boolean" in types or facts.get("style") in ("negatable", "store_true"):
        return [True, False] if default is None else [not default]
    if "number" in types:
        return [0.5]
    return [2, 32, 2048] if {"integer", "size"}.intersection(types) else []


def words_of(flag, value):
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    return [f"--{flag}", json.dumps(value) if isinstance(value, dict) else str(value)]


def settings_of(release):
    """For each flag and JSON key: the words to compare with, the words to try, and whether it is a number."""
    catalog, settings = load_catalog(release), {}
    for name, facts in (*catalog.flags.items(), *catalog.keys.items()):
        flag, *inside = name.split(".")
        values = [SAMPLES[name]] if name in SAMPLES else _values(name, facts)
        if not inside and catalog.keys_under(flag):
            values = [SAMPLES.get(flag, {})]
        before = ["--enable-lora"] if "lora" in flag and flag != "enable-lora" else []
        is_number = any(type(value) in (int, float) for value in values)
        if inside:
            for step in reversed(inside):
                values = [{step: value} for value in values]
            values = [SAMPLES.get(flag, {}) | value for value in values]
            before = words_of(flag, SAMPLES.get(flag, {}))
        settings[name] = before, [before + words_of(flag, value) for value in values], is_number
    return settings


def probe(release, project):
    settings = settings_of(release)
    everything = words_of("speculative-config", SAMPLES["speculative-config"])
    job = {"base": BASE, "parts": PARTS.split(), "everything": everything, "settings": settings}
    project.write("job.json", json.dumps(job))
    facts = dry_vllm.run(release, project, model_shapes.qwen3_30b(2), PROBE)
    flags, variables = (
        {name: {"effect": effect} for name, effect in effects.items()}
        for effects in (DRAFTS | facts["flags"], facts["variables"])
    )
    return Catalog(release, flags, {}, variables)


if __name__ == "__main__":
    known = {one.release: one for one in history().catalogs()}
    for release in sys.argv[1:] or releases():
        with tempfile.TemporaryDirectory() as folder:
            found = known[release] = probe(release, Project(Path(folder)))
        FILE.write_bytes(write_history(known.values()))
        print(release, f"{len(found.flags)} flags {len(found.variables)} variables", flush=True)
