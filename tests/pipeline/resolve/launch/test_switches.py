import pytest

from shells import every_shell, source

BASE = "kind: base\nname: b\n{}\n---\nkind: launch\nname: a\nbase: b\n{}\n"


@pytest.mark.parametrize(
    ("base", "own", "default"),
    [
        ("switches: {S: {default: 1}}", "defaults: {S: 2}", "2"),
        ("switches: {S: {default: 1}}", "defaults: {S: ''}", ""),
        ("switches: {S: {default: 1}}\ndefaults: {S: 2}", "defaults: {S: null}", "1"),
        ("switches: {S: {default: 1, choices: [1, 2]}}", "switches: {S: {default: 2}}", "2"),
        ("switches: {S: {type: flag, default: true}}", "", "1"),
        ("switches: {S: {default: 0.90}}", "", "0.90"),
        ("env: {E: 7}", "switches: {S: {sets: env.E, inherit: true, default: 1}}", "7"),
        ("env: {F: 7}", "switches: {S: {sets: env.E, inherit: true, default: 1}}", "1"),
        ("env: {E: 7}", "switches: {S: {sets: env.E, inherit: true}}\ndefaults: {S: 8}", "8"),
        (
            "serve: {enforce-eager: true}",
            "switches: {S: {sets: serve.enforce_eager, inherit: true, type: flag}}",
            "1",
        ),
        ("switches: {S: {default: 1}}", "switches: {S: null}", None),
    ],
)
def test_defaults(project, base, own, default):
    project.generate(BASE.format(base, own))
    assert project.run("show", "a", "--format", "json").json["switches"].get("S") == default


def test_each_launch_inherits_its_own_value(project):
    project.generate("""
        kind: launch
        name: "a{{ n }}"
        switches: {S: {sets: env.E, inherit: true}}
        matrix: {n: {1: {env: {E: x}}, 2: {env: {E: y}}}}
    """)
    assert [project.run("show", name, "--format", "json").json["env"] for name in ("a1", "a2")] == [
        {"E": "x"},
        {"E": "y"},
    ]


def test_also_merges_across_layers_and_may_hold_templates(project):
    project.generate(
        BASE.format(
            "switches: {S: {also: {vars: {A: 1, B: 1}}}}",
            "switches: {S: {also: {vars: {B: {$template: '{{ name }}'}}}}}",
        )
    )
    assert project.run("show", "a", "--format", "json").json["vars"] == {}
    assert project.run("show", "a", "--set", "S=x", "--format", "json").json["vars"] == {"A": "1", "B": "a"}


def test_two_switches_may_agree(project):
    project.generate(
        BASE.format("switches: {S: {also: {env: {E: 1}}}}", "switches: {T: {also: {env: {E: 1}}}}")
    )
    assert project.read("generated/launch/a.env").count("export E=1") == 2


@pytest.mark.parametrize(
    ("base", "own", "message"),
    [
        ("switches: {LEVEL: {}}", "defaults: {LEVLE: 1}", 'did you mean "LEVEL"?'),
        ("switches: {LEVEL: {}}", "switches: {S: {needs: [LEVL]}}", 'did you mean "LEVEL"?'),
        ("switches: {S: {choices: [1, 3]}}", "defaults: {S: 2}", "it must be 1 or 3"),
        ("switches: {S: {type: integer}}", "defaults: {S: 010}", "a whole number"),
        (
            "switches: {S: {pattern: 'a+', hint: only letters a}}",
            "defaults: {S: ab}",
            "it must be only letters a",
        ),
        ("switches: {S: {pattern: 'a+'}}", 'defaults: {S: "a\\na"}', "cannot default"),
        ("switches: {S: {pattern: '\\d+'}}", "", "\\d is not part of POSIX"),
        ("switches: {S: {pattern: '[\\w-]+'}}", "", "\\w is not part of POSIX"),
        ("switches: {S: {pattern: '(?:a)'}}", "", "(? is not part of POSIX"),
        ("switches: {S: {pattern: '(a'}}", "", "not a POSIX extended regex"),
        ("switches: {S: {type: flag, choices: [1]}}", "", "both choices and type"),
        ("switches: {S: {default: 1, needs: [T]}, T: {}}", "", "S is on by default but needs T"),
        ("env: {E: 1}", "switches: {S: {sets: env.E}}", "belongs to the switch S"),
        ("switches: {S: {sets: serve.c.k}}", "serve: {c: {k: 1}}", "belongs to the switch S"),
        ("switches: {S: {sets: serve.c.k}}", "serve: {c: text}", "is not a mapping"),
        (
            "switches: {S: {sets: env.E}}",
            "switches: {T: {sets: env.E}}",
            'switches "S" and "T" disagree on env.E',
        ),
        ("switches: {S: {sets: env.E}}", "switches: {T: {also: {env: {E: 1}}}}", "disagree on env.E"),
        ("switches: {S: {sets: env.E, also: {env: {E: 1}}}}", "", "both sets and also"),
        ("switches: {S: {inherit: true}}", "", "sets no key"),
        ("switches: {S: {sets: env.E, inherit: true}}", "env: {E: [a]}", "only a plain value"),
        ("switches: {S: {sets: E}}", "", "vars.NAME, env.NAME or serve.flag-name"),
        ("switches: {S: {sets: serve.enforce-eager}}", "", "give a switch type: flag"),
        ("switches: {S: {}}", "vars: {S: 1}", "both a switch and a key"),
        ("switches: {S: {sets: vars.A}}", "vars: {B: {$template: '{{ vars.A }}'}}", "known only at start"),
        (
            "switches: {" + ", ".join(f"S{n}: {{also: {{vars: {{A+: w{n}}}}}}}" for n in range(9)) + "}",
            "",
            "more than 256",
        ),
    ],
)
def test_faulty_switches(project, base, own, message):
    error = project.refuse(BASE.format(base, own))
    assert message in error
    assert "specs/a.yaml:" in error


