"""The rule that a skip fails in CI, in runs of pytest with this suite's own conftest.py."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

TESTS = """
    import pytest

    @pytest.fixture(scope="module")
    def program():
        pytest.skip("no program")

    def test_passes(): pass
    def test_in_a_test(): pytest.skip("no program")
    def test_in_a_fixture(program): pass
    def test_with_files(shared_data): pytest.skip("no program")

    @pytest.mark.skipif(True, reason="no program")
    def test_by_a_mark(): pass

    @pytest.mark.gpu
    def test_on_a_gpu(): pytest.skip("another GPU")

    @pytest.mark.xfail
    def test_known_fault(): assert False
"""
FORBIDDEN = {"test_in_a_test", "test_in_a_fixture", "test_by_a_mark", "tests.test_at_collection"}
ALLOWED = {"test_on_a_gpu", "test_known_fault"}


@pytest.fixture
def run(project, repo):
    """Runs a small suite. Gives the exit status, the tests that failed and those that were skipped."""
    root = project.write("repo/tests/test_some.py", TESTS).parent.parent
    project.write("repo/tests/test_at_collection.py", "import pytest\npytest.importorskip('not_installed')")
    # Hides the real torch, which takes seconds to say that there is no GPU.
    project.write("repo/tests/support/torch.py", "raise ImportError")
    for name in (
        "pyproject.toml",
        "tests/conftest.py",
        "tests/support/public_files.py",
        "tests/support/scratch_project.py",
        "tests/support/skip_rule.py",
    ):
        shutil.copy(repo / name, root / name)

    def run(*options, ci="true"):
        command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", "--junitxml=out.xml"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        env |= {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run([*command, *options], cwd=root, env=env, capture_output=True)
        cases = list(ElementTree.parse(root / "out.xml").iter("testcase"))
        failed, skipped = (
            {case.get("name") for case in cases if any(child.tag in tags for child in case)}
            for tags in (("failure", "error"), ("skipped",))
        )
        return done.returncode, failed, skipped

    return run


@pytest.mark.parametrize("options", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "xdist"])
def test_in_ci_only_tests_without_their_gpu_or_files_may_skip(run, options):
    assert run(*options) == (1, FORBIDDEN, ALLOWED | {"test_with_files"})


@pytest.mark.parametrize("folder", ["shared/data", "repo/build/public-files"])
def test_where_the_files_are_there_their_tests_may_not_skip(project, run, folder):
    (project.root / folder).mkdir(parents=True)
    assert run() == (1, FORBIDDEN | {"test_with_files"}, ALLOWED)


def test_outside_ci_any_test_may_skip(run):
    assert run(ci="") == (0, set(), FORBIDDEN | ALLOWED | {"test_with_files"})
