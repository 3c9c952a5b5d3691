import json
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shells
from launchspec.base.source import Folder
from launchspec.pipeline.compile import resolve_project
from launchspec.pipeline.resolve.launch.evaluate import evaluate
from shells import every_shell

PIECES = [
    *"'\"$`\\ \n\r\t!#&;|<>(){}[]*?~=%:-a0",
    "$(id)",
    "${X}",
    "{{ x }}",
    "\r\n",
    "é",
    "字",
    "😀",
    "\x01",
    "\x7f",
]
nasty = st.lists(st.sampled_from(PIECES) | st.characters(min_codepoint=1, codec="utf-8"), max_size=8).map(
    "".join
)
EVERY_SHELL = ["bash -eu", "dash -eu", "busybox"]


def yaml_text(text):
    return '"' + "".join(f"\\U{ord(character):08x}" for character in text) + '"'


def start(project, body, names=(), shell="bash", env=None, before=""):
    project.generate(f"kind: launch\nname: a\n{body}")
    return shells.source(project.root / "generated/launch/a.env", names, shell, env, before)


def split_by_eval(text):
    return (
        shells.run('eval "set -- $1"; printf "%s\\0" "$@"', arguments=[text]).stdout.decode().split("\0")[:-1]
    )


def test_the_whole_file(project):
    project.generate("""
        kind: launch
        name: a
        doc: A small one.
        vars: {WORDS: [a, b], JSON: {b: 1.10, a: [true, null, "no"]}}
        env: {HOME_TEXT: $HOME, OCTAL: 010, ANSWER: no}
        serve: {max_model_len: 8k, model: org/m, enforce-eager: true, enable-prefix-caching: false}
    """)
    assert project.read("generated/launch/a.env").split("\n")[2:] == [
        "#",
        "# A small one.",
        "",
        "# For the launcher.",
        "WORDS='a b'",
        """JSON='{"b":1.10,"a":[true,null,"no"]}'""",
        "",
        "# The environment of the vLLM process.",
        "export HOME_TEXT='$HOME'",
        "export OCTAL=010",
        "export ANSWER=no",
        "",
        "# The arguments of `vllm serve`.",
        'SERVE_ARGS="\\',
        "org/m \\",
        "--max-model-len 8k \\",
        "--enforce-eager \\",
        '--no-enable-prefix-caching"',
        "",
    ]


@pytest.mark.slow
@every_shell(EVERY_SHELL)
@settings(max_examples=40)
@given(texts=st.lists(nasty, min_size=6, max_size=6))
def test_any_value_comes_back_unchanged(project, shell, texts):
    a, b, default, given_, doc, around = texts
    fallback = default.replace("}", "")
    expand = f"{around.replace('$', '$$')}${{GIVEN}}${{UNSET:-{fallback.replace('$', '$$')}}}"
    body = f"""
doc: {yaml_text(doc.replace("{", "("))}
vars: {{A: {yaml_text(a)}, J: {{k: {yaml_text(a)}}}}}
env: {{B: {yaml_text(b)}, E: {{$expand: {yaml_text(expand)}}}}}
switches:
  S: {{default: {yaml_text(default)}, doc: {yaml_text(doc)}, sets: vars.FROM_S}}
  T: {{choices: [x, {yaml_text(given_)}], sets: vars.FROM_T}}
"""
    result = start(project, body, ["A", "J", "FROM_S", "FROM_T"], shell, {"GIVEN": given_, "T": given_})
    assert result.status == 0, result.err
    assert json.loads(result.variables.pop("J")) == {"k": a}
    assert result.variables == {"A": a, "FROM_S": default, "FROM_T": given_}
    assert result.exported == {"B": b, "E": around + given_ + fallback}


