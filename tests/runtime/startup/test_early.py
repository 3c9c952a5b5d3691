"""What happens in the server's process before vLLM is imported, with real processes around a stand-in."""

import json
import os
import py_compile
import subprocess
import sys
import time
from pathlib import Path

import pytest

import launchspec_runtime
import stand_in_vllm
from launchspec_runtime.startup.early import is_server

pytestmark = pytest.mark.torch

RUNTIME = Path(launchspec_runtime.__file__).parent
SERVER = """
    import gc, json, multiprocessing, os, resource, sys

    def worker(found):
        found.put({"slow": "vllm.v1.worker.slow" in sys.modules, "parent": os.getppid()})

    def start_worker(rank):
        os.environ.update(json.loads(os.environ["ENGINE_SETS"]))
        context = multiprocessing.get_context("spawn")
        found = context.Queue()
        process = context.Process(target=worker, args=(found,), name=f"VllmWorker-{rank}", daemon=True)
        process.start()
        process.join()
        return found.get()

    def engine(pipe, queue):
        from vllm.v1.engine import core
        workers = list(map(start_worker, range(2))) if "ENGINE_SETS" in os.environ else []
        queue.put("a queue works")
        pipe.send({
            "workers": workers, "engine": os.getpid(),
            "early": core.EARLY, "mode": core.MODE, "later": os.environ.get("LATER"),
            "gone": os.environ.get("GONE"), "parent": os.getppid(), "argv": sys.argv[1:],
            "files": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
            "slow": "vllm.v1.worker.slow" in sys.modules, "frozen": gc.get_freeze_count(),
        })
        sys.exit(7)

    if __name__ == "__main__":
        os.environ.update(json.loads(os.environ.get("SETS", "{}")), LATER="set")
        os.environ.pop("GONE")
        resource.setrlimit(resource.RLIMIT_NOFILE, (555, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        children = lambda: open(f"/proc/self/task/{os.getpid()}/children").read().split()
        if "STOPS" in os.environ:
            print(*children(), flush=True)
            os.kill(os.getpid(), 9)
        for child in children() if "KILLS" in os.environ else ():
            os.kill(int(child), 9)
            os.waitpid(int(child), 0)
        context = multiprocessing.get_context("spawn")
        (ours, theirs), queue = context.Pipe(), context.Queue()
        process = context.Process(target=engine, args=(theirs, queue), name="EngineCore")
        process.start()
        found = ours.recv() | {"queue": queue.get(), "server": os.getpid(), "bytecode": sys.pycache_prefix}
        found["threshold"] = gc.get_threshold()[0]
        process.join()
        print(json.dumps(found | {"status": process.exitcode, "triton": os.environ.get("TRITON_CACHE_DIR")}))
"""


@pytest.fixture
def start(project):
    variables, command = stand_in_vllm.install(project)
    project.write("site/vllm/entrypoints/cli/main.py", SERVER)
    project.generate(
        "{kind: warmup, name: t, groups: {g: {kernel: 'm:k'}}, recorded: "
        "{vllm: 0.25.0, engine-env: {VLLM_MODE: '1'}, engine-imports: [vllm.v1.worker.slow, vllm.gone]}}"
    )
    path = os.pathsep.join([str(RUNTIME.parent), str(RUNTIME / "_site"), variables["PYTHONPATH"]])
    env = {"PYTHONPATH": path, "GONE": "1", "LAUNCHSPEC_WARMUP": "generated/warmup/t.json"}
    env["LAUNCHSPEC_READ_AHEAD"] = "0"  # so that the engine is the server's only child

    def run(sets=None, words=(), **more):
        given = env | {"SETS": json.dumps({"VLLM_MODE": "1"} if sets is None else sets)} | more
        done = subprocess.run(
            [*command, "m", *words], cwd=project.root, env=given, capture_output=True, text=True
        )
        return json.loads(done.stdout or "null"), done.stderr

    return run


def is_as_if_spawned(found):
    expected = {"later": "set", "gone": None, "argv": ["serve", "m"], "files": 555, "queue": "a queue works"}
    return found.items() >= (expected | {"parent": found["server"], "status": 7}).items()


def test_the_engine_has_done_its_imports_and_is_otherwise_as_if_spawned(start):
    found, err = start()
    assert (found["early"], found["slow"], found["mode"], err) == (True, True, "1", "")
    assert is_as_if_spawned(found)


@pytest.mark.parametrize(
    ("sets", "named"),
    [
        ({"VLLM_MODE": "2"}, "VLLM_MODE"),
        ({}, "VLLM_MODE"),
        ({"VLLM_MODE": "1", "CUDA_VISIBLE_DEVICES": "3"}, "CUDA_VIS"),
    ],
)
def test_imports_that_saw_other_variables_are_done_again(start, sets, named):
    found, err = start(sets)
    assert (found["early"], found["mode"]) == (False, sets.get("VLLM_MODE"))
    assert is_as_if_spawned(found)
    assert err.startswith(f"launchspec: the engine repeats its imports, since the server has changed {named}")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("words", "sets", "early"),
    [
        (["-tp", "2"], {}, [True, True]),
        (["-tp", "4"], {}, [True, True]),
        (["--distributed-executor-backend", "mp"], {}, [True, False]),
        (["-tp", "2"], {"VLLM_MODE": "2"}, [False, False]),
    ],
)
def test_workers_import_early_as_children_of_the_engine(start, words, sets, early):
    found, err = start(words=words, ENGINE_SETS=json.dumps(sets))
    assert found["workers"] == [{"slow": is_early, "parent": found["engine"]} for is_early in early]
    assert not found["slow"]  # the recorded imports are those of the process that holds the model
    assert err.count("the worker repeats its imports") == err.count("\n") == 2 * len(sets)


