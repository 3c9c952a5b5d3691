import pytest

SPEC = """\
kind: base
name: b
vars: {W: [a]}
env: {GONE: 1, SEED: 4}
serve:
  model: m
  speculative-config: {method: mtp, num_speculative_tokens: 1}
---
kind: launch
name: a
base: b
vars: {W+: [b]}
env: {GONE: null, TOKEN: {$expand: "${TOKEN}"}}
serve:
  speculative-config: {num_speculative_tokens: 2}
switches:
  S: {choices: [4, 5], sets: env.SEED, inherit: true}
"""


@pytest.fixture(autouse=True)
def _spec(project):
    project.write("specs/a.yaml", SPEC)


def test_show(project):
    assert project.run("show", "a", "--set", "S=5").out.splitlines() == [
        "launch a, from specs/a.yaml:10:7",
        "switches:",
        "  S = 5   (default: 4)",
        "vars:",
        "  W = a b",
        "env:",
        "  TOKEN = ${TOKEN}",
        "  SEED = 5",
        "serve:",
        "  model = m",
        '  speculative-config = {"method":"mtp","num_speculative_tokens":2}',
        """command: vllm serve m --speculative-config '{"method":"mtp","num_speculative_tokens":2}'""",
        "targets: env",
    ]


def test_explain_as_text(project):
    assert project.run("explain", "a", "W").out.splitlines() == [
        "vars.W = a b",
        "  specs/a.yaml:3:8    base b     vars: {W: [a]}",
        "  specs/a.yaml:12:8   launch a   vars: {W+: [b]}",
    ]


@pytest.mark.parametrize(
    ("key", "value", "lines"),
    [
        ("env.GONE", None, [4, 13]),
        ("SEED", "4", [4, 17]),
        ("S", "4", [17, 4]),
        ("speculative_config.method", "mtp", [7]),
        ("serve.speculative-config.num_speculative_tokens", "2", [7, 15]),
    ],
)
def test_explain_one_key(project, key, value, lines):
    (found,) = project.run("explain", "a", key, "--format", "json").json
    assert (found["value"], [origin["line"] for origin in found["origins"]]) == (value, lines)


def test_explain_everything(project):
    keys = [found["key"] for found in project.run("explain", "a", "--format", "json").json]
    assert keys == [
        "switches.S",
        "vars.W",
        "env.GONE",
        "env.SEED",
        "env.TOKEN",
        "serve.model",
        "serve.speculative-config",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("show aa", 'did you mean "a"?'),
        ("show a --set S=6", "it must be 4 or 5"),
        ("show a --set s=5", 'did you mean "S"?'),
        ("show a --set S", "SWITCH=VALUE"),
        ("explain a TOKN", 'did you mean "TOKEN"?'),
        ("explain a speculative-config.metod", "speculative-config.method"),
    ],
)
def test_mistakes(project, words, message):
    result = project.run(*words.split())
    assert (result.code, message in result.err) == (2, True)


OTHER_SECTIONS = """
    kind: base
    name: b
    vllm: 0.24.0
    targets: [env, script]
    allow: [unknown-flag]
    model-config: config.json
    ---
    kind: launch
    name: a
    base: b
    vllm: 0.25.0
    allow: [unknown-parser]
    targets:
      script: null
      env: {args: MINE}
    ---
    {kind: launch, name: bare, switches: {S: {}}, defaults: {S: 1}}
"""


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("a targets", ("targets", "env", [4, 14, 15])),
        ("a targets.env.args", ("targets.env.args", "MINE", [4, 15])),
        ("a targets.script", ("targets.script", None, [4, 4, 14])),
        ("a vllm", ("vllm.release", "0.25.0", [3, 11])),
        ("a allow", ("allow", "unknown-flag unknown-parser", [5, 12])),
        ("a model-config", ("model-config.path", "specs/config.json", [6])),
        ("bare targets", ("targets", "env", [])),
        ("bare defaults", ("switches.S", "1", [17, 17])),
    ],
)
def test_explain_knows_every_section(project, words, expected):
    project.write("specs/a.yaml", OTHER_SECTIONS)
    project.write("specs/config.json", '{"model_type": "qwen3"}')
    (found,) = project.run("explain", *words.split(), "--format", "json").json
    assert (found["key"], found["value"], [origin["line"] for origin in found["origins"]]) == expected
    assert project.run("explain", *words.split()).out.startswith(found["key"])