@pytest.mark.slow
@every_shell(EVERY_SHELL)
@settings(max_examples=30)
@given(fixed=nasty, late=nasty)
def test_quoted_words_survive_eval(project, shell, fixed, late):
    body = f"""
targets: {{env: {{pack: P, quote: shell}}}}
env: {{A: {yaml_text(fixed)}, B: {{$expand: "<${{X}}"}}}}
serve: {{chat-template: {{$expand: "${{X}}"}}}}
"""
    variables = start(project, body, ["P", "SERVE_ARGS"], shell, {"X": late}).variables
    assert split_by_eval(variables["P"]) == [f"A={fixed}", f"B=<{late}"]
    assert split_by_eval(variables["SERVE_ARGS"]) == ["--chat-template", late]


@pytest.mark.services
@settings(max_examples=60)
@given(text=nasty)
def test_a_packed_value_is_whole_or_refused(project, text):
    body = f"targets: {{env: {{pack: P}}}}\nenv: {{A: {yaml_text(text)}, B: 1}}"
    if set(text) & set(" \t\n\r\f\v"):
        assert "A holds whitespace" in project.refuse(f"kind: launch\nname: a\n{body}")
    else:
        assert start(project, body, ["P"], "dash")[:3] == (0, {"P": f"A={text} B=1"}, {})


@pytest.mark.parametrize("line_end", ["\\n", "\\r", "\\r\\n", "\\u2028", "\\x85", "\\\\\\n", "\\0"])
def test_a_doc_cannot_leave_its_comment(project, line_end):
    text = f'"one{line_end}ESCAPED=1"'
    result = start(project, f"doc: {text}\nswitches: {{S: {{doc: {text}}}}}", ["ESCAPED"])
    assert result == (0, {}, {}, "")
    assert all(
        line.startswith("#")
        for line in project.read("generated/launch/a.env").splitlines()
        if "ESCAPED" in line
    )


def test_only_switches_can_be_overridden(project):
    assert start(project, "env: {HF_HOME: /a}", ["HF_HOME"], env={"HF_HOME": "/b"}).variables == {
        "HF_HOME": "/a"
    }


@pytest.mark.parametrize(("env", "value"), [({}, "3"), ({"S": "1"}, "1"), ({"S": ""}, None)])
def test_unset_given_and_empty(project, env, value):
    body = "switches: {S: {default: 3, sets: [env.E, vars.V, serve.seed]}}\nserve: {model: m}"
    variables = start(project, body, ["E", "V", "SERVE_ARGS"], env=env | {"E": "stale"}).variables
    on = {"E": value, "V": value, "SERVE_ARGS": f"m --seed {value}"}
    assert variables == (on if value else {"V": "", "SERVE_ARGS": "m"})


TANGLE = """
vars: {WORDS: [a, b], KEPT: k}
env: {FIRST: 1, GONE: 1}
serve:
  model: m
  speculative-config: {method: mtp, num_speculative_tokens: 1}
switches:
  A:
    type: flag
    also: {vars: {WORDS+: [x]}, env: {GONE: null}, serve: {speculative-config: {method: eagle}}}
  B: {type: flag, default: 1, also: {vars: {WORDS-: [a], NEW: n}}, sets: serve.enforce-eager}
  N: {type: integer, inherit: true, sets: serve.speculative-config.num_speculative_tokens}
  C: {choices: [true, false], sets: serve.enable-prefix-caching}
  M: {sets: serve.speculative-config.model, also: {env: {TAG: {$expand: "m-${M}"}}}}
"""
STATES = {"A": ["", "1"], "B": ["", "1"], "N": ["", "-7", "0"], "C": ["", "true", "false"], "M": ["", "d/é"]}


