"""What whole repositories hold: any kind of file, values from other files, and no pass in silence."""

import io
import json
import random
import subprocess

import pytest

import model_shapes as shapes
from launchspec.lint import in_processes
from lint_runs import lint, problems

BAD, IMAGE = "--max-modle-len", "vllm/vllm-openai:v0.25.0"
HOLDS_A_TYPO = {
    "release.yaml": "kind: HelmRelease\napiVersion: v2\nspec:\n values:\n  controllers:\n   a:\n"
    "    containers:\n"
    f"     app:\n      image: {{repository: vllm/vllm-openai, tag: v0.25.0}}\n      args: [m, {BAD}, '1']\n",
    "tasks.yml": f"- docker_container:\n    image: {IMAGE}\n    command: >\n      {{{{ model }}}} {BAD} 1\n",
    "podman.yml": "- podman_container:\n    image: '{{ vllm_image }}'\n"
    f"    command: [m, {BAD}, '1', --enforce-eager]\n",
    "chart.yaml": "image:\n repository: vllm/vllm-openai\n tag: v0.25.0\n"
    f" command: [vllm, serve, m, {BAD}, '1']\n",
    "exec.hcl": f'command = "vllm"\nargs = ["serve", "m", "{BAD}", "1"]\n',
    "annotated.yaml": "apiVersion: v1\nkind: Pod\nmetadata:\n annotations:\n  server-patch: |\n"
    f"   containers: [{{name: v, command: [vllm, serve, m, {BAD}, '1']}}]\n"
    "spec: {containers: [{name: a, image: b}]}\n",
    "task.json": json.dumps({"containerDefinitions": [{"image": IMAGE, "command": ["m", BAD, "1"]}]}),
    "models.yaml": f"models:\n  a:\n    vllm_args:\n      {BAD}: 1\n      --enforce-eager: true\n",
    "serve.yaml": "llm_configs:\n- engine_kwargs:\n    max_modle_len: 1\n    enforce_eager: true\n",
    "Makefile": f"A ?= m\nifdef X\nA += {BAD} 1\nendif\nrun:\n\t@cd $$HOME && \\\n\tvllm serve $(A)\n",
    "justfile": f"a := '{BAD} 1'\nrun:\n    vllm serve m {{{{a}}}}\n",
    "Procfile": f"web: vllm serve m {BAD} 1\n",
    "a.container": f"[Container]\nImage=docker.io/{IMAGE}\nExec=m \\\n  {BAD} 1\n",
    "supervisord.conf": f"[program:a]\ncommand=/bin/vllm serve %(ENV_M)s\n  {BAD} 1\n",
    "job.nomad": f'config {{\n image = "{IMAGE}"\n'
    f' args = [var.model, "{BAD}", "${{N}}", "--enable-lora"]\n}}\n',
    "start.js": f"spawn('env', ['vllm', 'serve', model, '{BAD}', '1'])\n",
    "start.ps1": f"docker run --gpus all {IMAGE} `\n  m {BAD} 1\n",
    "loop.sh": f"for a in '{BAD} 1' ''; do vllm serve m $a; done\n",
    "read.sh": f"read -r -d '' A <<EOF\n{BAD} 1\nEOF\nvllm serve m $A\n",
    "cat.sh": f"A=$(cat <<'EOF'\n{BAD} 1\nEOF\n)\nvllm serve m $A\n",
    "which.sh": f"$(which vllm) serve m {BAD} 1\n",
    "uvx.sh": f"uvx vllm@0.25.0 serve m {BAD} 1\n",
    "sif.sh": f"singularity run --nv docker://{IMAGE} m {BAD} 1\n",
    "kubectl.sh": f"kubectl run a --image={IMAGE} -- m {BAD} 1\n",
    "context.sh": f"docker --context b run --gpus all {IMAGE} m {BAD} 1\n",
    "pm2.sh": f'pm2 start "vllm serve m {BAD} 1"\n',
    "inner.sh": "python - <<EOF\nfrom vllm import LLM\nLLM('m', max_modle_len=1)\nEOF\n",
}


def deployment(*lines, image=IMAGE, spec=""):
    return (
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: d, namespace: n}\n"
        f"spec:\n template:\n  spec:\n{spec}   containers:\n   - name: v\n     image: {image}\n"
    ) + "".join(f"     {line}\n" for line in lines)


def places(report):
    return [(one["rule"], *list(one["positions"][0].values())[:2]) for one in report["problems"]]


def in_folder(project, files, *options):
    for name, text in files.items():
        project.write(f"repo/{name}", text)
    return project.run("lint", "repo", "--format", "json", *options).json


def piped(project, monkeypatch, text, *options):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    return project.run("lint", "-", *options)


@pytest.mark.parametrize("name", HOLDS_A_TYPO)
def test_a_folder_is_searched_for_every_kind_of_start(project, name):
    text = HOLDS_A_TYPO[name]
    report = in_folder(project, {name: text})
    assert problems(report) == [("unknown-flag", text[: text.index("modle")].count("\n") + 1)]
    assert len(report["found"]) == 1
    assert problems(in_folder(project, {name: text.replace("modle", "model")})) == []


