import json

import pytest

from kernel_samples import L2NORM_KEY, choices, config, expected_files, files_in, recording

KERNELS = {"l2norm_fwd_kernel": [(L2NORM_KEY, config(BT=8)), ([64, *L2NORM_KEY[1:]], config(2, BT=16))]}


@pytest.fixture
def export(project):
    repos = choices(KERNELS, "org/a") | choices(KERNELS, "org/new", fla="0.6.2")
    repos |= choices(KERNELS, "org/amd", "rocm:gfx942") | choices(
        {"l2norm_fwd_kernel": [([], config())]}, "org/bad"
    )
    project.write("choices.json", json.dumps(repos))
    return lambda *options: project.run("kernels", "export", "choices.json", "out", *options)


def test_export_replaces_only_the_json_files_and_reports_each_model(project, export):
    project.write("out/a/old_kernel.json", "{}")
    project.write("out/a/notes.txt", "mine")
    result = export("--model", "org/a=a", "--model", "org/a=copy")
    assert result.out == "org/a@abc123 -> out/a: 1 kernel\norg/a@abc123 -> out/copy: 1 kernel\n"
    assert files_in(project.root / "out/a") == expected_files(recording(KERNELS)["kernels"])
    assert sorted(path.name for path in (project.root / "out/a").iterdir()) == [
        "l2norm_fwd_kernel.json",
        "notes.txt",
    ]


def test_the_report_as_json(export):
    result = export(
        "--model", "org/amd=m", "--device-class", "rocm-gfx942", "--fla", "0.5.2", "--format", "json"
    )
    model = {"repo": "org/amd", "revision": "abc123", "name": "m", "kernels": 1}
    assert result.json == {"device_class": "rocm:gfx942", "fla": "0.5.2", "models": [model]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fla", "0.6.2"], "recorded under FLA 0.5.2, not 0.6.2"),
        (["--device-class", "rocm:gfx942"], "org/a has no choices for rocm:gfx942"),
        (["org/amd=b"], "pick one with --device-class"),
        (["org/new=b"], "FLA 0.5.2 and 0.6.2"),
        (["org/bad=b"], "needs BT"),
        (["org/nev=b"], 'did you mean "org/new"'),
        (["org/a"], "takes REPO=NAME"),
        (["org/a=../b"], "cannot be a model name"),
        (["org/a=A"], "differ only in case"),
    ],
)
def test_a_refusal_changes_nothing(project, export, options, message):
    project.write("out/a/old_kernel.json", "{}")
    result = export("--model", "org/a=a", *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert [path.name for path in (project.root / "out").rglob("*.json")] == ["old_kernel.json"]


def test_export_does_not_clear_its_own_input(project, export):
    path = project.write("out/a/choices.json", project.read("choices.json"))
    assert "lies in out/a" in project.run("kernels", "export", path, "out", "--model", "org/a=a").err
    assert path.exists()
