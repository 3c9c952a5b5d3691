"""What lint cannot check is an error if it may start vLLM, and only then."""

import builtins
import os
import subprocess

import pytest

from lint_runs import lint, pod, problems

START = "vllm serve m --port 80\n"
CALLS = "".join(f'f{n}() {{ f{n + 1} "$@"; }}\n' for n in range(20))
SKIPPED = {
    "invalid.yaml": pod("args: [m"),
    "flags-only.yaml": "max-model-len: [",
    "config.yaml": "model: m\nkv-cache-dtype: [",
    "tag.yaml": "services:\n  a: {ports: !reset [], image: vllm/vllm-openai, command: m, command: n}",
    "template.yaml": pod("name2: {{ a }}\n    args: [m"),
    "split.yaml": "command:\n- vllm\n- serve\n  a: b: c",
    "duplicate.yaml": pod("args: [m, --api-key, k]\n    args: [m]"),
    "compose.yaml": "services:\n  a: {image: vllm/vllm-openai, gpus: all, user: a, user: b}",
    "conflict.yaml": pod("args: [m]") + "<<<<<<< a\nb: 1\n=======\nb: 2\n>>>>>>> b\n",
    "deep.yaml": pod(f"args: {'[' * 100}{']' * 100}"),
    "text-args.yaml": pod("args: m --max-modle-len 1"),
    "config-map.yaml": "apiVersion: v1\nkind: ConfigMap\ndata:\n  a.sh: |\n    if vllm serve m",
    "large.sh": f"{START}#{'x' * 2**21}",
    "huge.sh": f"#{'x' * 2**24}\n{START}",
    "latin-1.sh": f"# \xe9\n{START}".encode("latin-1"),
    "utf-16": f"#!/bin/sh\n{START}".encode("utf-16-le"),
    "quote.sh": f"{START}echo 'a",
    "variable.sh": "$VLLM serve m (",
    "calls.sh": CALLS + 'f20() { vllm serve m "$@"; }\nf0 --max-modle-len 1',
    "long-value.sh": f"A='--seed 1 --chat-template {'x' * 70000}'\nvllm serve m $A",
    "long-command.sh": f"A='vllm serve {'x' * 70000}'\n$A",
    "second.sh": f"{START}read -N 99 C <<EOF\nvllm serve m --bad\nEOF\n$C",
    "key.sh": f"vllm serve m -cc{'.a' * 30}=1",
    "Dockerfile": "FROM python\nCMD ['vllm', 'serve', 'm']",
}
UNRELATED = {
    "invalid.yaml": "a: [",
    "comment.yaml": "# beside vllm serve\na: [",
    "download.yaml": "image: huggingface/downloader\n  args: [",
    "label.yaml": "kind: Service\nmetadata: {name: vllm",
    "duplicate.yaml": pod("args: [m]") + "metadata: {labels: {a: b, a: c}}",
    "config-map.yaml": pod("args: [m]") + "---\napiVersion: v1\nkind: ConfigMap\ndata: {a.yaml: 'a: ['}",
    "large.yaml": f"a: vllm:num_requests_running {'x' * 2**21}",
    "binary.sh": b"\0\xff",
    "logs.sh": "docker logs vllm (",
    "usage.sh": "usage() { cat <<E\n  vllm serve MODEL --port N\nE\n}\necho 'run:\nvllm serve m --port 1'",
    "notes.yaml": "description: |\n  vllm serve m --port 1",
}
TEMPLATES = {
    "a.sh.j2": "vllm serve {{ m | d('m') }} \\\n{% if a %}\n  --seed 1 \\\n{% endif %}\n  --FLAG 1\n",
    "a.service.j2": "[Service]\nExecStart=vllm serve m \\\n{% if a %}\n--seed 1 \\\n{% endif %}\n--FLAG 1\n",
    "a.yaml.j2": "{# a\n b: c #}\n{% set a = 1 % 2 %}\n" + pod("args: [m, --FLAG, {{ n }}]"),
    "chart.yaml": pod(
        "command: [sh, -c]\n    args:\n    - |\n      {{- if .Values.a }}\n      cd /a\n      {{- end }}\n"
        "      vllm serve m \\\n    {{- if .Values.b }}\n      --seed 1 \\\n    {{- end }}\n      --FLAG 1"
    ),
}


