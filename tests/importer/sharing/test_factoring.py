from import_runs import assert_sources_alike, imported, spec


def assert_all_alike(project, files, environment=None):
    for path, text in files.items():
        assert_sources_alike(text, project.read(f"generated/launch/{path}"), environment)


def test_each_launch_keeps_its_differences(project):
    common = "# The image.\nIMAGE=v1\nLEVEL=${LEVEL-%s}\n"
    files = {
        "qwen-a.env": common % 1 + "SIZE=0.9\nNAME=a\n",
        "qwen-b.env": common % 1 + "# Found by trial.\nSIZE=0.9\nNAME=b\nONLY=1\n",
        "qwen-c.env": common % 2 + "SIZE=0.90\nNAME=c\n",
        "other.env": "X=1\nY=2\n",
    }
    result = imported(project, files)
    assert "wrote specs/qwen-base.yaml: what 3 launches share" in result.out
    assert spec(project, "qwen-base") == {
        "kind": "base",
        "name": "qwen-base",
        "targets": ["env"],
        "switches": {"LEVEL": {"default": 1}},
        "vars": {"IMAGE": "v1", "SIZE": 0.9},
    }
    assert spec(project, "qwen-a") == {
        "kind": "launch",
        "name": "qwen-a",
        "base": "qwen-base",
        "vars": {"NAME": "a"},
    }
    assert spec(project, "qwen-c")["defaults"] == {"LEVEL": 2}
    assert "base" not in spec(project, "other")
    assert "# The image." in project.read("specs/qwen-base.yaml")
    assert "# Found by trial.\n  # SIZE is set in the base." in project.read("specs/qwen-b.yaml")
    assert_all_alike(project, files)


def test_packed_words_keep_their_order(project):
    files = {"a.env": 'ENV="A=1 B=2 C=3 D=4"\n', "b.env": 'ENV="A=1 B=5 D=4 C=3"\n'}
    imported(project, files)
    assert list(spec(project, "common")["env"]) == ["A", "B"]
    assert_all_alike(project, files)


def test_a_longer_list_adds_its_words(project):
    words = " ".join(f"overlay/number-{n}" for n in range(9))
    files = {"a.env": f'L="{words}"\n', "b.env": f'L="{words}"\n', "c.env": f'L="{words} more"\n'}
    imported(project, files)
    assert spec(project, "c")["vars"] == {"L+": ["more"]}
    assert_all_alike(project, files)


def test_a_family_gets_a_base_of_its_own(project):
    dual = "".join(f"NET_{n}=x\n" for n in range(5))
    files = {"one.env": "A=1\nB=2\n", "dual-a.env": f"A=1\nB=3\n{dual}", "dual-b.env": f"A=1\nB=4\n{dual}"}
    imported(project, files)
    assert (spec(project, "dual-a")["base"], spec(project, "dual-base")["base"]) == ("dual-base", "common")
    assert_all_alike(project, files)


def test_json_flags_that_differ_are_not_merged(project):
    command = "vllm serve m --port 8001 --hf-overrides '{\"%s\": 1}'"
    imported(project, {"a.sh": command % "x", "b.sh": command % "x", "c.sh": command % "y"})
    assert spec(project, "common")["serve"] == {"model": "m", "port": 8001}
    assert spec(project, "c")["serve"] == {"hf-overrides": {"y": 1}}


def lines(**values):
    return "".join(f"{name}={value}\n" for name, value in values.items())


def group(letter, count):
    return lines(**{f"{letter}{number}": number for number in range(count)})


def test_files_that_are_all_combinations_become_a_matrix(project):
    files = {
        f"chat-{size}-{kind}.env": lines(IMAGE="v1", LENGTH=size, DTYPE=kind)
        for size in ("8k", "32k")
        for kind in ("fp8", "bf16")
    }
    imported(project, files)
    assert [file.name for file in (project.root / "specs").iterdir()] == ["chat.yaml"]
    assert spec(project, "chat")["name"] == "chat-{{ length }}-{{ dtype }}"
    assert_all_alike(project, files)


def test_a_group_that_recurs_in_two_families_becomes_an_overlay(project):
    network = lines(NCCL_A=1, NCCL_B=2, NCCL_C=3, NCCL_D=4)
    files = {f"{kind}{n}.env": group(kind, 9) + network * (n == 0) for kind in "AB" for n in range(3)}
    imported(project, files)
    assert [spec(project, name).get("overlays") for name in ("A0", "A1", "B0")] == [["nccl"], None, ["nccl"]]
    assert spec(project, "A0")["base"] != spec(project, "B0")["base"]
    assert_all_alike(project, files)


def test_a_later_import_builds_on_the_base_that_is_there(project):
    imported(project, {f"chat-{n}.env": group("A", 4) + lines(OWN=n) for n in (1, 2)})
    later = {"later.env": group("A", 4) + lines(OWN=3)}
    imported(project, later)
    assert spec(project, "later") == {
        "kind": "launch",
        "name": "later",
        "base": "chat-base",
        "vars": {"OWN": 3},
    }
    assert_all_alike(project, later)


def test_one_more_file_takes_no_base_from_another(project):
    files = {
        "a.env": group("A", 3) + group("B", 3) + group("C", 9),
        "b.env": group("A", 3) + group("B", 3) + group("D", 9),
    }
    files["c.env"] = group("A", 3) + group("C", 9) + group("E", 3)
    imported(project, files)
    assert all("base" in spec(project, name) for name in "abc")
    assert_all_alike(project, files)
