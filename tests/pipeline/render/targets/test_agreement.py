"""One launch means the same through every target, as judged by each target's reader and by vLLM's parser."""

import json
import random

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import kube_cluster
import launch_consumers as start
import vllm_parser
from launch_samples import AWKWARD, LINE_BREAKS, expand, spec, texts

pytestmark = pytest.mark.services

ALL_TEXT = AWKWARD + LINE_BREAKS
FOR_SHELLS = {"quote": "shell", "omit": ["container"]}
TARGETS = {
    "env": FOR_SHELLS,
    "script": {"omit": ["container"]},
    "compose": {},
    "compose-env": FOR_SHELLS,
    "docker-run": {"command": ["docker", "create"]},
    "kubernetes": {},
    "slurm": {"omit": ["container"]},
    "systemd": {"omit": ["container"]},
}
READERS = {
    "env in bash": lambda at, given: start.sourced(f"{at}.env", given),
    "env in dash": lambda at, given: start.sourced(f"{at}.env", given, shell="dash"),
    "script in bash": lambda at, given: start.script(f"{at}.sh", given, shell="bash"),
    "script in dash": lambda at, given: start.script(f"{at}.sh", given),
    "compose": lambda at, given: start.compose(f"{at}.compose.yaml", given),
    "compose-env": lambda at, given: start.compose_env(f"{at}.compose.env", given),
    "kubernetes": lambda at, given: start.pod(kube_cluster.apply(f"{at}.kubernetes.yaml"), given),
    "docker-run": lambda at, given: start.docker_run(f"{at}.docker.sh", given),
    "slurm": lambda at, given: start.script(f"{at}.sbatch", given, shell="bash"),
    "systemd": lambda at, given: start.unit(f"{at}.service", given),
}
# Each example starts a dozen programs, so shrinking would take minutes.
FEW = settings(max_examples=12, phases=(Phase.explicit, Phase.generate))

word = texts(ALL_TEXT).filter(lambda text: not text.startswith("-"))
json_data = st.recursive(
    st.one_of(texts(ALL_TEXT), st.booleans(), st.integers(-5, 5), st.sampled_from([0.5, 1e-07])),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=5,
)
serve_sections = st.fixed_dictionaries(
    {"model": word.filter(bool)},
    optional={
        "revision": texts([*ALL_TEXT, "-x", "--y", "-1"]),
        "max-model-len": st.sampled_from([4096, "8k", "auto", -1]),
        "gpu-memory-utilization": st.sampled_from([0.9, "0.90", "9e-1"]),
        "enable-flashinfer-autotune": st.booleans(),
        "enable-prefix-caching": st.booleans(),
        "disable-log-stats": st.booleans(),
        "served-model-name": st.lists(word, min_size=1, max_size=3),
        "middleware": st.lists(word, min_size=1, max_size=3),
        "allowed-origins": st.lists(texts(ALL_TEXT), max_size=2),
        "hf-overrides": st.dictionaries(st.sampled_from("xyz"), json_data, min_size=1),
        "speculative-config": st.just({"method": "mtp", "num_speculative_tokens": 2}),
    },
)
env_sections = st.dictionaries(st.sampled_from(["A", "B", "C_1", "d"]), texts(ALL_TEXT))


def typed_by_hand(serve):
    """The command line that a person would write. It shares no code with the compiler."""
    words = [serve["model"]]
    for key, value in serve.items():
        if key == "model" or (key, value) == ("disable-log-stats", False):
            continue
        if isinstance(value, bool):
            words.append(f"--{key}" if value else f"--no-{key}")
        elif key == "served-model-name":
            words += f"--{key}", *value
        elif key == "middleware":
            words += (f"--{key}={item}" for item in value)
        else:
            words.append(f"--{key}={json.dumps(value) if isinstance(value, dict | list) else value}")
    return words


def write(project, targets, **sections):
    project.generate(spec(**sections, container={"image": "none"}, targets=targets))
    return project.root / "generated/launch/a"


def part_of(started, env):
    return {key: started.env.get(key) for key in env}


@FEW
@given(serve=serve_sections, env=env_sections)
@example(
    serve={
        "model": "m",
        "speculative-config": {"method": "mtp", "num_speculative_tokens": 2},
        "enable-flashinfer-autotune": False,
        "middleware": ["a.b", "c.d"],
        "allowed-origins": ["https://a", "*"],
        "revision": "-x",
    },
    env={"A": "a b"},
)
def test_every_target_gives_vllm_the_same_settings_and_environment(project, serve, env):
    wanted = vllm_parser.parse(typed_by_hand(serve))
    one_line = {key: text for key, text in env.items() if "\n" not in text and not text.endswith("\r")}
    halves = {
        "serve": {"omit": ["env", "container"]},
        "docker-env": {"omit": ["serve", "container", *(f"env.{key}" for key in env if key not in one_line)]},
    }
    at = write(project, TARGETS | halves, serve=serve, env=env)
    for name, read in READERS.items():
        started = read(at, {})
        assert started.argv[:2] == ["vllm", "serve"], name
        assert vllm_parser.parse(started.argv[2:]) == wanted, name
        assert part_of(started, env) == env, name
    assert vllm_parser.parse(["--config", f"{at}.serve.yaml"]) == wanted
    assert start.docker(f"{at}.docker.env").env == one_line


