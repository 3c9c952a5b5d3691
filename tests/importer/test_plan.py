import json

import pytest

from import_runs import imported, refused, spec
from launchspec.importer import to_spec
from launchspec.importer.plan import name_for


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("presets/qwen3.5-fp8.env", "qwen3.5-fp8"),
        ("chat/.env", "chat"),
        ("chat/.env.dspark.example", "dspark"),
        ("chat/docker-compose.yml", "chat"),
        ("docker-compose.big.YML", "big"),
        ("my {{ model }}.sh", "my-model"),
    ],
)
def test_names(path, name):
    assert name_for(path) == name


def test_never_overwrites(project):
    imported(project, {"a.env": "A=1"})
    before = project.read("specs/a.yaml")
    project.write("a.env", "A=2")
    result = project.run("import", "a.env")
    assert (result.code, project.read("specs/a.yaml")) == (2, before)
    assert "specs/a.yaml already exists" in result.err


def test_names_that_are_taken(project):
    project.write("specs/x.yaml", "kind: launch\nname: A\n---\nkind: base\nname: common\n")
    project.write("a.env", "A=1")
    assert (
        'a launch named "A" already exists [duplicate-name]\n  specs/x.yaml:2:7'
        in project.run("import", "a.env").err
    )
    imported(project, {"b.env": "A=1", "c.env": "A=1"})
    assert spec(project, "b")["base"] == "common-2"


def test_inputs_with_one_name_are_told_apart(project):
    imported(project, {"dev/a.env": "A=1", "prod/a.env": "A=2", "b.env": "B=1", "b.sh": "vllm serve m"})
    assert sorted(path.stem for path in (project.root / "specs").iterdir()) == [
        "b-env",
        "b-sh",
        "dev-a",
        "prod-a",
    ]


def test_one_refusal_holds_back_all_unless_asked(project):
    project.write("good.env", "A=1")
    assert "--keep-going imports all but bad.env" in refused(project, "bad.env", "A=$(id)", "good.env")
    result = project.run("import", "bad.env", "good.env", "--keep-going", "--format", "json")
    assert result.code == 2
    assert [one["path"] for one in result.json["specs"]] == ["specs/good.yaml"]
    assert result.json["refused"] == ["bad.env"]
    assert result.json["problems"][0]["positions"] == [{"file": "bad.env", "line": 1, "column": 3}]
    assert spec(project, "good")["vars"] == {"A": 1}


def test_dry_run(project):
    project.write("a.env", "A=1")
    assert project.run("import", "a.env", "--dry-run").out.endswith("vars:\n  A: 1\n")
    assert not (project.root / "specs").exists()


def test_a_spec_that_would_change_the_meaning_is_not_written(project, monkeypatch):
    monkeypatch.setattr(to_spec, "_typed", lambda text, booleans=False: float(text))
    assert "A is '1.10' here, but would be generated as '1.1' [cannot-import]\n  a.env:1:1" in refused(
        project, "a.env", "A=1.10"
    )


def test_the_projects_defaults_apply(project):
    project.write("specs/p.yaml", "kind: base\nname: b\n---\nkind: project\nvllm: 0.25.0\ntargets: [env]\n")
    files = {
        "a.sh": "vllm serve m \\\n  --max-modle-len 8",
        "r.yaml": "runtime: vllm\nmodel: m\ncontainer: c\n",
    }
    result = imported(project, files)
    assert 'warning: vLLM 0.25.0 has no flag "max-modle-len" [unknown-flag]\n  a.sh:2:3' in result.err
    assert "a fails the checks for the project's vLLM, so its spec turns them off" in result.err
    assert spec(project, "a")["vllm"] is None
    assert "vllm" not in spec(project, "r")
    assert sorted(path.name for path in (project.root / "generated/launch").iterdir()) == ["a.sh", "r.sh"]


def test_paths_that_are_no_input(project):
    project.write("folder/a.txt", "x")
    project.write("many.env", "".join(f"A{n}=1\n" for n in range(1001)))
    project.write("large.env", "A=1\n" * 300_000)
    for path, expected in (
        ("folder", "is a folder"),
        ("none.env", "No such file"),
        ("large.env", "is too large"),
        ("many.env", "1,000 variables"),
    ):
        result = project.run("import", path)
        assert (result.code, expected in result.err) == (2, True)


def test_kernel_choices_beside_a_launch(project):
    config = {"kwargs": {"BT": 64}, "num_warps": 4, "num_stages": 3, "num_ctas": 1}
    kernels = {"some_kernel": [{"key": [128], "config": config}]}
    choices = {"org/m": {"revision": "r", "choices": {"cuda:sm90": {"kernels": kernels}}}}
    imported(project, {"release/kernel_choices.json": json.dumps(choices), "a.env": "A=1"})
    assert spec(project, "release")["kind"] == "kernels"
    [path] = (project.root / "generated/fla").rglob("some_kernel.json")
    assert json.loads(path.read_text())["default_config"] == config


CONFLICT = "A=1\n<<<<<<< HEAD\nB=1\n=======\nB=2\n>>>>>>> other\n"


@pytest.mark.parametrize(
    ("path", "text", "options"),
    [
        ("a.env", CONFLICT, ()),
        ("a.env", CONFLICT, ("--dialect", "docker")),
        ("a.sh", f"{CONFLICT}vllm serve m\n", ()),
        ("a.yaml", CONFLICT.replace("=1", ": 1").replace("=2", ": 2"), ()),
    ],
)
def test_conflict_markers_are_named(project, path, text, options):
    assert f"unresolved merge conflict [merge-conflict]\n  {path}:2:1" in refused(
        project, path, text, *options
    )


def test_nor_does_from_take_them(project):
    project.write("specs/old.env", CONFLICT)
    assert "[merge-conflict]" in project.refuse("{kind: launch, name: a, from: {path: old.env, take: [A]}}")
