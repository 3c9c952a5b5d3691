"""A launch's files depend on that launch alone, although launches share work."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from launch_samples import expand
from launchspec import compile_project

TABLES = [
    {"kind": "warmup", "name": name, "groups": {"g": {"kernel": "m:k", "axes": {"N": 1}}}}
    for name in ("one", "two")
]
BASE = {
    "kind": "base",
    "name": "base",
    "vllm": "0.25.0",
    "env": {"TOKEN": expand("${TOKEN-}"), "FIXED": 1},
    "serve": {"model": "m", "download-dir": expand("${LAUNCHSPEC_ROOT}/models")},
    "switches": {"SEQS": {"type": "integer", "default": 8, "sets": "serve.max-num-seqs"}},
}
CHOICES = {
    "warmup": [["one"], ["two"], ["one", "two"]],
    "defaults": [{"SEQS": ""}, {"SEQS": 16}],
    "prefix": ["SE", "TO"],
    "doc": ["Words."],
    "vllm": ["0.20.0", None],
    "env": [{"FIXED": 2}, {"TOKEN": None}, {"TOO": {"$template": "{{ name }}"}}],
    "serve": [{"seed": 1}, {"download-dir": None}, {"revision": expand("${REVISION:-main}")}],
    "switches": [{"EAGER": {"type": "flag", "sets": "serve.enforce-eager"}}, {"SEQS": {"default": 4}}],
}
# On the base, so that all launches share the writers.
TARGETS = [
    {"env": {"omit": ["env"]}, "script": {}},
    {"env": {"pack": "PACKED", "quote": "shell"}, "systemd": {}},
    {"env": {"map": {"DIR": "serve.download-dir"}}, "script": {"omit": ["env"]}},
]
LAYERS = st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in CHOICES.items()})


def files(folder, targets, layers):
    launches = [{"kind": "launch", "name": name, "base": "base", **layer} for name, layer in layers.items()]
    documents = [*TABLES, BASE | {"targets": targets}, *launches]
    (folder / "a.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    return {output.path: output.content for output in compile_project(folder)[1]}


@settings(max_examples=25)
@given(st.sampled_from(TARGETS), st.lists(LAYERS, min_size=2, max_size=4))
@example(TARGETS[0], [{"warmup": ["one"]}, {"warmup": ["two"]}])
def test_a_launch_alone_has_the_bytes_that_it_has_among_others(tmp_path, targets, layers):
    named = {f"launch{number}": layer for number, layer in enumerate(layers)}
    alone = {}
    for name, layer in named.items():
        alone |= files(tmp_path, targets, {name: layer})
    assert alone == files(tmp_path, targets, named)
