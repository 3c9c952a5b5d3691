import pytest

from warmup_rig import Rig

pytestmark = pytest.mark.torch


def test_every_task_runs_once_and_a_crash_or_a_hang_costs_only_its_own(project):
    results, runs, children = Rig(project).python("""
        import json, multiprocessing, os, signal, threading, time
        from launchspec_runtime.warmup import pool

        def task(index):
            with open("runs", "a") as file:
                file.write(f"{index}\\n")
            if index == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            if index == 4:
                raise ValueError("two\\nlines")
            if index == 5:
                signal.alarm(1)
                time.sleep(600)

        def worker():
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            results = dict(pool.ForkPool(task, 300, 6, lambda: None).results())
            for thread in threading.enumerate()[1:]:
                thread.join()
            try:
                children = os.wait()
            except ChildProcessError:
                children = None
            print(json.dumps([results, sorted(map(int, open("runs"))), children]), flush=True)

        # vLLM's workers are daemons.
        process = multiprocessing.get_context("fork").Process(target=worker, daemon=True)
        process.start()
        process.join()
    """)
    assert (runs, len(results), children) == (list(range(300)), 300, None)
    lost = "its process crashed, or took more than 600 s"
    assert {key: error for key, error in results.items() if error} == {
        "3": lost,
        "4": "ValueError: two lines",
        "5": lost,
    }


def test_the_forks_end_when_their_caller_does(project):
    # The rig returns once every fork has closed its output.
    Rig(project).python("""
        import os, time
        from launchspec_runtime.warmup import pool

        def task(index):
            open(f"task-{index}", "w")
            time.sleep(0.05)

        results = pool.ForkPool(task, 1000, 2, lambda: None).results()
        print(next(results)[0], flush=True)
        os._exit(0)
    """)
    assert 0 < len(list(project.root.glob("task-*"))) < 1000
