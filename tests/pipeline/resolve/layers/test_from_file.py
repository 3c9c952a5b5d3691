import pytest


def show(project, text, options="base.env"):
    project.write("specs/base.env", text.encode())
    project.write(
        "specs/a.yaml",
        f"kind: base\nname: b\nfrom: {options}\nvars: {{OWN: 1}}\n---\n{{kind: launch, name: a, base: b}}",
    )
    result = project.run("show", "a", "--format", "json")
    return (result.json["vars"], result.json["env"]) if result.code == 0 else result.err


def test_crlf_leaves_no_cr_in_a_value(project):
    assert show(project, "PORT=8888\r\nOWN=0\r\n") == ({"PORT": "8888", "OWN": "1"}, {})


def test_what_was_exported_stays_exported(project):
    assert show(project, 'export A=1\nB="$A/$HOME"\n') == ({"B": "1/${HOME-}", "OWN": "1"}, {"A": "1"})


def test_take_and_pack(project):
    found = show(project, 'A=1\nB=2\nP="X=1  Y=a=b Z="\n', "{path: base.env, take: [B], pack: P}")
    assert found == ({"B": "2", "OWN": "1"}, {"X": "1", "Y": "a=b", "Z": ""})


def test_the_dialect_decides_what_quotes_mean(project):
    assert show(project, 'A="x"\n', "{path: base.env, dialect: docker}")[1]["A"] == '"x"'
    assert show(project, 'A="x"\n', "{path: base.env, dialect: bash}")[0]["A"] == "x"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("OVERLAYS=1", "{path: base.env, take: [OVERLAY]}", 'did you mean "OVERLAYS"?'),
        ('P="A=1 stray"', "{path: base.env, pack: P}", '"stray", which is not KEY=VALUE'),
        ("A=$(touch ran)", "{path: base.env, dialect: bash}", "specs/base.env:1:"),
        ("A=1", "bsae.env", 'did you mean "base.env"?'),
    ],
)
def test_faults(project, text, options, message):
    assert message in show(project, text, options)
    assert not list(project.root.rglob("ran"))
