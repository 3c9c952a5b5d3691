import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.base.problems import SourceFile, SpecError
from launchspec.catalog.model import Catalog
from launchspec.catalog.store import (
    BUILT_IN,
    SOURCE_SECTIONS,
    built_in,
    built_in_file,
    built_in_section,
    read_catalog,
    read_history,
    write_history,
)

FACTS = st.sampled_from([{"types": ["text"]}, {"types": ["integer"], "default": 1}, {"default": 2.5}])
TABLES = st.dictionaries(st.sampled_from(["VLLM_A", "VLLM_B", "VLLM_C"]), FACTS)


def file_of(*catalogs):
    return SourceFile("fork.json", write_history(catalogs).decode())


@given(st.lists(TABLES, min_size=1, max_size=5))
def test_each_release_reads_back(tables):
    catalogs = [Catalog(f"0.{8 + number}.0", {}, {}, table) for number, table in enumerate(tables)]
    history = read_history(file_of(*reversed(catalogs)))
    assert [catalog.variables for catalog in history.catalogs()] == tables


def test_built_in_file_is_as_the_writer_writes_it():
    text = Path(BUILT_IN).read_text()
    assert write_history(read_history(SourceFile("releases.json", text)).catalogs()).decode() == text


def test_a_release_that_changes_nothing_changes_one_line():
    *older, newest = built_in().catalogs()
    again = Catalog(
        "99.0.0",
        newest.flags,
        newest.keys,
        newest.variables,
        newest.metrics,
        newest.facts,
        classes=newest.classes,
    )
    before, after = file_of(*older, newest).lines, file_of(*older, newest, again).lines
    assert [number for number, pair in enumerate(zip(before, after, strict=True)) if len(set(pair)) > 1] == [
        1
    ]


def test_spans_of_releases():
    releases = ["0.20.0", "0.20.1", "0.22.0", *built_in().releases[-2:]]
    assert built_in().describe(releases) == f"0.20.0 to 0.20.1, 0.22.0, {releases[-2]} and later"


def test_the_only_release_of_a_file_is_used_if_its_name_has_no_number():
    assert read_catalog(file_of(Catalog("dev", {}, {}, {})), "0.25.0").release == "dev"
    with pytest.raises(SpecError, match=r'no release "0\.25\.0"'):
        read_catalog(file_of(Catalog("0.1.0", {}, {}, {}), Catalog("0.2.0", {}, {}, {})), "0.25.0")


SOUND = {"format": 1, "releases": ["1.0"], "flags": [], "keys": [], "variables": []}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ([], "no format number"),
        (SOUND | {"format": 2}, "catalog format 2"),
        (SOUND | {"releases": []}, "no releases"),
        (SOUND | {"keys": None}, "no keys"),
        (SOUND | {"flags": [["a", "1.0", None, {}]]}, "cannot read the entry"),
        (SOUND | {"keys": [["a.b", "2.0", None, {}]]}, "cannot read the entry"),
        (SOUND | {"variables": [["A", "1.0", None, {"choices": [1]}]]}, "cannot read the entry"),
        (SOUND | {"variables": [["A", "1.0", None, {"items": 1}]]}, "cannot read the entry"),
    ],
    ids=range(10),
)
def test_files_that_are_no_catalog(document, message):
    with pytest.raises(SpecError, match=message):
        read_catalog(SourceFile("fork.json", document if isinstance(document, str) else json.dumps(document)))


def test_metrics_and_facts_are_optional_in_a_users_file():
    full = Catalog("0.2.0", {}, {}, {}, {"vllm:up": {"type": "gauge"}}, {"ports": {"types": 1}})
    bare, again = read_history(file_of(Catalog("0.1.0", {}, {}, {}), full)).catalogs()
    assert (bare.metrics, bare.facts) == ({}, {})
    assert (again.metrics, again.facts) == (full.metrics, full.facts)
    assert json.loads(file_of(bare).text).keys() == SOUND.keys()
    assert read_catalog(file_of(bare)).facts == {}
    with pytest.raises(SpecError, match="no metrics"):
        read_catalog(SourceFile("fork.json", json.dumps(SOUND | {"metrics": 1})))


@pytest.mark.parametrize("section", SOURCE_SECTIONS)
def test_a_built_in_source_section_is_as_the_writer_writes_it(section):
    written = write_history(built_in_section(section).catalogs(), [section])
    assert written == Path(built_in_file(section)).read_bytes()


def test_the_index_of_names_agrees_with_the_catalogs():
    history, having = built_in(), {}
    for catalog in history.catalogs():
        for name in (*catalog.spellings, *catalog.keys, *catalog.variables):
            having.setdefault(name, []).append(catalog.release)
    assert {name: history.releases_with(name) for name in having} == having
    assert set(history.names_since(history.releases[0])) == set(having)


@pytest.mark.parametrize("name", ["compilation-config", "no-enable-prefix-caching", "VLLM_USE_V1", "absent"])
def test_a_variant_says_what_each_of_its_releases_says(name):
    def facts(catalog):
        inside = {path: catalog.keys[path] for path in catalog.keys if path.startswith(f"{name}.")}
        return catalog.flag(name), inside, catalog.variable(name)

    variants = [facts(excerpt) for run, excerpt in built_in().variants(name) for _ in run]
    assert variants == [facts(catalog) for catalog in built_in().catalogs()]


@pytest.mark.parametrize("release", ["0.6.1", "0.6.1.post2", "0.10.1", "0.10.1.1"])
def test_a_post_release_is_a_release_of_its_own(release):
    assert built_in().find(f"v{release}") == release