@pytest.mark.services
@pytest.mark.parametrize("pack", [False, True])
@settings(max_examples=40)
@given(
    chosen=st.fixed_dictionaries(
        {}, optional={name: st.sampled_from(values) for name, values in STATES.items()}
    )
)
def test_the_shell_agrees_with_the_evaluator(project, pack, chosen):
    body = TANGLE + ("targets: {env: {pack: P}}" if pack else "")
    result = start(project, body, ["WORDS", "KEPT", "NEW", "SERVE_ARGS", "P"], "dash -eu", chosen)
    values = evaluate(resolve_project(Folder(project.root / "specs")).launches["a"], chosen)
    env = {key: value.text for key, value in values.env.items()}
    assert result.variables.pop("SERVE_ARGS").split() == [word for (word,) in values.arguments]
    assert result.variables.pop("P", "").split() == ([f"{k}={v}" for k, v in env.items()] if pack else [])
    assert result.exported == ({} if pack else env)
    assert result.variables == {key: value.text for key, value in values.vars.items()}


def test_switches_merge_into_one_json_flag(project):
    result = start(project, TANGLE, ["WORDS", "SERVE_ARGS"], env={"A": "1", "N": "4", "C": "false", "M": "d"})
    assert result.variables == {
        "WORDS": "b x",
        "SERVE_ARGS": 'm --speculative-config {"method":"eagle","num_speculative_tokens":4,"model":"d"} '
        "--enforce-eager --no-enable-prefix-caching",
    }


@every_shell(["bash", "dash", "busybox"])
@pytest.mark.parametrize(
    ("body", "env", "reason"),
    [
        ('env: {A: {$expand: "${TOKEN}"}}', {}, "needs TOKEN to be set"),
        ('env: {A: {$expand: "${TOKEN:?}"}}', {"TOKEN": ""}, "set and not empty"),
        ('serve: {model: {$expand: "${M-m}"}}', {"M": "a b"}, "cannot hold whitespace"),
        ('serve: {chat-template: {$expand: "${M-m}"}}', {"M": ""}, "cannot be empty"),
        ('vars: {J: {k: {$expand: "${M}"}}}', {"M": 'a"b'}, "goes into JSON"),
        ('vars: {J: {k: {$expand: "${M}"}}}', {"M": "a\\b"}, "goes into JSON"),
        ('switches: {S: {default: 1, also: {env: {A: {$expand: "${TOKEN}"}}}}}', {}, "needs TOKEN"),
    ],
)
def test_refusals_at_start(project, shell, body, env, reason):
    result = start(project, body, shell=shell, env=env)
    assert result.status == 1
    assert reason in result.err


def test_a_variable_is_needed_only_while_its_switch_is_on(project):
    assert start(project, 'switches: {S: {also: {env: {A: {$expand: "${TOKEN}"}}}}}') == (0, {}, {}, "")


@pytest.mark.parametrize(
    ("own", "read", "agree"),
    [
        ("${X}", "${X-d}", True),
        ("${X:-8}", "${X:-8}", True),
        ("${X:-}", "${X:-d}", True),
        ("${X-}", "${X-d}", False),
        ("${X:-8}", "${X}", False),
    ],
)
def test_a_key_may_be_read_where_setting_it_changes_nothing(project, own, read, agree):
    project.write(
        "specs/a.yaml", f"kind: launch\nname: a\nenv: {{X: {{$expand: '{own}'}}, Y: {{$expand: '{read}'}}}}"
    )
    assert ("sets X itself" not in project.run("generate").err) == agree


def test_expand_extends_the_callers_value(project):
    body = 'env: {LIBS: {$expand: "/opt:${LIBS}"}, A: {$expand: "${E-d}|${E:-d}|$$E"}}'
    assert start(project, body, env={"LIBS": "/lib", "E": ""}).exported == {"LIBS": "/opt:/lib", "A": "|d|$E"}


@pytest.mark.slow
@every_shell(["bash", "dash", "busybox"])
@pytest.mark.parametrize("guard", ["type: integer", "pattern: '[a-c0-9]+(-.)?'", "choices: [esac, '*', 1]"])
@settings(max_examples=25)
@given(
    value=st.sampled_from(["esac", "*", "-0", "-1", "00", "10", "a-é", "B", "1\n"])
    | st.text("01-aé\n", max_size=3)
)
def test_a_guard_says_the_same_at_compile_time_and_at_start(project, shell, guard, value):
    at_start = start(project, f"switches: {{S: {{{guard}}}}}", shell=shell, env={"S": value}).status
    assert (project.run("show", "a", "--set", f"S={value}").code, at_start) in [(0, 0), (2, 1)]


