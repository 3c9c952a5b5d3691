import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel_samples import L2NORM_KEY, choices, config, expected_files, files_in, recording
from launchspec.base.problems import SourceFile, SpecError
from launchspec.edit.kernel_spec import read_spec
from launchspec.importer.kernels import import_kernels, is_kernel_choices
from launchspec.pipeline.render.tables.kernels import render_kernel

SAMPLE = choices({"l2norm_fwd_kernel": [(L2NORM_KEY, config(BT=8))]})


@pytest.fixture
def fla_loader(monkeypatch):
    from fla.ops.utils import cache

    monkeypatch.setattr(cache, "FLA_CACHE_MODE", cache.FlaCacheMode.FULL)

    def load(folder, kernel, key):
        monkeypatch.setenv("FLA_CONFIG_DIR", str(folder))
        return cache.load_cached_config(kernel, cache.AutotuneKey(tuple(key)))

    return load


@pytest.mark.torch
def test_the_real_file_gives_the_required_bytes_by_both_routes(project, shared_data, fla_loader):
    path = shared_data / "fla/kernel_choices.json"
    repos = json.loads(path.read_text())
    names = {repo: repo.split("/")[1] for repo in repos}
    text = import_kernels(path, "router")
    assert project.generate(text).err == ""
    assert project.run("kernels", "export", path, "out", "--model", *map("=".join, names.items())).code == 0

    looked_up, distinct = 0, set()
    for repo, name in names.items():
        kernels = repos[repo]["choices"]["rocm:gfx942"]["kernels"]
        folder = project.root / "generated/fla/rocm-gfx942" / name
        assert files_in(folder) == files_in(project.root / "out" / name) == expected_files(kernels)
        for kernel, entries in kernels.items():
            for entry in entries:
                assert fla_loader(folder, kernel, entry["key"]) == entry["config"]
                looked_up += 1
                distinct.add(json.dumps([kernel, entry]))
    assert (len(names), looked_up) == (7, 157)
    assert text.count("- {key:") == len(distinct) < looked_up


@pytest.mark.torch
@pytest.mark.parametrize("name", ["PointmapVLA", "GDN-quantization", "reax-subnet"])
def test_fla_reads_the_same_from_an_imported_public_folder(project, shared_data, fla_loader, name):
    original = shared_data / "fla/dirs" / name
    assert is_kernel_choices(original)
    project.generate(import_kernels(original, name))
    generated = project.root / "generated/fla/any" / name
    assert files_in(generated).keys() == files_in(original).keys()
    for file in original.iterdir():
        entries = json.loads(file.read_text()).get("autotune_entries", {}).values()
        keys = [["unrecorded"], *(entry["autotune_key"] for entry in entries)]
        loaded = [fla_loader(original, file.stem, key) for key in keys]
        assert [fla_loader(generated, file.stem, key) for key in keys] == loaded
        assert any(loaded)


scalars = st.one_of(
    st.sampled_from([True, 1, 1.0, 1e22, None, "1", "no", "1e3", "bf16", "torch.float32", "a: b", "010"]),
    st.text(st.characters(codec="utf-8", max_codepoint=0xFFFF), max_size=4),
)
configs = st.fixed_dictionaries(
    {
        "kwargs": st.dictionaries(st.sampled_from(["A", "on", "<<"]), scalars, max_size=2),
        "num_warps": st.sampled_from([1, 4]),
        "num_stages": st.integers(1, 2),
        "num_ctas": st.just(1),
    },
    optional={"maxnreg": st.sampled_from([None, 128]), "ir_override": st.none()},
)
pairs = st.tuples(st.lists(scalars | st.lists(scalars, max_size=2), max_size=3), configs)


@settings(max_examples=60)
@given(
    pool=st.lists(pairs, min_size=1, max_size=5, unique_by=lambda pair: json.dumps(pair[0])), data=st.data()
)
def test_any_choices_come_back_byte_for_byte(tmp_path, pool, data):
    some = st.lists(st.sampled_from(pool), min_size=1, unique_by=id)
    repos = {f"org/m{n}": {"choices": {"cuda:sm90": recording({"app.k": data.draw(some)})}} for n in range(3)}
    path = tmp_path / "choices.json"
    path.write_text(json.dumps(repos))
    _, resolved = read_spec(SourceFile("spec", import_kernels(path, "set")), "set")
    assert [{"app.k.json": render_kernel("app.k", choice.kernels["app.k"])} for choice in resolved] == [
        expected_files(repo["choices"]["cuda:sm90"]["kernels"]) for repo in repos.values()
    ]


def test_devices_versions_and_clashing_repo_names_stay_apart(project):
    kernels = {"app.k": [([1], config())]}
    repos = choices(kernels, "a/model") | choices(kernels, "b/Model", fla="0.6.2")
    repos["a/model"]["choices"]["rocm:gfx942"] = recording(kernels)
    project.generate(import_kernels(project.write("c.json", json.dumps(repos)), "set"))
    records = {str(p.parent).split("fla/")[-1]: p.read_text() for p in project.root.rglob(".recorded")}
    assert {folder: "0.6.2" in text for folder, text in records.items()} == {
        "cuda-sm90/a-model": False,
        "cuda-sm90/b-Model": True,
        "rocm-gfx942/a-model": False,
    }


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(SAMPLE, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(SAMPLE, separators=(",", ":")).encode("utf-16"),
    ],
)
def test_a_file_as_editors_save_it_gives_the_same_spec(project, content):
    clean = import_kernels(project.write("c.json", json.dumps(SAMPLE)), "set")
    assert is_kernel_choices(project.write("c.json", content))
    assert import_kernels(project.root / "c.json", "set") == clean


def test_other_files_are_not_taken_for_kernel_choices(project):
    assert not is_kernel_choices(project.write("m/config.json", '{"choices": [1], "hidden_size": 8}'))
    assert not is_kernel_choices(project.root / "m")
    assert not is_kernel_choices(project.write("a.env", 'X={"default_config": 1}'))
    assert not is_kernel_choices(project.root / "absent.json")


ENTRY = {"autotune_key": L2NORM_KEY, "config": config(BT=8)}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", json.dumps(SAMPLE)[:-1], "not valid JSON"),
        ("c.json", "[" * 100_000, "nested too deeply"),
        ("c.json", "[]", "must contain a JSON object"),
        ("c.json", json.dumps(SAMPLE).replace("128", "NaN"), "NaN is not JSON"),
        ("c.json", json.dumps(SAMPLE).replace('"num_ctas": 1, ', ""), "has no num_ctas"),
        ("c.json", json.dumps(SAMPLE).replace('"num_ctas": 1', '"num_ctas": "1"'), "must be a whole number"),
        ("c.json", json.dumps(SAMPLE).replace('"key"', '"keys"'), '"key"'),
        ("c.json", json.dumps(choices({"app.k": [([1], config(1)), ([1], config(2))]})), "two configs"),
        ("l2norm_fwd_kernel.json", json.dumps({"autotune_entries": {"0": ENTRY}}), "not the hash"),
        (
            "a.json",
            json.dumps({"kernel_name": "b", "default_config": config()}),
            "kernel_name differs from the file",
        ),
        ("a.json", json.dumps({"autotune_entries": {}}), "has neither"),
    ],
    ids=lambda value: value[:24],
)
def test_a_damaged_file_is_refused_with_its_cause(project, name, text, message):
    with pytest.raises(SpecError, match=message):
        import_kernels(project.write(name, text), "set")
