"""The lines that the manual gives for starting a sourced file, in the real shells."""

import re

import launch_consumers as start
from envfile_readers import tool
from launch_samples import expand, generate
from shells import every_shell

SERVE = {
    "model": "m",
    "ignore-patterns": ["*.pt", "?.pt", "[ab].pt"],
    "hf-overrides": {"a": [1, 2], "b": "~"},
}
WORDS = ["m", "--ignore-patterns", "*.pt", "?.pt", "[ab].pt", "--hf-overrides", '{"a":[1,2],"b":"~"}']


def started(project, shell, line, given=None):
    """The start, in a folder with a file that the patterns match."""
    project.write("a.pt", "")
    return start.execute([tool(shell), "-c", line], given, cwd=project.root)


@every_shell(["bash", "dash", "zsh"])
def test_the_manuals_line_gives_every_word_as_it_is(project, repo, shell):
    (line,) = re.findall(
        r"^\. generated/launch/qwen\.env.*", (repo / "docs/reference/targets.md").read_text(), re.M
    )
    switches = {"SEED": {"type": "integer", "sets": "serve.seed"}}
    generate(project, "env", "env", name="qwen", serve=SERVE, env={"A": "b c"}, switches=switches)
    result = started(project, shell, line, {"SEED": "7"})
    assert (result.argv[2:], result.env["A"]) == ([*WORDS, "--seed", "7"], "b c")


@every_shell(["bash", "dash", "zsh"])
def test_a_file_with_a_pattern_has_the_line_in_a_comment(project, shell):
    file = generate(project, "env", "env", {"args": "MINE"}, serve=SERVE)
    (line,) = re.findall(r"^#   (sh .*)", file.read_text(), re.M)
    assert started(project, shell, f". {file} && {line}").argv[2:] == WORDS


@every_shell(["bash", "dash", "zsh"])
def test_quoted_words_go_through_eval(project, shell):
    serve = SERVE | {"chat-template": expand("${T}")}
    file = generate(project, "env", "env", {"quote": "shell"}, serve=serve)
    result = started(project, shell, f'. {file} && eval "vllm serve $SERVE_ARGS"', {"T": "=a 'b' *"})
    assert result.argv[2:] == [*WORDS, "--chat-template", "=a 'b' *"]


@every_shell(["bash", "dash"])
def test_the_plain_line_still_splits_the_words(project, shell):
    file = generate(project, "env", "env", serve={"model": "m", "seed": 1})
    assert started(project, shell, f". {file} && vllm serve $SERVE_ARGS").argv[2:] == ["m", "--seed", "1"]
