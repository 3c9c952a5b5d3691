"""`--fix` makes the safe renames, and touches no other byte."""

import pytest

from lint_runs import lint, pod

TEMPLATE = "# vllm serve --{0}\r\nvllm  serve m \\\r\n\t--{0}   # \u00e9\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_other_byte_stays(project, encoding):
    text = TEMPLATE.format("disable-log-requests")
    project.write("a.sh", text.encode(encoding)).chmod(0o750)
    result = project.run("lint", "a.sh", "--fix", "--vllm", "0.25.0")
    assert (result.code, result.err) == (0, "")
    assert "a.sh:3:4: renamed disable-log-requests to no-enable-log-requests" in result.out
    expected = text.replace("\t--disable-log-requests", "\t--no-enable-log-requests")
    assert (project.root / "a.sh").read_bytes() == expected.encode(encoding)
    assert (project.root / "a.sh").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        ("a.sh", "vllm serve m --NAME=x", "guided-decoding-backend", "structured-outputs-config.backend"),
        ("a.sh", "vllm serve m --NAME", "no_disable_log_requests", "enable-log-requests"),
        ("a.sh", "vllm serve m -cc.NAME=3", "level", "mode"),
        ("a.sh", "export NAME=1\nvllm serve m", "VLLM_TRITON_ATTN_USE_TD", "VLLM_TRITON_USE_TD"),
        (
            "a.sh",
            "A=(--NAME)\nvllm serve a ${A[@]}\nvllm serve b ${A[@]}",
            "disable-log-requests",
            "no-enable-log-requests",
        ),
        ("a.yaml", pod("""args: [m, -cc, "{\\"NAME\\": 3}"]"""), "level", "mode"),
        ("a.yaml", "max-num-seqs: 1\n'NAME': true\n", "disable-log-requests", "no-enable-log-requests"),
    ],
)
def test_a_rename(project, name, text, old, new):
    text = text.replace("=x", "=xgrammar")
    report = lint(project, {name: text.replace("NAME", old)}, "--fix", "--vllm", "0.30.0")
    assert (project.read(name), report["problems"]) == (text.replace("NAME", new), [])
    assert [(one["old"], one["new"]) for one in report["fixed"]] == [(old, new)]


@pytest.mark.parametrize(
    "script",
    [
        "vllm serve m --max-modle-len 1",
        "vllm serve m --cuda-graph-sizes 8",
        "vllm serve m --disable-log-requests --enable-log-requests",
        "vllm serve m --guided-decoding-backend xgrammar --structured-outputs-config '{}'",
        "vllm serve m --guided-decoding-backend xgrammar $MORE",
        "vllm serve m --guided-decoding-backend lm-format-enforcer:x",
        "vllm serve m --eplb-log-balancedness",
        "VLLM_ATTENTION_BACKEND=FLASH_ATTN vllm serve m",
        "A=log; vllm serve m --disable-$A-requests",
        "docker run --gpus all vllm/vllm-openai:v0.8.5 m --disable-log-requests",
        "A=--disable-log-requests\ndocker run vllm/vllm-openai:v0.8.5 m $A\n"
        "docker run vllm/vllm-openai:v0.25.0 m $A",
    ],
)
def test_what_is_not_safe_is_left(project, script):
    report = lint(project, {"a.sh": script}, "--fix", *(() if "docker" in script else ("--vllm", "0.25.0")))
    assert (project.read("a.sh"), report["fixed"]) == (script, [])
    assert any(one["rule"].startswith("unknown-") for one in report["problems"])


def test_without_fix_nothing_is_written(project):
    script = "vllm serve m --disable-log-requests"
    assert lint(project, {"a.sh": script}, "--vllm", "0.25.0")["code"] == 1
    assert project.read("a.sh") == script