@every_shell(["bash -eu", "dash"])
@pytest.mark.parametrize(
    ("fields", "own", "results"),
    [
        ("default: 2", "", {None: "2", "2.50": "2.50", "two": None, "02": None}),
        ("default: true", "", {None: "true", "false": "false", "1": None}),
        ("default: '2'", "", {None: '"2"', "two": '"two"'}),
        ("inherit: true", "serve: {hf-overrides: {k: 4.0}}", {None: "4.0", "8": "8", "x": None}),
        ("inherit: true, pattern: '[48]'", "serve: {hf-overrides: {k: 4}}", {None: "4", "5": None}),
        ("doc: d", "defaults: {S: 3}", {None: "3"}),
        ("default: 2", "defaults: {S: ''}", {"5": "5"}),
        ("default: 2", "defaults: {S: auto}", {None: '"auto"'}),
    ],
)
def test_in_json_a_switch_has_the_type_of_its_default(project, shell, fields, own, results):
    project.generate(BASE.format(f"switches: {{S: {{sets: serve.hf-overrides.k, {fields}}}}}", own))
    for given, written in results.items():
        env = {"S": given} if given else {}
        started = source(project.root / "generated/launch/a.env", ["SERVE_ARGS"], shell, env)
        shown = project.run("show", "a", "--format", "json", *(["--set", f"S={given}"] if given else []))
        if written:
            assert started.variables == {"SERVE_ARGS": f'--hf-overrides {{"k":{written}}}'}
            assert shown.json["arguments"] == started.variables["SERVE_ARGS"].split()
        else:
            assert (started.status, shown.code) == (1, 2)


def test_keys_that_a_switch_inherits_must_agree(project):
    switch = "switches: {S: {sets: [env.A, env.B], inherit: true}}"
    assert "S inherits two different values" in project.refuse(BASE.format("env: {A: 1, B: 2}", switch))
    project.generate(BASE.format("env: {A: 1, B: '1'}", switch))
    project.generate(BASE.format("env: {A: 1, B: 2}", switch + "\ndefaults: {S: 3}"))


@every_shell(["bash -eu", "dash"])
def test_a_switch_that_is_off_cannot_leave_a_flag_without_its_word(project, shell):
    project.generate(BASE.format("switches: {S: {default: x}}", "serve: {tokenizer: {$expand: '${S}'}}"))
    path = project.root / "generated/launch/a.env"
    assert source(path, ["SERVE_ARGS"], shell).variables == {"SERVE_ARGS": "--tokenizer x"}
    off = source(path, (), shell, {"S": ""})
    assert off.status == 1
    assert "tokenizer becomes an unquoted word, so it cannot be empty" in off.err


@every_shell(["bash -eu", "dash"])
@pytest.mark.parametrize("value", ["", "a b"])
def test_a_switch_is_held_to_a_use_only_while_that_applies(project, shell, value):
    switches = "switches: {S: {default: x}, T: {also: {env: {E: {$expand: '${S:?}'}}}}}"
    project.generate(BASE.format(switches, "targets: {env: {pack: P}}"))
    path = project.root / "generated/launch/a.env"
    assert source(path, (), shell, {"S": value}).status == 0
    assert source(path, (), shell, {"S": value, "T": "1"}).status == 1
    assert source(path, ["P"], shell, {"T": "1"}).variables == {"P": "E=x"}