@pytest.mark.parametrize(
    ("name", "text", "severity"),
    [
        ("a.java", f'run(IMAGE("{IMAGE}").with("m --max-model-len " + n));\n', "error"),
        ("a.sh", f"vllm serve m\nremote <<X\ncd && vllm serve m {BAD} 1\nX\n", "warning"),
        ("vars.yml", f"server_container: {IMAGE}\n", "warning"),
        ("a.py", "from vllm import LLM\nclass Mine(LLM):\n    pass\n", "warning"),
    ],
)
def test_a_file_that_names_vllm_and_yields_no_start_is_not_understood(project, name, text, severity):
    (problem,) = in_folder(project, {name: text})["problems"]
    assert (problem["rule"], problem["severity"]) == ("not-understood", severity)


def test_documentation_and_commands_that_start_nothing_stay_quiet(project):
    files = {"a.md": f"vllm serve m {BAD}", "a.sh": f"docker pull {IMAGE}\npkill -f 'vllm serve'\n"}
    assert in_folder(project, files)["problems"] == []


def test_a_linked_folder_is_entered_once(project):
    project.write("elsewhere/a.sh", f"vllm serve m {BAD} 1\n")
    project.write("repo/b.sh", "")
    for name, target in {"one": "../elsewhere", "two": "../elsewhere", "up": ".."}.items():
        (project.root / "repo" / name).symlink_to(target)
    assert places(in_folder(project, {})) == [("unknown-flag", "repo/one/a.sh", 1)]


def test_a_finding_points_into_the_file_that_has_the_value(project):
    files = {
        "a/start.sh": 'source "$(dirname "$0")/../args.inc"\nserve $A\n',
        "args.inc": f'serve() {{ vllm serve m "$@"; }}\nA="{BAD} 1"\n',
        "b/a.service": "[Service]\nEnvironmentFile=-/etc/b.env\nExecStart=vllm serve m --seed ${S}\n",
        "b/b.env": "A=1\nS=many\n",
    }
    assert places(in_folder(project, files)) == [
        ("unknown-flag", "repo/args.inc", 2),
        ("refused-value", "repo/b/b.env", 2),
    ]


@pytest.mark.parametrize(
    "source",
    [
        "envFrom: [{configMapRef: {name: c}}]",
        "env: [{name: U, valueFrom: {configMapKeyRef: {name: c, key: U}}}]",
    ],
)
def test_each_overlay_gives_its_config_map(project, source):
    generator = "configMapGenerator:\n- name: c\n  behavior: merge\n  literals: [U={}]\n".format
    files = {
        "base/d.yaml": deployment('args: [m, --gpu-memory-utilization, "$(U)"]', source),
        "base/c.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {U: '0.9'}\n",
        "base/kustomization.yaml": "resources: [d.yaml, c.yaml]\n",
        "good/kustomization.yaml": f"resources: [../base]\n{generator(0.5)}",
        "bad/kustomization.yaml": f"resources: [../base]\n{generator(95)}",
    }
    assert places(in_folder(project, files)) == [("out-of-range", "repo/bad/kustomization.yaml", 5)]


def test_kustomizes_image_and_pips_pin_name_the_release(project):
    files = {
        "base/d.yaml": deployment(
            "args: [--model, m, --disable-log-requests]", image="vllm/vllm-openai:v0.9.0"
        ),
        "base/kustomization.yaml": "resources: [d.yaml]\n",
        "new/kustomization.yaml": "resources: [../base]\n"
        "images: [{name: vllm/vllm-openai, newTag: v0.25.0}]\n",
        "requirements.txt": "# vllm==0.6.0\nvllm[audio]==0.20.0\n",
        "scripts/a.sh": "vllm serve m\n",
    }
    report = in_folder(project, files)
    assert [start["release"] for start in report["found"]] == ["0.25.0", "0.20.0"]
    assert [problem[0] for problem in problems(report)] == ["unknown-flag"]
    patched = files["new/kustomization.yaml"] + "patches: [{patch: '[{op: remove, path: /a/args/2}]'}]\n"
    assert problems(in_folder(project, {"new/kustomization.yaml": patched})) == []


SERVICE = "---\napiVersion: v1\nkind: Service\nmetadata: {name: vllm, namespace: n}\nspec: {}\n"
MODEL = "servingEngineSpec:\n modelSpec:\n - repository: vllm/vllm-openai\n   tag: v0.25.0\n   modelURL: m\n"


@pytest.mark.parametrize(
    ("text", "rule", "mend"),
    [
        (deployment("args: [m, --seed, 81]"), "refused-value", ("81", "'81'")),
        (deployment("args: [m]", "env: [{name: A, value: yes}]"), "refused-value", ("yes", "'yes'")),
        (
            deployment("args: [m, --seed, $S]", "env: [{name: S, value: '1'}]"),
            "unexpanded-text",
            ("$S", "$(S)"),
        ),
        (
            deployment("args: [m]", spec="   enableServiceLinks: true\n") + SERVICE,
            "service-link",
            ("true", "false"),
        ),
        (f"{MODEL}   vllmConfig: {{maxModelLen: 1048576}}\n", "refused-value", ("1048576", "'1048576'")),
        (
            f"{MODEL}   requestGPU: 1\n   vllmConfig: {{tensorParallelSize: 2}}\n",
            "too-few-gpus",
            ("U: 1", "U: 2"),
        ),
    ],
)
def test_what_kubernetes_or_helm_does_to_a_value_is_an_error(project, text, rule, mend):
    assert [found for found, _ in problems(lint(project, {"a.yaml": text}))] == [rule]
    assert problems(lint(project, {"a.yaml": text.replace(*mend)})) == []