def lint_folder(project, *options):
    result = project.run("lint", "a", "--format", "json", *options)
    return result.json | {"code": result.code}


@pytest.mark.parametrize("name", SKIPPED)
def test_a_skipped_start_fails_until_it_is_allowed(project, name):
    project.write(f"a/{name}", SKIPPED[name])
    report = lint_folder(project)
    assert (report["code"], report["not_understood"]) == (1, [f"a/{name}"])
    assert [rule for rule, _ in problems(report)] == ["not-understood"]
    assert lint_folder(project, "--allow", "not-understood")["code"] == 0


@pytest.mark.parametrize("name", UNRELATED)
def test_what_starts_no_vllm_is_no_error(project, name):
    project.write(f"a/{name}", UNRELATED[name])
    report = lint_folder(project)
    assert report["code"] == 0
    assert report["found"] or not report["not_understood"]
    assert lint(project, {name: UNRELATED[name]})["code"] == 0


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_is_checked_through_its_actions(project, name):
    assert lint(project, {name: TEMPLATES[name].replace("FLAG", "max-model-len")})["problems"] == []
    report = lint(project, {name: TEMPLATES[name].replace("FLAG", "max-modle-len")})
    assert problems(report) == [("unknown-flag", TEMPLATES[name].count("\n"))]


@pytest.mark.parametrize("name", ["b.yaml", "start", "b.json", "folder"])
def test_what_cannot_be_opened_is_an_error(project, monkeypatch, name):
    # Root may open anything, so the refusal is simulated.
    def refusing(real):
        def call(path, *arguments, **options):
            if str(path) in (f"a/{name}", "a/server.key"):
                raise PermissionError(13, "Permission denied", path)
            return real(path, *arguments, **options)

        return call

    project.write("a/folder/b.sh" if name == "folder" else f"a/{name}", "")
    project.write("a/server.key", "")
    monkeypatch.setattr(builtins, "open", refusing(open))
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    report = lint_folder(project)
    assert (report["code"], report["not_understood"]) == (1, [f"a/{name}"])


@pytest.mark.parametrize("text", ["port: [", "- port", b"\xff", None])
def test_a_config_file_that_cannot_be_read_is_an_error(project, text):
    if text:
        project.write("c.yaml", text)
    else:
        (project.root / "c.yaml").symlink_to("gone")
    report = lint(project, {"a.sh": "vllm serve m --config c.yaml"})
    assert (report["code"], report["not_understood"]) == (1, ["c.yaml"])


def test_an_env_file_that_may_name_the_image_must_be_readable(project):
    project.write(".env", b"TAG=v0.20.0 # \xe9")
    service = "{image: 'vllm/vllm-openai:${TAG:-v0.35.0}', gpus: all, command: m}"
    assert problems(lint(project, {"compose.yaml": f"services:\n  a: {service}"})) == [("not-understood", 2)]


def test_many_branches_stay_within_the_limit(project):
    branches = "".join(f'if x{n}; then A="$A --seed {n}"; fi\n' for n in range(30))
    report = lint(project, {"a.sh": f"A='--max-modle-len 1'\n{branches}vllm serve m $A"})
    assert problems(report) == [("unknown-flag", 1)]


@pytest.mark.parametrize(
    "lines",
    [
        "x=$(case a in a) echo 1;; (b) (:);; esac); y=(case b)",
        "shopt -s extglob\nls !(a|b).txt @(c)\nif !(true); then :; fi",
        'echo "try\nvllm serve m --port 1" >&2',
        'die "try\nvllm serve m --port 1"',
        'USAGE="try\nvllm serve m --port 1"',
        "read -d '' USAGE <<E\nvllm serve m --port 1\nE",
    ],
)
def test_ordinary_bash_is_understood(project, lines):
    path = project.write("a.sh", f"{lines}\n{START}")
    assert subprocess.run(["bash", "-O", "extglob", "-n", path]).returncode == 0
    report = lint(project, {}, "a.sh")
    assert (len(report["found"]), report["problems"]) == (1, [])


def test_a_release_that_is_newer_than_launchspec_fails_until_it_is_allowed(project):
    files = {"a.yaml": pod("args: [m]", "vllm/vllm-openai:v0.99.0")}
    assert problems(lint(project, files)) == [("unchecked-release", 6)]
    assert lint(project, files, "--allow", "unchecked-release")["code"] == 0