def test_map_writes_an_argument_as_its_own_variable(project):
    body = """
serve: {model: m, max-model-len: 8192, port: 1}
switches: {SEQS: {sets: serve.max-num-seqs}}
targets:
  env:
    args: REST
    map: {MODEL: serve.model, LEN: serve.max_model_len, N: serve.max-num-seqs, NONE: serve.seed}
"""
    variables = start(
        project, body, ["MODEL", "LEN", "N", "NONE", "REST", "SERVE_ARGS"], "bash -eu"
    ).variables
    assert variables == {"MODEL": "m", "LEN": "8192", "N": "", "REST": "--port 1"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("vars: {UID: 5}", "the shell keeps the name UID"),
        ("switches: {IFS: {}}", "the shell keeps the name IFS"),
        ("vars: {A: 1}\nenv: {A: 2}", "vars and env give A different values"),
        ("vars: {SERVE_ARGS: x}\nserve: {model: m}", "writes SERVE_ARGS itself"),
        ("vars: {P: x}\ntargets: {env: {pack: P}}", "writes P itself"),
        ("serve: {chat-template: ''}", "chat-template is empty"),
        ('vars: {A: "a\\0b"}', "NUL character"),
        ("switches: {S: {default: a b, sets: serve.model}}", "cannot hold whitespace"),
        ("container: {image: x}", "the env target cannot hold container"),
        ("targets: [evn]", 'did you mean "env"?'),
    ],
)
def test_what_a_shell_file_cannot_hold(project, body, message):
    assert message in project.refuse(f"kind: launch\nname: a\n{body}")


def test_omit_leaves_a_section_out(project):
    body = (
        'container: {image: x}\nserve: {model: {$expand: "${M}"}}\ntargets: {env: {omit: [container, serve]}}'
    )
    assert start(project, body, ["SERVE_ARGS"]) == (0, {}, {}, "")


def test_every_construct_passes_shellcheck(project):
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not installed")
    extra = "doc: shellcheck this\nprefix: X_\ntargets: {env: {quote: shell, pack: P}}"
    project.generate(f"kind: launch\nname: a{TANGLE}---\nkind: launch\nname: b{TANGLE}{extra}")
    done = subprocess.run(
        ["shellcheck", *(project.root / "generated/launch").iterdir()], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("folder", ["templates", "specs/templates"])
def test_a_users_template_overrides_the_built_in_one(project, folder):
    project.write(f"{folder}/env.j2", "{{ header }}\n# {{ name }}\n{{ statements.vars }}\n")
    project.generate("kind: launch\nname: a\nvars: {A: 1}")
    assert project.read("generated/launch/a.env").endswith("\n# a\nA=1\n")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ header }}\n{{ nothing }}", "templates/env.j2:2:1"),
        ("\n\n{% if %}", "templates/env.j2:3:1"),
        ("x", "header"),
    ],
)
def test_a_faulty_template(project, template, message):
    project.write("templates/env.j2", template.encode())
    assert message in project.refuse("kind: launch\nname: a")


@pytest.mark.parametrize(
    ("flag", "warns"), [("max-modle-len", True), ("max-num-seqs", False), ("of-a-fork", False)]
)
def test_a_misspelt_flag_in_map_gets_a_warning(project, flag, warns):
    spec = (
        f"kind: launch\nname: a\nserve: {{max-model-len: 1}}\ntargets: {{env: {{map: {{N: serve.{flag}}}}}}}"
    )
    assert ('did you mean "max-model-len"?' in project.generate(spec).err) == warns