def test_standard_input_names_the_object_however_large_the_rest_is(project, monkeypatch):
    other = "---\napiVersion: v1\nkind: CustomResourceDefinition\nspec: " + "a" * 2**21 + "\n---\n"
    result = piped(project, monkeypatch, other + deployment(f"args: [m, {BAD}, '1']"))
    assert (result.code, "<stdin>:15:" in result.err, "in Deployment n/d;" in result.err) == (1, True, True)
    assert piped(project, monkeypatch, "\n").code == 2


def test_one_finding_in_many_files_is_shown_once(project):
    for number in range(3):
        project.write(f"repo/{number}.sh", f"vllm serve m {BAD} 1\n")
    said = project.run("lint", "repo").err
    assert (said.count("error: "), [f"repo/{n}.sh:1:14" in said for n in range(3)]) == (1, [True] * 3)


def test_sarif_has_the_rule_and_the_place(project):
    project.write("a b.sh", f"vllm serve m {BAD} 1\n")
    (run,) = project.run("lint", "a b.sh", "--format", "sarif").json["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "unknown-flag"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b.sh"},
        "region": {"startLine": 1, "startColumn": 14, "endColumn": 29},
    }


def test_model_config_serves_a_model_on_a_volume(project):
    project.write("m/config.json", json.dumps(shapes.qwen3_8b(1, max_position_embeddings=512)))
    files = {"a.sh": "vllm serve /models/m --max-model-len 1024\n"}
    assert problems(lint(project, files)) == []
    assert problems(lint(project, files, "--model-config", "/models/m=m")) == [("context-too-long", 1)]
    assert project.run("lint", "a.sh", "--model-config", "m").code == 2


def test_several_processes_give_the_same_report_as_one(project, monkeypatch):
    files = {f"{n}/{name}": text for n in range(5) for name, text in HOLDS_A_TYPO.items()}
    files |= {f"s{n}.sh": ". ./a.inc\nvllm serve m $A\n" for n in range(2)} | {"a.inc": f"A='{BAD} 1'\n"}
    monkeypatch.setattr(in_processes, "cores", lambda: 1)
    alone = in_folder(project, files)
    monkeypatch.setattr(in_processes, "cores", lambda: 2)
    monkeypatch.setattr(in_processes.threading, "active_count", lambda: 1)
    monkeypatch.setattr("warnings.filters", [])  # pytest's own threads make Python warn of the fork
    assert in_folder(project, {}) == alone


STEPS = [
    'A="$A {0}"',
    'if [ -z "$NO" ]; then A="$A {0}"; fi',
    'for x in "{0}"; do A="$A $x"; done',
    'read -r B <<< "{0}"; A="$A $B"',
    'printf -v A "%s %s" "$A" "{0}"',
    'A="$(echo "$A {0}")"',
    'B="x{0}"; A="$A ${{B#x}}"',
    'L=(); L[0]="{0}"; A="$A ${{L[*]}}"',
    'add() {{ A="$A $*"; }}; add {0}',
    'N=B; B="{0}"; A="$A ${{!N}}"',
    'case x in x) A+=" {0}";; esac',
    "eval 'A=\"$A {0}\"'",
    'while read -r x; do A="$A $x"; done <<EOF\n{0}\nEOF',
    'A="${{A:-}} {0}"; [ "$A" = none ] && A=',
]


@pytest.mark.parametrize("seed", range(60))
def test_a_typo_that_bash_hands_to_vllm_is_found_or_the_start_is_incomplete(project, seed):
    chance = random.Random(seed)
    flags = [f"{BAD} 1", *chance.sample(["--enforce-eager", "--max-num-seqs 1", "--swap-space 1"], 2)]
    chance.shuffle(flags)
    name = chance.choice(["A", "MODEL_AND_MORE"])
    start = chance.choice(["vllm serve m $A", "vllm serve $A", "vllm serve m --dtype $A"])
    lines = [
        "A=auto" if "m $A" not in start else "A=",
        *(chance.choice(STEPS).format(f) for f in flags),
        start,
    ]
    script = "\n".join(lines).replace("A", name) + "\n"
    ran = subprocess.run(["bash", "-c", f'vllm() {{ echo "$@"; }}\n{script}'], capture_output=True, text=True)
    assert BAD in ran.stdout
    report = lint(project, {"a.sh": script})
    is_found = any("max-modle-len" in problem["message"] for problem in report["problems"])
    assert is_found or (
        not report["found"][0]["complete"] and "incomplete" in project.run("lint", "a.sh").out
    )
