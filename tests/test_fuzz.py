"""Seeded damage to real specs: whatever comes of it, it is a result or a SpecError."""

import copy
import json
import random

import pytest

from launchspec.base.problems import SourceFile, SpecError
from launchspec.base.source import Folder
from launchspec.base.yaml_reader import read_documents
from launchspec.pipeline.compile import compile_project
from launchspec.pipeline.validate.editor_schema import editor_schema
from launchspec.pipeline.validate.schema import kinds, schema_of
from launchspec.pipeline.validate.validator import Validator

TANGLE = """
{kind: project, format: 1, vllm: {release: 0.25.0, extra-env: [VLLM_X*]}, targets: [env]}
---
kind: base
name: b
vars: {W: [a, b], J: {x: {y: [1, {$template: "{{ name }}"}]}}}
env: {E: {$expand: "${HOME-/h}/x"}, L: {$literal: {a: null}}}
serve: {model: m, tp: 2, master-addr: h, speculative-config: {method: mtp, num_speculative_tokens: 2}}
---
kind: overlay
name: o
prefix: P_
vars: {W+: c, W-: [a]}
switches:
  P_A: {default: 1, choices: [1, 2], sets: [env.A, serve.seed], also: {vars: {W+: [d]}}, needs: [P_B]}
  P_B: {type: integer, inherit: true, sets: serve.speculative-config.num_speculative_tokens}
---
kind: launch
name: "l-{{ x }}"
doc: "{{ name }}"
base: b
overlays: [o]
nodes: {head: {env: {N: 0}}, tail: {}}
targets: {env: {pack: P, quote: shell, map: {M: serve.model}, omit: [container]}, script: {omit: [vars]}}
matrix: {x: {1: {}, two: {defaults: {P_A: 2}, overlays: [o]}}}
exclude: [{x: 1}]
include: [{x: 1}]
"""
VALUES = [
    None, True, False, 0, -1, 1.5, 10**30, "", "a b", "x\n", "\0", "{{", "env.A", "serve.a.b", "b", "o",
    [], [[]], [None], ["a", 1], {}, {"": 1}, {"a": {"b": None}}, {"$template": "{{ vars.W }}"},
    {"$template": "{{ none }}"}, {"$expand": "${X}"}, {"$literal": None}, {"$file": "."},
]  # fmt: skip
KEYS = [
    "", "+", "A+", "a.b", "model", "vars", "env", "serve", "also", "sets", "nodes", "from", "base",
    "kind", "name", "container", "defaults", "targets", "warmup", "kernels", "vllm", "model-config",
    "no-x", "$file",
]  # fmt: skip
SCRAPS = [*"\n\t :-[]{},'\"#&*!|>%?\\", "\r", "---\n", "&a ", "*a", "<<: ", "null", "{{", "\u2028", "\ufeff"]


class Edited(Folder):
    """A folder in which one spec has other text, and is the only spec."""

    def __init__(self, root, text):
        super().__init__(root)
        self.text = text

    def files(self, under=""):
        return [] if under else ["edited.yaml"]

    def read(self, path):
        return SourceFile(path, self.text) if path == "edited.yaml" else super().read(path)


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


def damage_tree(documents, rng):
    documents = copy.deepcopy(documents)
    for _ in range(rng.randint(1, 2)):
        places = list(slots(documents))
        holder, key = rng.choice(places)
        other, other_key = rng.choice(places)
        value = copy.deepcopy(rng.choice([rng.choice(VALUES), other[other_key]]))
        if isinstance(holder, dict) and rng.random() < 0.4:
            holder[rng.choice([*KEYS, f"{key}+", str(other_key)])] = rng.choice([value, holder.pop(key)])
        else:
            holder[key] = value
    return "\n---\n".join(map(json.dumps, documents))


def damage_text(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(SCRAPS) + text[at + rng.choice([0, 0, 1, 9]) :]
    return text


def samples(repo):
    """Folder, text and data of each small spec."""
    files = [(path.parent, path.read_text()) for path in sorted((repo / "specs").rglob("*.yaml"))]
    chosen = [(repo / "specs", TANGLE)] * 5 + [pair for pair in files if len(pair[1]) < 6000]
    return [
        (folder, text, json.loads(json.dumps(read_documents(SourceFile("", text)))))
        for folder, text in chosen
    ]


def test_the_sample_is_valid(repo):
    assert len(compile_project(Edited(repo / "specs", TANGLE))[0].launches) == 4


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_damaged_specs_never_crash(repo, seed):
    rng, choices, outcomes = random.Random(seed), samples(repo), set()
    for _ in range(120):
        folder, text, data = rng.choice(choices)
        damaged = damage_tree(data, rng) if rng.random() < 0.8 else damage_text(text, rng)
        try:
            compile_project(Edited(folder, damaged))
            outcomes.add("compiled")
        except SpecError as error:
            assert "error: " in str(error), damaged
            outcomes.add("refused")
    assert outcomes == {"compiled", "refused"}


def test_the_editors_schema_agrees_with_each_kinds_own(repo):
    rng, choices, verdicts = random.Random(0), samples(repo), set()
    editor = Validator(editor_schema())
    for _ in range(150):
        for data in read_documents(SourceFile("", damage_tree(rng.choice(choices)[2], rng))):
            if isinstance(data, dict) and data.get("kind") in kinds():
                schema = schema_of(data["kind"])
                verdicts.add(valid := Validator(schema).is_valid(data))
                assert editor.is_valid(data) == valid, data
    assert verdicts == {True, False}
