"""A pytest plugin: where `CI` is set, a skip fails, since a skipped test looks as green as one that ran.

A test may still skip if it is marked `gpu`, or if it reads the public files and their folder is absent.
"""

import os

import pytest

import public_files

IN_CI = bool(os.environ.get("CI"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    report = yield
    if IN_CI and report.skipped:
        _fail(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    # pytest reports an expected failure as a skip too.
    if IN_CI and report.skipped and not hasattr(report, "wasxfail") and not _may_skip(item):
        _fail(report)
    return report


def _may_skip(item):
    lacks_files = "shared_data" in item.fixturenames and public_files.folder() is None
    lacks_files |= "shared_starts" in item.fixturenames and not public_files.STARTS.is_dir()
    return lacks_files or item.get_closest_marker("gpu") is not None


def _fail(report):
    path, line, reason = report.longrepr
    report.outcome = "failed"
    report.longrepr = (
        f"{reason} ({path}:{line})\n"
        "In CI a skip fails. Mark the test `torch`, `services` or `gpu` for what it needs, "
        "and add a new program to .ci/install-programs."
    )