def test_an_import_that_fails_early_falls_back(start, project):
    project.write("site/vllm/v1/worker/slow.py", "raise RuntimeError('needs a device')")
    found, err = start()
    assert (found["early"], is_as_if_spawned(found)) == (False, True)
    assert "RuntimeError: needs a device" in err


def test_an_early_engine_that_has_died_falls_back(start):
    found, err = start(KILLS="1")
    assert (found["early"], is_as_if_spawned(found)) == (False, True)
    assert "starts as usual" in err


def test_the_early_engine_ends_with_a_server_that_is_killed(start):
    pid, _ = start(STOPS="1")  # returns only once the early engine has closed its output too
    for _ in range(500):
        if not os.path.exists(f"/proc/{pid}/cwd"):
            break
        time.sleep(0.01)
    assert isinstance(pid, int)
    assert not os.path.exists(f"/proc/{pid}/cwd")


@pytest.mark.parametrize("variables", [{"LAUNCHSPEC_EARLY_IMPORTS": "0"}, {"LAUNCHSPEC_WARMUP": ""}])
def test_it_is_off_with_one_variable_and_for_a_launch_without_the_runtime(start, variables):
    found, err = start(**variables)
    assert (found["early"], is_as_if_spawned(found), err) == (False, True, "")


def test_collections_pause_in_the_server_and_the_early_engine_unless_that_is_off(start):
    (on, _), (off, _) = start(), start(LAUNCHSPEC_FEWER_COLLECTIONS="0")
    assert on["threshold"] > 10**6 > off["threshold"]
    # Some Python releases start with a few hundred frozen objects.
    assert on["frozen"] > 1000 > off["frozen"]
    assert off["early"]


def test_what_was_recorded_with_another_release_is_not_used(start, project):
    project.write("site/vllm-0.25.0.dist-info/METADATA", "Name: vllm\nVersion: 0.26.0\n")
    found, err = start({})
    assert (found["early"], found["slow"], found["mode"], err) == (True, False, None, "")


def test_bytecode_is_kept_only_where_the_image_has_none(start, project):
    cache = project.root / "kept"
    given = {"LAUNCHSPEC_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    assert start(**given, LAUNCHSPEC_CACHE_BYTECODE="0")[0]["bytecode"] is None
    assert start(**given)[0]["bytecode"] == f"{cache}/bytecode"
    assert list(cache.glob("bytecode/**/vllm/v1/engine/core.*.pyc"))
    worker = project.write("site/vllm/v1/worker/gpu_worker.py", "")
    py_compile.compile(worker, worker.parent / f"__pycache__/gpu_worker.{sys.implementation.cache_tag}.pyc")
    assert start(**given)[0]["bytecode"] is None


def test_a_cache_folder_that_cannot_be_written_is_replaced_for_this_start(start, project):
    folder = project.write("a-file", "") / "cache"
    found, err = start(LAUNCHSPEC_CACHE=str(folder), TRITON_CACHE_DIR=f"{folder}/triton")
    other = Path(found["triton"]).parent
    assert (
        err
        == f"launchspec: cannot write to the cache {folder} (Not a directory), so this start uses {other}\n"
    )
    assert is_as_if_spawned(found)
    assert not other.exists()


@pytest.mark.parametrize("ours_first", [True, False])
def test_other_sitecustomize_modules_and_observers_still_run_once(project, ours_first):
    from launchspec_runtime.observation import observe

    project.write("theirs/sitecustomize.py", "open('ran', 'a').write('theirs ')")
    project.write("theirs/watcher.py", "def install(emit): emit({})")
    order = f"{RUNTIME}/_site:$PYTHONPATH" if ours_first else f"$PYTHONPATH:{RUNTIME}/_site"
    script = f'cd "$1"; PYTHONPATH={order}:"$1/theirs" "$0" -c pass'
    seen = observe(
        ["sh", "-c", script, sys.executable, str(project.root)], ["watcher"], env={"PATH": os.defpath}
    )
    assert (len(seen.events["watcher"]), project.read("ran")) == (1, "theirs ")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python /usr/local/bin/vllm serve m", True),
        ("python3 -u -m vllm.entrypoints.openai.api_server --model m", True),
        ("python -m vllm.entrypoints.cli.main serve", True),
        ("python /usr/local/bin/vllm bench serve", False),
        ("python wrapper.py vllm serve", False),
        ("python -c pass vllm serve", False),
        ("python", False),
    ],
)
def test_only_the_server_is_acted_on(command, expected):
    assert is_server(command.split()) is expected
