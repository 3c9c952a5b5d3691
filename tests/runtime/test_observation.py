import os
import sys

import pytest

from launchspec_runtime.observation import ObservationError, observe

pytestmark = pytest.mark.torch

OBSERVER = """
    import os
    from launchspec_runtime.import_hooks import when_imported

    def install(emit):
        when_imported("colorsys", lambda module: setattr(module, __name__, lambda text: emit({"text": text})))
    """


@pytest.fixture
def run(project):
    project.write("first.py", OBSERVER)
    project.write("second.py", OBSERVER)

    def run(program, observers=("first",)):
        command = [sys.executable, str(project.write("program.py", program))]
        return observe(command, observers, env={**os.environ, "PYTHONPATH": str(project.root)})

    return run


def texts(result, observer="first"):
    return [event["text"] for event in result.events[observer]]


def test_forked_spawned_and_killed_workers_are_all_seen(run):
    result = run("""
        import multiprocessing, os, sys
        assert __name__ != "__main__" or "colorsys" not in sys.modules
        import colorsys

        def work(method):
            colorsys.first(method)
            os.kill(os.getpid(), 9)

        if __name__ == "__main__":
            for method in "fork", "spawn":
                worker = multiprocessing.get_context(method).Process(target=work, args=[method])
                worker.start()
                worker.join()
            sys.exit(3)
        """)
    assert (result.returncode, result.interrupted, texts(result)) == (3, False, ["fork", "spawn"])
    assert len({event["pid"] for event in result.events["first"]}) == 2


def test_observers_share_a_run_and_the_users_sitecustomize_still_runs(project, run):
    project.write("sitecustomize.py", "import builtins; builtins.greeting = 'hello'")
    result = run("import colorsys; colorsys.first(greeting); colorsys.second('b')", ["first", "second"])
    assert (texts(result), texts(result, "second")) == (["hello"], ["b"])


def test_runs_nest(run):
    result = run("""
        import sys
        from launchspec_runtime.observation import observe

        program = "import colorsys; colorsys.first('outer'); colorsys.second('inner')"
        [event] = observe([sys.executable, "-c", program], ["second"]).events["second"]
        assert event["text"] == "inner"
        """)
    assert (result.returncode, texts(result)) == (0, ["outer"])


def test_a_server_that_is_told_to_stop_keeps_its_events(run):
    result = run("""
        import colorsys, os, signal, time
        colorsys.first("served")
        time.sleep(0.2)
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(60)
        """)
    assert (result.returncode, result.interrupted, texts(result)) == (-15, True, ["served"])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "cannot run no-such-program"),
        ([sys.executable, "-Ic", ""], "must keep PYTHONPATH"),
    ],
)
def test_a_command_that_cannot_be_observed_is_an_error(command, message):
    with pytest.raises(ObservationError, match=message):
        observe(command, ["first"])
