import textwrap

import pytest

from launchspec.edit.renames import rename, set_release
from launchspec.edit.splice import NotEditable


def moved(text):
    return rename(textwrap.dedent(text), "VLLM_OLD", "new")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("serve: {old-name: 1}  # é\n", "serve: {new: 1}  # é\n"),
        ("serve:\r\n  '--old_name':   1\n", "serve:\r\n  '--new':   1\n"),
        ("doc: 😀\nserve: {é: 😀, no-old-name: true}", "doc: 😀\nserve: {é: 😀, no-new: true}"),
        ("serve: {old-name: null}", "serve: {new: null}"),
        ("matrix: {x: {a: {serve: {old-name: 1}}}}", "matrix: {x: {a: {serve: {new: 1}}}}"),
        ("nodes: {a: {serve: {old-name: 1}}}", "nodes: {a: {serve: {new: 1}}}"),
        ("switches: {S: {also: {serve: {old-name: 1}}}}", "switches: {S: {also: {serve: {new: 1}}}}"),
        ("switches: {S: {sets: [env.A, serve.old_name]}}", "switches: {S: {sets: [env.A, serve.new]}}"),
        ("serve: {old-name: 1}\n---\nserve: {old-name: 2}", "serve: {new: 1}\n---\nserve: {new: 2}"),
        ("# old-name\nvars: {old-name: 1}\nserve: {a: old-name, b: {old-name: 1}}",) * 2,
    ],
)
def test_a_flag(before, after):
    assert rename(before, "old-name", "new") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("serve: {cc: {level: 3}}", "serve: {cc: {mode: 3}}"),
        ("serve: {cc.level: 3}", "serve: {compilation-config.mode: 3}"),
    ],
)
def test_a_json_key(before, after):
    assert rename(before, "compilation-config.level", "compilation-config.mode") == after


def test_the_opposite_sense():
    assert rename("serve: {disable-x: true}", "disable-x", "enable-x", True) == "serve: {enable-x: false}"


def test_a_variable_moves_with_its_comments():
    before = """
        env:
          A: 1
          # Why.
          VLLM_OLD: 'x'  # really
        serve:
            port: 1  # ours
            doc: |
              text

        # Next.
        targets: [env]
    """
    after = """
        env:
          A: 1
        serve:
            port: 1  # ours
            doc: |
              text

            # Why.
            new: 'x'  # really
        # Next.
        targets: [env]
    """
    assert moved(before) == textwrap.dedent(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("env: {VLLM_OLD: x}", "serve: {new: x}"),
        ("env: {VLLM_OLD: x, A: 1}\nserve: {}", "env: {A: 1}\nserve: {new: x}"),
        ("env: {A: 1, VLLM_OLD: x}\nserve: {b: 2}", "env: {A: 1}\nserve: {b: 2, new: x}"),
        ("{env: {A: 1, VLLM_OLD: x}}", "{env: {A: 1}, serve: {new: x}}"),
        ("env: {A: 1, VLLM_OLD: x}", "env: {A: 1}\nserve:\n  new: x"),
        ("env:\n  A: 1\n  VLLM_OLD: x\nname: a\n", "env:\n  A: 1\nserve:\n  new: x\nname: a\n"),
        ("env:\n  A: 1\n  VLLM_OLD: x", "env:\n  A: 1\nserve:\n  new: x"),
        ("env:\r\n  VLLM_OLD: x\r\nserve:\r\n  b: 2\r\n", "env: {}\r\nserve:\r\n  b: 2\r\n  new: x\r\n"),
        ("env:\n  A: 1\n  VLLM_OLD: x # why\nserve: {b: 2}", "env:\n  A: 1\n  # why\nserve: {b: 2, new: x}"),
    ],
)
def test_a_variable_moves_in_any_style(before, after):
    assert moved(before) == after


def test_a_value_over_several_lines_is_not_moved():
    with pytest.raises(NotEditable):
        moved("env:\n  VLLM_OLD: >\n    x\nserve: {}")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("vllm: 0.25  # ours", "vllm: 0.30.0  # ours"),
        ("vllm: &pin '0.25.0'\nnodes: {a: {vllm: *pin}}", "vllm: &pin '0.30.0'\nnodes: {a: {vllm: *pin}}"),
        ("vllm: {release: 0.25.0, extra-env: [A]}", "vllm: {release: 0.30.0, extra-env: [A]}"),
        ("vllm: {release: 0.25.0, catalog: fork.json}",) * 2,
        ("vllm: null\nvars: {vllm: 0.25.0}",) * 2,
    ],
)
def test_the_release(before, after):
    assert set_release(before, "0.30.0") == after
