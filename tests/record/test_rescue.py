"""A recording outlives whatever keeps it out of its spec. The workload's events are given here."""

import errno
import re
import tempfile
from pathlib import Path

import pytest

from kernel_samples import config
from launchspec.record import kernels
from launchspec.record import warmup as warmup_record
from launchspec_runtime.warmup.learning import Learned

SPEC = """\
kind: kernels
name: set
defaults: {num_warps: 4, num_stages: 3, num_ctas: 1}
devices:
  cuda:sm90:
    models:
      m:
        kernels:
          app.scan:
            - {key: [1], kwargs: &w {BLOCK: 16}}
            - {key: [2], kwargs: *w}
"""


@pytest.fixture
def run(project, monkeypatch):
    project.write("specs/a.yaml", SPEC)
    monkeypatch.setattr(tempfile, "tempdir", str(project.root))

    def run(*keys):
        event = {"match": "timed", "kernel": "app.scan", "config": config(BLOCK=64), "timings": 1}
        events = [event | {"key": [key], "environment": {"device": "cuda:sm90"}} for key in keys]
        monkeypatch.setattr(kernels, "kernel_events", lambda *_: events)
        return project.run("kernels", "record", "--model", "m", "--", "true")

    return run


@pytest.mark.parametrize("keys", [[1], [2], [1, 2]])
def test_an_anchor_in_the_way_gives_a_rescue_file_that_is_a_spec(project, run, keys):
    result = run(*keys)
    assert (result.code, project.read("specs/a.yaml")) == (2, SPEC)
    assert "write out the aliases" in result.err
    project.generate(Path(re.search(r"are kept in (\S+)", result.err)[1]).read_text())
    assert project.read("generated/fla/cuda-sm90/m/app.scan.json").count('"BLOCK": 64') == len(keys) + 1


def fail(error):
    def stop(*_, **__):
        raise error

    return stop


def test_so_does_an_interruption(run, monkeypatch):
    monkeypatch.setattr(kernels, "replace_file", fail(KeyboardInterrupt()))
    result = run(3)
    assert "{BLOCK: 64}" in Path(re.search(r"are kept in (\S+)", result.err)[1]).read_text()


def test_with_no_room_on_the_disk_the_recording_is_printed(run, monkeypatch):
    for module, name in (kernels, "replace_file"), (tempfile, "NamedTemporaryFile"):
        monkeypatch.setattr(module, name, fail(OSError(errno.ENOSPC, "No space left on device")))
    result = run(3)
    assert (result.code, "{key: [3], kwargs: {BLOCK: 64}" in result.err) == (2, True)


def test_a_warmup_recording_outlives_a_spec_that_broke_meanwhile(project, run, monkeypatch):
    def events(*_):
        project.write("specs/a.yaml", "{")
        return []

    monkeypatch.setattr(warmup_record, "warmup_events", events)
    monkeypatch.setattr(warmup_record, "learn", lambda *_, **__: [Learned("app:fill", [{"N": 7}], {})])
    result = project.run("warmup", "record", "--table", "t", "--", "true")
    assert (result.code, "[bad-yaml]" in result.err) == (2, True)
    project.generate(Path(re.search(r"are kept in (\S+)", result.err)[1]).read_text())
    assert '"N": 7' in project.read("generated/warmup/t.json")
