import json

import pytest
import yaml

import launch_consumers as start
from launch_samples import AWKWARD, LINE_BREAKS, expand, generate, refuse, spec, with_tables

TEXTS = [text for text in AWKWARD + LINE_BREAKS if not text.startswith("-")]
SECTIONS = {
    "env": {f"V{index}": text for index, text in enumerate(TEXTS)},
    "serve": {"model": "m", "served-model-name": TEXTS},
}
TEMPLATES = {
    "sh": """
        #!/bin/sh
        {{ header }}
        {% for key, value in env.items() %}
        export {{ key }}={{ value | shell }}
        {% endfor %}
        exec vllm serve {{ args | map("shell") | join(" ") }}
        """,
    "yaml": """
        {{ header }}
        services:
          one:
            image: none
            environment: {{ env | compose }}
            command: {{ (["vllm", "serve"] + args) | compose }}
        """,
    "service": """
        {{ header }}
        [Service]
        ExecStart=/usr/bin/env \\
        {% for key, value in env.items() %}
          {{ (key ~ "=" ~ value) | systemd }} \\
        {% endfor %}
          vllm serve {{ args | map("systemd") | join(" ") }}
        """,
}
READERS = {"sh": start.script, "yaml": start.compose, "service": start.unit}


@pytest.mark.services
@pytest.mark.parametrize("suffix", TEMPLATES)
def test_each_filter_quotes_for_its_reader(project, suffix):
    project.write(f"templates/mine.{suffix}.j2", TEMPLATES[suffix])
    file = generate(project, f"mine.{suffix}", "mine", **SECTIONS)
    started = READERS[suffix](file)
    assert started.argv == ["vllm", "serve", "m", "--served-model-name", *TEXTS]
    assert started.env.items() >= SECTIONS["env"].items()
    assert bool(file.stat().st_mode & 0o100) == (suffix == "sh")


@pytest.mark.services
@pytest.mark.parametrize("suffix", ["sh", "yaml"])
def test_shell_and_compose_keep_variables(project, suffix):
    project.write(f"templates/mine.{suffix}.j2", TEMPLATES[suffix])
    file = generate(project, f"mine.{suffix}", "mine", env={"A": expand("${T}x${U-u}")})
    assert READERS[suffix](file, {"T": "a b"}).env["A"] == "a bxu"
    with pytest.raises(start.Stopped, match="T"):
        READERS[suffix](file)


@pytest.mark.parametrize(
    "way",
    [
        "env.A",
        "env",
        "env.A | yaml",
        "env | json",
        "env.A | systemd",
        "'x' ~ env.A",
        "env.A | comment",
        "env.A.upper()",
    ],
)
def test_a_variable_is_never_written_as_plain_text(project, way):
    project.write("templates/mine.j2", f"{{{{ header }}}}\n{{{{ {way} }}}}")
    error = refuse(project, "mine", env={"A": expand("${T}")})
    assert "reads T at start" in error and "a.yaml:6:" in error


@pytest.mark.parametrize(("quoting", "load"), [("yaml", yaml.safe_load), ("json", json.loads)])
def test_the_documented_values(project, repo, quoting, load):
    wanted = {
        "name": "a-x",
        "node": "n",
        "axes": {"size": "x"},
        "options": {"queue": ["q", 1], "root": "/r"},
        "vars": {"L": "a b"},
        "env": {"N": "3", "T": "".join(TEXTS), "LAUNCHSPEC_WARMUP": "/r/warmup/sparse-mla.json"},
        "serve": {"hf-overrides": {"a": 0.5}, "worker-extension-cls": "launchspec_runtime.worker.Extension"},
        "args": [
            "--hf-overrides",
            '{"a":0.5}',
            "--worker-extension-cls",
            "launchspec_runtime.worker.Extension",
        ],
        "container": {"image": "i"},
        "tables": ["warmup/sparse-mla.json"],
        "needs_runtime": True,
    }
    values = ", ".join(f"{name}={name}" for name in wanted)
    project.write("specs/templates/mine.j2", f"{{{{ header }}}}\n{{{{ dict({values}) | {quoting} }}}}")
    sections = {
        "matrix": {"size": {"x": {}}},
        "nodes": {"n": {}},
        "vars": {"L": ["a", "b"]},
        "env": {"T": "".join(TEXTS)},
        "switches": {"S": {"default": 3, "sets": "env.N"}},
        "serve": {"hf-overrides": {"a": 0.5}},
        "container": {"image": "i"},
        "warmup": with_tables(project, repo)["warmup"],
    }
    project.generate(spec("a-{{ size }}", **sections, targets={"mine": wanted["options"]}))
    heading, _, body = project.read("generated/launch/a-x.n.mine").rpartition("\n")
    assert load(body) == wanted
    assert heading.endswith("It takes their defaults:\n#   S=3")