@pytest.mark.parametrize("reader", READERS)
def test_every_pair_of_awkward_texts_arrives_unchanged(project, reader):
    pairs = [first + second for first in ALL_TEXT for second in ALL_TEXT]
    env = {f"V{index}": "".join(pairs[index::400]) for index in range(400)}
    env |= {f"W{index}": text for index, text in enumerate(ALL_TEXT)}
    names = [text for text in ALL_TEXT if not text.startswith("-")]
    target = reader.split()[0]
    at = write(project, {target: TARGETS[target]}, env=env, serve={"model": "m", "served-model-name": names})
    started = READERS[reader](at, {})
    assert part_of(started, env) == env
    assert started.argv == ["vllm", "serve", "m", "--served-model-name", *names]


@pytest.mark.parametrize("reader", READERS)
def test_start_time_variables_stay_variables(project, reader):
    target = reader.split()[0]
    plain = [text for text in AWKWARD if "{" not in text and "}" not in text]
    env = {
        "TOKEN": expand("${TOKEN}"),
        "RENAMED": expand("${TOKEN}"),
        "OPTIONAL": expand("${OPTIONAL-}"),
        "JOINED": expand("$$${FOLDER:-/d}/x ${ABSENT-it's $$1} ${TOKEN}}"),
        **{f"D{n}": expand(f"<${{U{n}-{text.replace('$', '$$')}}}>") for n, text in enumerate(plain)},
        **{f"L{n}": expand("{0}${{FOLDER}}{0}".format(t.replace("$", "$$"))) for n, t in enumerate(ALL_TEXT)},
    }
    serve = {
        "model": expand("${FOLDER}/m"),
        "tokenizer": "it's $A 100%",
        "revision": expand("${ABSENT-it's $$1}"),
        "hf-overrides": {"a": expand("${FOLDER}/$$x")},
    }
    at = write(project, {target: TARGETS[target]}, env=env, serve=serve)
    given = {"TOKEN": 's3cret $(id) "%n"', "FOLDER": "/my models", "OPTIONAL": "here"}
    started = READERS[reader](at, given)
    assert part_of(started, env) == {
        "TOKEN": given["TOKEN"],
        "RENAMED": given["TOKEN"],
        "OPTIONAL": "here",
        "JOINED": f"$/my models/x it's $1 {given['TOKEN']}}}",
        **{f"D{n}": f"<{text}>" for n, text in enumerate(plain)},
        **{f"L{n}": f"{text}/my models{text}" for n, text in enumerate(ALL_TEXT)},
    }
    assert started.argv[:3] == ["vllm", "serve", "/my models/m"]
    assert dict(zip(started.argv[3::2], started.argv[4::2], strict=True)) == {
        "--tokenizer": "it's $A 100%",
        "--revision": "it's $1",
        "--hf-overrides": '{"a":"/my models/$x"}',
    }
    with pytest.raises(start.Stopped, match="TOKEN"):
        READERS[reader](at, {"FOLDER": "/m"})


@pytest.mark.parametrize("reader", READERS)
def test_random_mixtures_of_text_and_variables(project, reader):
    choose = random.Random(0).choice
    forms = {"${S}": "s", "${S:?}": "s", "${S-d}": "s", "${U-d}": "d", "${V:-$$ x:-?}": "$ x:-?", "${W-}": ""}
    forms |= {text.replace("$", "$$"): text for text in ALL_TEXT}
    variables, everything = list(forms)[:6], list(forms)
    mixtures = [[choose(choose([variables, everything])) for _ in range(6)] for _ in range(300)]
    env = {f"M{index}": expand("".join(pieces)) for index, pieces in enumerate(mixtures)}
    target = reader.split()[0]
    started = READERS[reader](
        write(project, {target: TARGETS[target]}, env=env, serve={"model": "m"}), {"S": "s"}
    )
    assert [started.env[key] for key in env] == ["".join(map(forms.get, pieces)) for pieces in mixtures]


@pytest.mark.parametrize("reader", READERS)
def test_switches_start_at_their_defaults_and_a_fixed_value_beats_the_callers(project, reader):
    target = reader.split()[0]
    switches = {
        "SEQS": {"default": 3, "sets": "serve.max-num-seqs", "also": {"env": {"B": "on"}}},
        "EAGER": {"type": "flag", "also": {"serve": {"enforce-eager": True}, "env": {"C": "on"}}},
    }
    at = write(
        project, {target: TARGETS[target]}, env={"HF_HOME": "/a"}, serve={"model": "m"}, switches=switches
    )
    started = READERS[reader](at, {"HF_HOME": "/b"})
    assert started.argv == ["vllm", "serve", "m", "--max-num-seqs", "3"]
    assert part_of(started, ["HF_HOME", "B", "C"]) == {"HF_HOME": "/a", "B": "on", "C": None}
    (file,) = at.parent.iterdir()
    said = "It takes their defaults:\n#   SEQS=3\n#   EAGER off\n" in file.read_text()
    assert said == (target not in ("env", "script", "docker-run", "slurm"))


@pytest.mark.parametrize("reader", READERS)
def test_a_doc_stays_a_comment(project, reader):
    target = reader.split()[0]
    doc = "ends in \\\nA=1\rA=2\x85A=3\u2028A=4\x01\n---\n[Service]\n${NEEDED?} $(exit 1) \\"
    at = write(project, {target: TARGETS[target]}, doc=doc, serve={"model": "m"})
    started = READERS[reader](at, {})
    assert (started.argv, started.env.get("A")) == (["vllm", "serve", "m"], None)
