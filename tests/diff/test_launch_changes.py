"""Each case is two launches, beside the exact lines of their diff."""

import pytest

PROBE = "switches: {P: {type: integer, sets: env.PROBE, %s}}"
DRAFT = "serve: {speculative-config: {method: mtp, num_speculative_tokens: %d}}\n"
DEEP = "switches: {P: {type: flag, %s also: {serve: {speculative-config: {method: %s}}}}}"

INSIDE = "switches: {P: {choices: %s, sets: serve.hf-overrides.k}}"
READ = "switches: {P: {default: 1}, Q: {default: 1}}\nenv: {A: {$expand: '%s'}}"

SAME = [
    ("env: {A: 1, B: 2}", "env: {B: '2', A: 1}"),
    ("vars: {A: [x, y]}", "vars: {A: x y}"),
    ("vars: {A: [x, {$expand: '${Y}'}]}", "vars: {A: {$expand: 'x ${Y}'}}"),
    ("serve: {hf-overrides: {a: 1, b: [1.50]}}", """serve: {hf-overrides: '{"b":[1.5],"a":1}'}"""),
    ("serve: {max-model-len: 8192}", "serve: {max_model_len: '8192'}"),
    ("serve: {served-model-name: [a]}", "serve: {served-model-name: a}"),
    ("serve: {model: m, disable-log-stats: false}", "serve: {model: m}"),
    ("doc: One.", "doc: Another."),
    ("switches: {P: {choices: [1, 2]}}", "switches: {P: {choices: [2, 1], doc: Words.}}"),
]

DIFFERENT = [
    (
        INSIDE % "[1, 2]",
        INSIDE % "['1', '2']",
        ["serve.hf-overrides.k while P is on: ${P} without quotes -> in quotes"],
    ),
    (
        PROBE % "",
        PROBE % "also: {env: {B: null}}",
        ["env.B while P is on: now unset, where the caller's value stayed"],
    ),
    (
        PROBE % "",
        "switches: {P: {type: integer, also: {env: {PROBE: {$expand: '${P}'}}}}}",
        ["env.PROBE while P is off: the caller's value now stays, where it was unset"],
    ),
    ("serve: {allowed-origins: [a]}", "serve: {allowed-origins: a}", ['serve.allowed-origins: ["a"] -> a']),
    (
        "serve: {allowed-origins: [1, a]}",
        "serve: {allowed-origins: ['1', a]}",
        ["serve.allowed-origins: loses 1", 'serve.allowed-origins: gains "1"'],
    ),
    (READ % "${P}", READ % "${Q}", ["env.A while P is on and Q is on: ${P} -> ${Q}"]),
    (READ % "${P}", READ % "1", ["env.A while P is on: ${P} -> 1"]),
    (READ % "${P}a", READ % "${P}b", ["env.A: 1a -> 1b"]),
    (
        "switches: {P: {}}\nenv: {A: {$expand: '${P:?}'}}",
        "switches: {P: {}}\nenv: {A: {$expand: '${P}'}}",
        ["env.A: loses ${P:?}"],
    ),
    (DRAFT % 2, DRAFT % 3, ["serve.speculative-config.num_speculative_tokens: 2 -> 3"]),
    (
        "serve: {hf-overrides: {a: 1, b: 1, c: 1}}",
        "serve: {hf-overrides: {a: true, b: '1', c: 1.0}}",
        [
            "serve.hf-overrides.a: 1 -> true",
            'serve.hf-overrides.b: 1 -> "1"',
            "serve.hf-overrides.c: 1 -> 1.0",
        ],
    ),
    (
        "serve: {compilation-config: {cudagraph_capture_sizes: [1, 2, 4]}}",
        "serve: {compilation-config: {cudagraph_capture_sizes: [1, 4, 8]}}",
        [f"serve.compilation-config.cudagraph_capture_sizes: {change}" for change in ("loses 2", "gains 8")],
    ),
    ("serve: {enforce-eager: false}", "serve: {}", ["serve.enforce-eager: removed, was false"]),
    (
        "serve: {served-model-name: a}",
        "serve: {served-model-name: [a, b]}",
        ["serve.served-model-name: gains b"],
    ),
    ("vars: {A: core net}", "vars: {A: [core, probe, net]}", ["vars.A: gains probe"]),
    ("vars: {A: x y}", "vars: {A: y x}", ['vars.A: reordered, ["x", "y"] -> ["y", "x"]']),
    ("env: {A: x y}", "env: {A: 'x  y'}", ['env.A: "x y" -> "x  y"']),
    ("env: {A: 1.10}", "env: {A: 1.1}", ['env.A: "1.10" -> 1.1']),
    ("env: {A: ''}", "env: {}", ['env.A: removed, was ""']),
    ("env: {A: '${HOME}'}", "env: {A: {$expand: '${HOME}'}}", ['env.A: "${HOME}" -> ${HOME}']),
    ("vllm: 0.25.0", "vllm: 0.26.0", ["vllm.release: 0.25.0 -> 0.26.0"]),
    ("targets: [env]", "targets: {env: {pack: ALL}}", ["targets.env.pack: added, ALL"]),
    (PROBE % "", PROBE % "default: 3", ["env.PROBE: added, 3", "switches.P.default: off -> 3"]),
    ("switches: {P: {choices: [1]}}", "switches: {P: {choices: [1, 2]}}", ["switches.P.choices: gains 2"]),
    ("switches: {P: {pattern: a+}}", "switches: {P: {pattern: b+}}", ["switches.P.pattern: a+ -> b+"]),
    (PROBE % "", PROBE % "also: {env: {LAYERS: 2}}", ["env.LAYERS while P is on: added, 2"]),
    (
        DRAFT % 2 + DEEP % ("", "eagle"),
        DRAFT % 3 + DEEP % ("", "ngram"),
        [
            "serve.speculative-config.num_speculative_tokens: 2 -> 3",
            "serve.speculative-config.method while P is on: eagle -> ngram",
        ],
    ),
    (
        DRAFT % 2 + DEEP % ("default: 1,", "eagle"),
        (DRAFT % 2).replace("mtp", "ngram") + DEEP % ("default: 1,", "eagle"),
        ["serve.speculative-config.method while P is off: mtp -> ngram"],
    ),
    (
        "env: {PROBE: 3}\nswitches: {P: {inherit: true, sets: env.PROBE}}",
        "env: {PROBE: 3}",
        ['switches.P: removed, was {"default": 3}'],
    ),
    (
        "env: {PROBE: 3}",
        "env: {PROBE: 3}\nswitches: {P: {inherit: true, sets: env.PROBE}}",
        [
            "env.PROBE while P is off: removed, was 3",
            "env.PROBE while P is on: 3 -> ${P}",
            'switches.P: added, {"default": 3}',
        ],
    ),
]


def diff(project, old, new):
    project.write("specs/a.yaml", f"kind: launch\nname: old\n{old}\n---\nkind: launch\nname: new\n{new}\n")
    result = project.run("diff", "old", "new", "--exit-code")
    assert result.code in (0, 1), result.err
    return result.code, [line.strip() for line in result.out.splitlines() if line.startswith("  ")]


@pytest.mark.parametrize(("old", "new"), SAME)
def test_another_spelling_is_no_change(project, old, new):
    assert diff(project, old, new) == (0, [])


@pytest.mark.parametrize(("old", "new", "lines"), DIFFERENT)
def test_a_change_is_shown_where_it_is(project, old, new, lines):
    assert diff(project, old, new) == (1, lines)