@pytest.mark.services
def test_the_template_in_the_manual(project, repo):
    project.write(
        "templates/slurm.sbatch.j2",
        (repo / "docs/reference/templates.md").read_text().split("```jinja")[1].split("```")[0],
    )
    file = generate(project, "slurm.sbatch", "slurm", {"partition": "gpu"}, serve={"model": "a b"})
    assert start.script(file).argv == ["vllm", "serve", "a b"]
    assert "\n#SBATCH --job-name=a --partition=gpu\n" in file.read_text()


def test_options_are_a_mapping(project):
    project.write("templates/mine.j2", "{{ header }}")
    assert "write a mapping" in refuse(project, "mine", expand("${X}"))


def test_each_suffix_is_a_file_and_goes_with_its_template(project):
    for name in "mine.one.j2", "mine.two.conf.j2":
        project.write(f"templates/{name}", "{{ header }}\n")
    folder = generate(project, "mine.one", "mine").parent
    assert sorted(file.name for file in folder.iterdir()) == ["a.mine.one", "a.mine.two.conf"]
    (project.root / "templates/mine.one.j2").unlink()
    generate(project, "mine.two.conf", "mine")
    assert [file.name for file in folder.iterdir()] == ["a.mine.two.conf"]


def test_a_section_that_the_template_never_names_must_be_omitted(project):
    project.write("templates/mine.j2", "{{ header }}\n{% include 'parts/env.j2' %}")
    project.write("templates/parts/env.j2", "{{ env | json }}")
    sections = {"env": {"A": 1}, "serve": {"model": "m"}}
    assert "the mine target cannot hold serve" in refuse(project, "mine", **sections)
    assert (
        generate(project, "mine", "mine", {"omit": ["serve"]}, **sections).read_text().endswith('{"A": "1"}')
    )


def test_a_template_with_a_built_in_name_replaces_it(project):
    project.write("templates/serve.j2", "{{ header }}\n# ours\n{{ document | yaml_block }}")
    assert (
        generate(project, "serve.yaml", "serve", serve={"model": "m"})
        .read_text()
        .endswith("# ours\nmodel: m\n")
    )


@pytest.mark.parametrize(
    ("file", "text", "target", "message"),
    [
        ("mine.j2", "no header", "mine", "begin it with {{ header }}"),
        ("mine.j2", "{{ header }}\n{{ nothing | shell }}", "mine", "mine.j2:2:"),
        ("mine.j2", "{{ header }}\n\n{% if %}", "mine", "mine.j2:3:"),
        ("mine.j2", "{{ header }}\n{% include 'gone.j2' %}", "mine", "gone.j2"),
        ("mine.j2", "{{ header }}", "mien", 'did you mean "mine"'),
        ("mine.j2", "{{ header }}", "batch", "add the template batch.j2"),
        ("mine.json.j2", "{}", "mine", "no place for the header"),
        ("compose.yaml.j2", "{{ header }}", "compose", "name of the built-in target"),
    ],
)
def test_refusals(project, file, text, target, message):
    project.write(f"templates/{file}", text)
    assert message in refuse(project, target)


@pytest.mark.parametrize("file", ["slurm.j2", "slurm.sh.j2", "lws.j2", "lws.yaml.j2", "docker-run.j2"])
def test_a_template_that_had_its_name_before_a_built_in_target_did_stays_the_users(project, file):
    project.write(
        f"templates/{file}", "{{ header }}\n{{ options.queue }} {{ container.image }} {{ args[0] }}\n"
    )
    sections = {"serve": {"model": "m", "tp": 2, "master-addr": "h"}, "container": {"image": "i"}}
    launch = spec(**sections, nodes={"x": {}, "y": {}}, targets={file.split(".")[0]: {"queue": "q"}})
    assert project.generate(launch).err == ""
    written = {
        path.name: path.read_text().splitlines()[-1] for path in project.root.glob("generated/launch/*")
    }
    assert written == {f"a.{node}.{file.removesuffix('.j2')}": "q i m" for node in "xy"}


@pytest.mark.parametrize("target", ["slurm", "lws", "docker-run"])
def test_a_copy_of_such_a_targets_template_changes_the_built_in_target(project, repo, target):
    sections = {"serve": {"model": "m"}, "container": {} if target == "slurm" else {"image": "i"}}
    project.generate(spec(**sections, targets=[target]))
    (file,) = project.root.glob("generated/launch/*")
    before = file.read_text()
    project.write(f"templates/{target}.j2", (repo / f"templates/{target}.j2").read_bytes() + b"# more\n")
    project.generate(spec(**sections, targets=[target]))
    assert file.read_text() == f"{before}# more\n"
    assert 'unknown key "queue"' in project.refuse(spec(**sections, targets={target: {"queue": "q"}}))
