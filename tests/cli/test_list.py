SPEC = """
    kind: launch
    name: zeta
    vllm: 0.25.0
    gpu: {name: h100, count: 2}
    switches:
      MODEL: {default: org/chosen, sets: serve.model}
    targets: [env, script]
    ---
    kind: launch
    name: pair
    serve: {model: {$expand: "${WEIGHTS}/m"}, tensor-parallel-size: 2, master-addr: head}
    nodes: {head: {}, worker: {}}
    ---
    kind: launch
    name: bare
    targets: []
    """


def test_one_aligned_row_for_each_launch_and_node(project):
    project.write("specs/a.yaml", SPEC)
    assert project.run("list").out.splitlines() == [
        "LAUNCH        MODEL          VLLM     GPU        TARGETS",
        "bare          -              -        -          -",
        "pair.head     ${WEIGHTS}/m   -        -          env",
        "pair.worker   ${WEIGHTS}/m   -        -          env",
        "zeta          org/chosen     0.25.0   2 x H100   env, script",
    ]


def test_json_has_null_for_what_is_not_set(project):
    project.write("specs/a.yaml", SPEC)
    listed = project.run("list", "--format", "json").json
    gpu = {"name": "H100", "count": 2, "memory_bytes": 81079 * 2**20, "capability": "9.0"}
    assert listed["launches"][::3] == [
        {"name": "bare", "model": None, "release": None, "gpu": None, "targets": []},
        {
            "name": "zeta",
            "model": "org/chosen",
            "release": "0.25.0",
            "gpu": gpu,
            "targets": ["env", "script"],
        },
    ]
    assert listed["problems"] == []


def test_a_model_stays_on_one_line(project):
    project.write("specs/a.yaml", r'{kind: launch, name: a, serve: {model: "one\ntwo\e[2J"}, targets: []}')
    assert project.run("list").out.splitlines()[1].split() == ["a", r'"one\ntwo\u001b[2J"', "-", "-", "-"]


def test_a_project_with_no_launch_says_so(project):
    project.write("specs/a.yaml", "{kind: base, name: a}")
    assert project.run("list") == (0, "specs has no launch; add a document with kind: launch\n", "")
    assert project.run("list", "--format", "json").json == {"launches": [], "problems": []}
