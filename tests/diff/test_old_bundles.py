"""The records in bundles without "exact", which say less than today's."""

import json

from launchspec import compile_project
from launchspec.bundle.launch_records import encode_launches
from launchspec.diff import snapshot
from launchspec.diff.comparison import compare_snapshots

SPEC = """
    kind: launch
    name: a
    serve: {allowed-origins: [a], allowed-methods: ["1", true]}
    switches:
      P: {choices: [1, 2], sets: serve.hf-overrides.k, also: {serve: {allowed-headers: [b]}}}
      Q: {choices: ['{"a": 1}']}
"""
# What the first release stored for it.
STORED = {
    "vars": {},
    "env": {},
    "serve": {"allowed-origins": "a", "allowed-methods": [1, "true"]},
    "container": {},
    "switches": {"P": {"default": "", "choices": [1, 2]}, "Q": {"default": "", "choices": [{"a": 1}]}},
    "switched": {
        "serve": {
            "hf-overrides": [{"when": {"P": None}, "value": {"k": {"$expand": "${P}"}}}],
            "allowed-headers": [{"when": {"P": None}, "value": "b"}],
        }
    },
    "kernels": {},
    "warmup": [],
    "vllm": {},
    "targets": {"env": {}},
}


def bundled(project, text):
    project.write("specs/a.yaml", text)
    launches = compile_project(project.root / "specs")[0].launches.values()
    return snapshot.of_bundle("new", encode_launches(launches, {}), {}, "")


def paths(old, new):
    return [change.path for group in compare_snapshots(old, new).groups for change in group.changes]


def test_saying_more_is_no_change(project):
    meaning = json.dumps({"format": 1, "templates": {}, "launches": {"a": STORED}}).encode()
    old, new = snapshot.of_bundle("old", meaning, {}, ""), bundled(project, SPEC)
    assert paths(old, new) == paths(new, old) == []
    assert paths(old, bundled(project, SPEC.replace("[a]", "[c]"))) == [("serve", "allowed-origins")]


def test_two_bundles_of_today_show_it_all(project):
    old, new = bundled(project, SPEC), bundled(project, SPEC.replace("[1, 2]", "['1', '2']"))
    assert paths(old, new) == [("serve", "hf-overrides", "k")]
