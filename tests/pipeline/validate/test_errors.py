import pytest


def test_all_errors_of_a_run_at_once(project):
    project.write("specs/broken.yaml", "kind: base\nname: hidden\nvars: [")
    project.write(
        "specs/z.yaml", "{kind: launch, name: z, vars: {UID: 1}}\n---\n{kind: launch, name: y, base: hidden}"
    )
    error = project.refuse("""
        kind: base
        name: small
        ---
        kind: launch
        name: a
        base: smal
        overlay: [x]
        ---
        kind: launch
        name: b
        switches: {LEVEL: {}}
        defaults: {LEVL: 1}
    """)
    assert error.startswith(
        'error: unknown base "smal" [unknown-name]\n'
        "  specs/a.yaml:6:7   base: smal\n"
        "                           ^^^^\n"
        '  did you mean "small"?\n'
        "\n"
        'error: unknown key "overlay" in this launch [unknown-key]\n'
        "  specs/a.yaml:7:1   overlay: [x]\n"
        "                     ^^^^^^^\n"
        '  did you mean "overlays"?\n'
        "\n"
        'error: unknown switch "LEVL" [unknown-name]\n'
        "  specs/a.yaml:12:12   defaults: {LEVL: 1}\n"
        "                                  ^^^^\n"
        '  in launch b; did you mean "LEVEL"?\n'
    )
    assert "not valid YAML" in error
    assert "keeps the name UID" in error
    assert error.endswith("\n5 errors\n")
    assert not (project.root / "generated").exists()


@pytest.mark.parametrize(
    ("spec", "place", "message"),
    [
        ("Kind: launch\nname: a", "1:1", 'did you mean "kind"?'),
        ("kind: Launch\nname: a", "1:7", 'did you mean "launch"?'),
        ("services: {}", "1:1", 'no "kind"'),
        ("- kind: launch", "1:1", "must be a mapping"),
        ("kind: launch", "1:1", 'needs the key "name"'),
        ("kind: launch\nnmae: a", "2:1", 'did you mean "name"?'),
        ("kind: launch\nname: 7", "2:7", "put the name in quotes"),
        ("kind: launch\nname: a\noverlays: fp8", "3:11", "write it as [fp8]"),
        ("kind: launch\nname: a\nenv:\n  - A=1", "3:1", "env must be a mapping, not a list"),
        ("kind: launch\nname: a\nenv:", "3:1", "write {} for none"),
        ("kind: launch\nname: a\nenv: {A-B: 1}", "3:7", '"A-B" is not a valid name in env'),
        ('kind: launch\nname: a\nenv: {"A\\n": 1}', "3:7", "is not a valid name"),
        ("kind: launch\nname: a\nswitches: {S: {type: int}}", "3:22", 'did you mean "integer"?'),
        ("kind: launch\nname: a\nswitches: {S: {inherit: yes}}", "3:25", "only true and false"),
        ("kind: launch\nname: a\nmatrix: {x: [1, 2]}", "3:10", "give each option a layer"),
        ("kind: launch\nname: a\nmatrix: {x: {y: {overlays: [z]}}}", "3:29", 'unknown overlay "z"'),
        ("kind: launch\nname: a\nbase: o\n---\nkind: overlay\nname: o", "3:7", '"o" is of kind overlay'),
        ("kind: project\nformat: 2", "2:9", "upgrade launchspec"),
        ("kind: project\n---\nkind: project", "3:1", "more than one project"),
    ],
)
def test_one_mistake_gives_one_error_at_its_place(project, spec, place, message):
    error = project.refuse(spec)
    assert f"specs/a.yaml:{place} " in error
    assert message in error
    assert error.count("error:") == 1


def test_errors_as_json(project):
    project.write("specs/a.yaml", "kind: launch\nname: a\nbase: b")
    result = project.run("generate", "--format", "json")
    assert result.code == 2
    assert result.json["problems"][0]["positions"] == [{"file": "specs/a.yaml", "line": 3, "column": 7}]


def test_a_long_line_is_cut_around_the_caret(project):
    lines = project.refuse(
        f"{{kind: launch, name: a, doc: {'x' * 500}, bsae: b, vars: {{A: {'y' * 500}}}}}"
    ).splitlines()
    assert len(lines[1]) < 140
    assert lines[1][lines[2].index("^") :].startswith("bsae")
