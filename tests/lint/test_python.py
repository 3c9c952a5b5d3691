"""Python programs: the engine classes, and commands for `subprocess`."""

import dataclasses
import inspect
import json

import pytest

from launchspec.catalog.classes import keywords_of
from launchspec.catalog.store import built_in, load_catalog
from lint_runs import lint, problems

HEAD = "import os, shlex, subprocess, sys\nimport vllm\nfrom vllm import LLM, AsyncEngineArgs as Args\n"
PINNED = "--vllm", "0.25.0"


def found(project, code, *options):
    return lint(project, {"a.py": HEAD + code}, *options)


@pytest.mark.parametrize(
    "code",
    [
        "LLM('m', max_modle_len=1)",
        "é = 'ü'; vllm.EngineArgs(model='ü', max_modle_len=1)",
        "Args(**{'max_modle_len': 1})",
        "K = dict(max_modle_len=1)\ndef f(**more):\n    return LLM('m', **K, **more)",
        "k = {}\nif os.name:\n    k['max_modle_len'] = 1\nLLM('m', **k)",
        "k = load()\nk.update(max_modle_len=1)\nLLM(**{a: b for a, b in k.items() if b})",
        "def k():\n    return {'max_modle_len': 1}\nLLM(**k())",
        "class A:\n    def __init__(self):\n        self.k = {'max_modle_len': 1}\n"
        "    def f(self):\n        LLM(**self.k)",
        "import functools\nfunctools.partial(LLM, max_modle_len=1)",
        "LLMConfig(engine_kwargs=dict(max_modle_len=1, enable_force_include_usage=True))",
        "subprocess.Popen(['vllm', 'serve', M, '--max-modle-len', str(N)])",
        "c = ['vllm', 'serve', 'm']\nc += ['--max-modle-len', '1'] if F else []\n"
        "subprocess.Popen(' '.join(c), shell=True)",
        "c = [sys.executable, '-m', 'vllm.entrypoints.openai.api_server']\nif F:\n"
        "    c.extend(['--max-modle-len=1'])\nstart(c)",
        "if U:\n    c = ['uv', 'run', 'vllm', 'serve']\nelse:\n    c = ['vllm', 'serve']\n"
        "if F:\n    c.append('--max-modle-len=1')\nsubprocess.run(c)",
        "os.system(f'vllm serve {M} '\n          f'--max-modle-len {N}')",
        "subprocess.run(shlex.split('vllm serve {} --max-modle-len 1'.format(M)))",
    ],
)
def test_a_misspelt_name_is_found_at_its_place(project, code):
    (problem,) = found(project, code, "--allow", "deprecated-entry-point")["problems"]
    at = problem["positions"][0]
    there = (HEAD + code).split("\n")[at["line"] - 1][at["column"] - 1 :]
    assert (problem["severity"], there.lstrip("-").replace("-", "_")[:13]) == ("error", "max_modle_len")


@pytest.mark.parametrize(
    "code",
    [
        "LLM('m', max_model_len=8e3, dtype=torch.half, quantization=None, enforce_eager=False, seed=-1)",
        "LLM('m', compilation_config=3, chat_template='x', limit_mm_per_prompt={'image': 1})",
        "k = {'port': 1}\nk.pop('port')\nLLM('m', **k)",
        "U = 95\ndef f(U):\n    LLM('m', gpu_memory_utilization=U)",
        "U = 95\nif U > 1:\n    U = 0.95\nLLM('m', gpu_memory_utilization=U)",
        "LLM('m')\nprint('vllm serve m --max-modle-len 1')\n'''vllm serve m --max-modle-len 1'''",
    ],
)
def test_a_sound_program_has_no_finding(project, code):
    report = found(project, code, *PINNED)
    assert (report["problems"], len(report["found"])) == ([], 1)


def test_values_are_checked_and_a_flag_of_the_server_is_no_keyword(project):
    report = found(project, "U = 95\nLLM('m', gpu_memory_utilization=U)\nLLM('m', port=1)\n")
    assert problems(report) == [("out-of-range", 4), ("unknown-flag", 6)]


def test_a_removed_keyword_is_an_error_only_for_a_known_release_and_an_unguarded_call(project):
    call = "Args(disable_log_requests=True)\n"
    assert problems(found(project, call)) == []
    assert problems(found(project, f"image.pip_install('vllm==0.25.0')\n{call}")) == [("unknown-flag", 5)]
    assert problems(found(project, f"try:\n    {call}except TypeError:\n    pass", *PINNED)) == []
    assert problems(found(project, call, "--extra", "disable-log-*", *PINNED)) == []


def test_another_projects_class_is_not_vllms(project):
    report = lint(project, {"a.py": "from crew import LLM\nLLM(model='hosted_vllm/m', base_url='x')\n"})
    assert (report["problems"], report["found"]) == ([], [])


def test_unknown_keywords_make_the_start_incomplete(project):
    report = found(project, "LLM('m')\nLLM('m', **load())\nArgs.from_cli_args(a)\n")
    assert [start["complete"] for start in report["found"]] == [True, False, False]


def test_a_program_is_not_run_and_a_broken_one_is_not_passed(project):
    assert problems(found(project, "open('ran', 'w')\nLLM(\n")) == [("not-understood", 5)]
    assert not (project.root / "ran").exists()


def test_a_notebook_has_python_and_shell(project):
    sources = ["from vllm import LLM\n", "LLM('m', max_modle_len=1)"], ["!vllm serve m --enforce-eagre"]
    cells = [{"cell_type": "code", "outputs": [], "source": source} for source in sources]
    report = lint(project, {"a.ipynb": json.dumps({"cells": cells}, indent=1)})
    assert problems(report) == [("unknown-flag", 8), ("unknown-flag", 15)]


def test_every_built_in_release_has_its_classes():
    for release in built_in().releases:
        assert {"model", "max_model_len"} < keywords_of(load_catalog(release), "LLM")


@pytest.mark.slow
def test_the_catalog_has_what_the_installed_classes_take():
    vllm = pytest.importorskip("vllm")
    catalog = load_catalog(vllm.__version__.partition("+")[0])
    fields = {field.name for field in dataclasses.fields(vllm.AsyncEngineArgs)}
    assert keywords_of(catalog, "AsyncEngineArgs") == fields
    assert set(inspect.signature(vllm.LLM).parameters) - {"kwargs"} <= keywords_of(catalog, "LLM")
