import pytest

from launchspec.base.source import Folder
from launchspec.pipeline.compile import resolve_project
from launchspec.pipeline.resolve.launch.evaluate import evaluate

GRID = """
kind: launch
name: "m-{{ tp }}-{{ length }}"
vars: {GPUS: {$template: "{{ tp * 2 }}"}}
matrix:
  tp: {1: {}, 2: {}}
  length: {8k: {}, 1.10: {}}
"""


def names(project, spec):
    project.generate(spec)
    return sorted(path.stem for path in (project.root / "generated/launch").iterdir())


@pytest.mark.parametrize(
    ("rules", "made"),
    [
        ("", "m-1-1.10 m-1-8k m-2-1.10 m-2-8k"),
        ("exclude: [{tp: 1}]", "m-2-1.10 m-2-8k"),
        ("exclude: [{length: 1.10, tp: 2}, {tp: 1, length: 8k}]", "m-1-1.10 m-2-8k"),
        ("exclude: [{tp: 1}]\ninclude: [{tp: 1, length: 8k}, {tp: 2, length: 8k}]", "m-1-8k m-2-1.10 m-2-8k"),
        ("exclude: [{tp: 1}]\ninclude: [{tp: {4: {}}, length: 8k}]", "m-2-1.10 m-2-8k m-4-8k"),
    ],
)
def test_combinations(project, rules, made):
    assert names(project, GRID + rules) == made.split()
    assert "\nGPUS=4\n" in project.read("generated/launch/m-2-8k.env")


def test_options_bring_a_base_overlays_and_doc(project):
    project.generate("""
        {kind: base, name: plain, vars: {FROM: plain}}
        ---
        {kind: base, name: other, vars: {FROM: other}}
        ---
        {kind: overlay, name: o1, vars: {W+: one}}
        ---
        {kind: overlay, name: o2, vars: {W+: two}}
        ---
        {kind: overlay, name: o3, vars: {W+: three}}
        ---
        kind: launch
        name: "{{ x }}{{ y }}"
        doc: "This is {{ name }}."
        base: plain
        overlays: [o1]
        matrix:
          x: {a: {base: other, overlays: [o2], doc: "With {{ x }}."}}
          y: {b: {overlays: [o3, o1]}}
    """)
    shown = project.run("show", "ab", "--format", "json").json
    assert (shown["vars"], shown["doc"]) == ({"FROM": "other", "W": "one two three"}, "This is ab.\nWith a.")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (GRID + "exclude: [{lenght: 8k}]", 'did you mean "length"?'),
        (GRID + "exclude: [{length: 8K}]", 'did you mean "8k"?'),
        (GRID + "exclude: [{tp: 1}, {tp: 2}]", "every combination"),
        (GRID + "include: [{tp: 1}]", "no option for length"),
        (GRID + "  env: {a: {}}", 'cannot be named "env"'),
        (GRID + "  more: {a: {}, b: {}}", "put every axis of the matrix in the name"),
        (GRID.replace("{{ tp }}", "{{ tps }}"), 'did you mean "tp"?'),
        (
            GRID + "  x: {a: {env: {A: 1}}}\n  y: {b: {env: {A: 2}}}",
            'options "x: a" and "y: b" disagree on env.A',
        ),
        (GRID + "  x: {a: {env: {A: {k: 1}}}}\n  y: {b: {env: {A: 2}}}", "disagree on env.A"),
        (
            GRID + "  x: {a: {base: p}}\n  y: {b: {base: q}}\n"
            "---\n{kind: base, name: p}\n---\n{kind: base, name: q}",
            "different bases",
        ),
    ],
)
def test_faulty_matrices(project, spec, message):
    assert message in project.refuse(spec)


def test_a_matrix_past_the_limit_is_refused_before_it_is_expanded(project):
    axes = "".join(f"  x{n}: {{a: {{}}, b: {{}}}}\n" for n in range(60))
    assert "the limit is 200,000" in project.refuse(f"kind: launch\nname: a\nmatrix:\n{axes}")


@pytest.mark.parametrize(
    "name", ["../x", "/x", "a/b", "a\\\\b", ".x", "..", "-x", "a b", "a\\n", "", "é", "x" * 200]
)
def test_a_name_cannot_leave_the_output_folder(project, name):
    for spec in f'name: "{name}"', f'name: "{{{{ x }}}}"\nmatrix: {{x: {{"{name}": {{}}}}}}':
        assert "launch name" in project.refuse(f"kind: launch\n{spec}")
    assert [path.name for path in project.root.iterdir()] == ["specs"]


@pytest.mark.parametrize("kind", ["launch", "base"])
def test_names_that_differ_only_in_case(project, kind):
    error = project.refuse(f"kind: {kind}\nname: Big\n---\nkind: {kind}\nname: big")
    assert "differ only in case" in error
    assert "a.yaml:2:7" in error
    assert "a.yaml:5:7" in error


@pytest.mark.parametrize(
    "limit",
    [
        "launchspec.pipeline.resolve.launch.assembly.MAX_KEYS",
        "launchspec.pipeline.resolve.launch.assembly.MAX_TEMPLATE_TEXT",
        "launchspec.pipeline.render.run.MAX_OUTPUT_BYTES",
    ],
)
def test_totals_over_all_launches_are_limited(project, monkeypatch, limit):
    monkeypatch.setattr(limit, 2)
    error = project.refuse(GRID)
    assert (error.count("error:"), "more than" in error) == (1, True)


def test_a_change_to_one_launch_changes_only_its_file(project):
    project.generate(GRID)
    changed = project.generate("# moved down\n{kind: launch, name: new}\n---" + GRID, "--format", "json").json
    assert changed == {"written": ["launch/new.env"], "removed": [], "unchanged": 4}


def test_sharing_never_mixes_launches_up(project):
    """More options than the merger remembers, with every axis changing the same keys' section."""
    first = {
        n: f"{{vars: {{A: {n}, GONE: {n}, W+: a{n}}}, serve: {{enforce-eager: yes}}}}" for n in range(40)
    }
    second = {"x": "{vars: {LATE: {$expand: '${X}'}}}", "y": "{vars: {LATE: 1, L: plain}}"}
    project.write(
        "specs/a.yaml",
        f"""
        kind: launch
        name: "{{{{ a }}}}{{{{ b }}}}"
        vars: {{L: {{$template: "{{{{ name }}}}"}}}}
        nodes: {{n: {{vars: {{GONE: null}}, serve: {{enforce-eager: true}}}}}}
        matrix:
          a: {{{", ".join(f"{name}: {layer}" for name, layer in first.items())}}}
          b: {{{", ".join(f"{name}: {layer}" for name, layer in second.items())}}}
        """,
    )
    launches = resolve_project(Folder(project.root / "specs")).launches
    for n in first:
        for b, label, late in ("x", f"{n}x", "${X}"), ("y", "plain", "1"):
            launch = launches[f"{n}{b}.n"]
            found = [(key, value.text) for key, value in evaluate(launch).vars.items()]
            assert found == [("L", label), ("A", str(n)), ("W", f"a{n}"), ("LATE", late)]
            assert [setting.key for _, setting in launch.late_settings] == (["LATE"] if b == "x" else [])
