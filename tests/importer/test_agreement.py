"""Made-up scripts and Compose files start as they did in real bash and Compose, or a warning says how not."""

import argparse
import itertools
import json
import os
import random
import re

import pytest

from envfile_readers import compose_config
from import_runs import started

pytestmark = pytest.mark.services

# Set FUZZ=10 to try ten times as many files.
SCALE = int(os.environ.get("FUZZ", "1"))
STARTS = [
    {name: value for name, value in zip("AB", values, strict=True) if value is not None}
    for values in itertools.product([None, "", "a"], [None, "", "b"])
]
# Defaults are digits, since other text under an API key is taken for a secret.
READS = ["$@", "$@", "${@}", "${@-}", "${@-1}", "${@:-1}", "${@?}", "${@:?}", "2$@", "${A:-$B}", "$A$B", "2"]
FLAGS = ["--api-key", "--revision", "--served-model-name"]

PARSER = argparse.ArgumentParser(exit_on_error=False)
PARSER.add_argument("model", nargs="?")
PARSER.add_argument("--api-key", nargs="+")
PARSER.add_argument("--served-model-name", nargs="+")
PARSER.add_argument("--revision")
PARSER.add_argument("--enforce-eager", action="store_true")


def read(chance, names="AB"):
    text = chance.choice(READS).replace("@", chance.choice(names))
    return f'"{text}"' if chance.random() < 0.4 else text


def arguments(chance, names="AB"):
    words = [read(chance, names) if chance.random() < 0.2 else "m"]
    return words + [word for flag in chance.sample(FLAGS, 2) for word in (flag, read(chance, names))]


def script(chance):
    name = chance.choice("AB")
    lines = [
        f"export VLLM_API_KEY={read(chance)}",
        f"export OTHER={read(chance)}",
        f"H={read(chance)}",
        f"{name}={chance.choice(['3', f'${{{name}-4}}', f'${{{name}:-4}}'])}",
        f': "${{{name}:?}}"',
        f'[ -n "${{{name}-}}" ] || exit 1',
        f'if [ -n "${{{name}-}}" ]; then export ON={read(chance)}; fi',
        f'case "${name}" in {chance.choice(["", chr(34) * 2 + "|"])}a|4) ;; *) exit 1 ;; esac',
    ]
    chosen = [chance.choice(["", "set -u", "set -euo pipefail"]), *chance.sample(lines, chance.randint(0, 3))]
    extra = chance.choice(["", "", f"${{{name}:+--enforce-eager}}"])
    names = "ABH" if any(line.startswith("H=") for line in chosen) else "AB"
    return "\n".join([*chosen, f"vllm serve {extra} {' '.join(arguments(chance, names))}\n"])


def compose_file(chance):
    words = arguments(chance)
    service = chance.choice(
        [
            {"command": " ".join(words)},
            {"command": [word.strip('"') for word in words]},
            {"entrypoint": ["sh", "-c", f"vllm serve {' '.join(words)}"]},
        ]
    )
    service |= {"image": "vllm/vllm-openai", "environment": {"VLLM_API_KEY": read(chance).strip('"')}}
    return json.dumps({"services": {"vllm": service}}, indent=1)


def outcome(words, environment):
    """What vLLM is given, or None where the start is refused."""
    try:
        settings, unknown = PARSER.parse_known_args(words)
    except argparse.ArgumentError:
        return None
    return None if unknown else vars(settings) | environment


def by_bash(project, path, start):
    words, environment = started(project, path, start)
    return words and outcome(words[1:], {k: v for k, v in environment.items() if k not in ("_", "SHLVL")})


def by_compose(project, path, start):
    if not (read := compose_config(project.root, path, start)):
        return None
    service = read["services"]["vllm"]
    words = service["command"]
    if words is None:
        project.write("inner.sh", service["entrypoint"][2])
        words = started(project, "inner.sh")[0][1:]
    return outcome(words, service["environment"])


def is_open(launch):
    return launch is not None and not any(launch["api_key"] or [launch.get("VLLM_API_KEY")])


def compare(project, path, generated, start_with):
    """Whether the file imports. If it does, each difference of a start is one that a warning foretold."""
    result = project.run("import", path, "--format", "json")
    if result.code:
        assert result.json["refused"] == [path]
        return False
    assert project.run("generate").code == 0
    said = [problem["message"] for problem in result.json["problems"] if problem["rule"] == "import-note"]
    for start in STARTS:
        old, new = start_with(project, path, start), start_with(project, generated, start)
        blank = "|".join(name for name in "AB" if not start.get(name)) or "none"
        context = project.read(path), start, said
        if any(re.search(rf"\b({blank})\b", text) and "empty" in text for text in said):
            # No warning makes up for a server without its key.
            assert not (re.search(r"--api-key \$", project.read(path)) and is_open(new)), context
            continue
        for name in "AB":
            if (
                old
                and new
                and any(re.match(rf"{name} is not exp|the launch does not set.* {name}\b", t) for t in said)
            ):
                old[name] = new[name] = None
        assert new == old, context
    return True


@pytest.mark.parametrize(
    ("make", "path", "generated", "start_with", "count"),
    [
        (script, "a.sh", "generated/launch/a.sh", by_bash, 60),
        (compose_file, "a.yml", "generated/launch/a.compose.yaml", by_compose, 8),
    ],
    ids=["bash", "compose"],
)
def test_old_and_new_agree(module_project, make, path, generated, start_with, count):
    compared = 0
    for seed in range(count * SCALE):
        project, chance = module_project(), random.Random(seed)
        project.write(path, make(chance))
        if make is compose_file and seed % 3 == 0:
            project.write(".env", f"{chance.choice('AB')}={chance.choice(['5', '5', ''])}\n")
        compared += compare(project, path, generated, start_with)
    assert compared >= count * SCALE // 2
