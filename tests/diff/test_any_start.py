"""If real bash starts two launches differently under any switch, their diff says so."""

import copy
import itertools
import json
import random

from launch_samples import expand, spec
from launchspec import SpecError, compile_project
from launchspec.bundle.launch_records import record_of
from launchspec.diff.launch_changes import compare_launches
from shells import run

PAIRS = 300
SCALARS = [1, "1", 2, 1.0, True, "true", "a", "a b", ""]
READ = [expand(text) for text in ("${S}", "${T}", "${S:-1}", "${S-1}", "${S:?}", "${X-1}", "${S}${T}")]
LISTS = [["a"], [1], ["1"], ["a", "b"], [1, 2], ["1", 2], [[1, 2]], [], [expand("${S}")]]
JSON = [{"k": value} for value in (1, "1", True, [1], expand("${S}"), {"$literal": expand("${S}")})] + [{}]
ALSO = [
    *({section: {"B": value}} for section in ("env", "vars") for value in (None, "", 1, expand("${S}"))),
    *({"serve": {"hf-overrides": {key: value}}} for key in "kj" for value in (None, 1, "1")),
    *({"serve": {"allowed-origins": value}} for value in (None, "a", ["a"])),
    {"env": {"A+": "a"}},
    {"env": {"A+": "b"}},
    {"env": {"A-": "a"}},
    {"serve": {"enforce-eager": False}},
]
GUARDS = [
    *({"choices": choices} for choices in ([1, 2], ["1", "2"], [1, "2"], [True, False], ["true", "false"])),
    *({"type": kind} for kind in ("integer", "number", "boolean", "text", "flag")),
    *({"pattern": "[12]", "type": kind} for kind in ("number", "text")),
]
SETS = ["env.B", "vars.B", "serve.hf-overrides.k", "serve.hf-overrides.j", "env.C.k", "serve.allowed-origins"]
# For each place of a launch, what may stand there.
PLACES = {
    ("env", "A"): [*SCALARS, *READ, ["a", "b"], *JSON],
    ("vars", "D"): [*SCALARS, *READ],
    ("serve", "allowed-origins"): ["a", 1, *LISTS],
    ("serve", "served-model-name"): ["a", "a b", *LISTS, *READ],
    ("serve", "hf-overrides"): JSON,
    ("serve", "enforce-eager"): [True, False],
    **{(name, "guard"): GUARDS for name in "ST"},
    **{(name, "default"): [1, "1", True, "true"] for name in "ST"},
    **{(name, "sets"): SETS for name in "ST"},
    **{(name, "also"): ALSO for name in "ST"},
}
GIVEN = ["unset {0}", "{0}=", "{0}=1", "{0}=2", "{0}=true"]
# The caller has a B of its own, which a launch may leave, replace or take away.
START = """( export B=caller; %s; %s; . "$file" 2>/dev/null || { echo refused; exit; }
    eval "set -- $SERVE_ARGS"
    printf '%%s\\t' "${A-unset}" "${B-unset}" "${C-unset}" "${D-unset}" "$@"; echo )
"""
STARTS = "".join(START % (s.format("S"), t.format("T")) for s, t in itertools.product(GIVEN, GIVEN))


def launch(name, chosen):
    sections = {"serve": {"model": "m"}, "env": {}, "vars": {}, "S": {}, "T": {}}
    for (section, key), value in chosen.items():
        sections[section] |= copy.deepcopy(value if key == "guard" else {key: value})
    switches = {switch: sections.pop(switch) for switch in "ST"}
    return spec(name, **sections, switches=switches, targets={"env": {"quote": "shell"}})


def pairs(seed):
    """Launches that differ in one place, often only by a little, and in the order of their keys."""
    rng = random.Random(seed)
    while True:
        old = {place: rng.choice(values) for place, values in PLACES.items() if rng.random() < 0.35}
        place = rng.choice(list(PLACES))
        values = PLACES[place]
        first = rng.randrange(len(values))
        old[place] = values[first]
        new = old | {place: values[(first + rng.choice([1, 1, 2, rng.randrange(20)])) % len(values)]}
        if rng.random() < 0.2:
            del new[place]
        yield old, dict(reversed(new.items()))


def meaning(line):
    """A start's variables and arguments, less the order of flags and of JSON keys."""
    words = [json.dumps(json.loads(w), sort_keys=True) if w[:1] == "{" else w for w in line.split("\t")]
    return words[:4], sorted("\t".join(words[4:]).rstrip("\t").split("\t--")), len(words)


def starts(file, content):
    file.write_bytes(content)
    lines = run(f"file=$1\n{STARTS}", arguments=[file]).stdout.decode().splitlines()
    assert len(lines) == len(GIVEN) ** 2
    return list(map(meaning, lines))


def test_where_diff_finds_nothing_every_start_is_the_same(project):
    unreported = 0
    for old, new in itertools.islice(pairs(seed=1), PAIRS):
        text = launch("old", old) + b"\n---\n" + launch("new", new)
        project.write("specs/a.yaml", text)
        try:
            compiled, outputs = compile_project(project.root / "specs")
        except SpecError:
            continue
        files = [output.content for output in outputs]
        records = (record_of(compiled.launches[name]) for name in ("old", "new"))
        if files[0].replace(b"old", b"new") != files[1].replace(b"old", b"new") and not compare_launches(
            *records
        ):
            unreported += 1
            assert starts(project.root / "a.env", files[0]) == starts(project.root / "a.env", files[1]), text
    assert unreported >= 5
