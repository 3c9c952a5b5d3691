import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchspec.base.problems import SpecError
from launchspec.trace.read import read_trace
from launchspec.trace.statistics import count_by_label
from trace_models import random_routes, save_trace

pytestmark = pytest.mark.slow

CSV = """\
# route_trace v1
# model=/models/tiny.gguf arch=x n_layer=3 n_expert=8 n_expert_used=2
# layer=0 expert_bytes=0 dense_bytes=9
# layer=1 expert_bytes=100 dense_bytes=9
# layer=2 expert_bytes=200 dense_bytes=9
turn,phase,step,layer,slot,expert,weight,residency,expert_bytes
0,0,0,1,0,3,0.5,0,100
0,0,0,1,1,4,0.5,0,100
0,0,1,1,0,3,0.5,0,100
0,0,1,1,1,5,0.5,0,100
0,0,1,2,0,6,0.5,0,200
0,0,1,2,1,7,0.5,0,200
0,1,2,1,0,1,0.5,0,100
0,1,2,1,1,3,nan,1,0
0,1,2,2,0,0,0.5,0,200
0,1,2,2,1,7,0.5,1,0
"""


def routes_of(request):
    return np.concatenate(list(request.blocks())).tolist()


def refusal(path):
    with pytest.raises(SpecError) as caught:
        count_by_label(read_trace(path))
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        CSV.encode(),
        CSV.replace(",3,", ",3.0,").encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", ";").replace("0.5", "0,5").replace("=9\n", "=9;;;;;;;;\n").encode(),
        CSV.replace("\n", "\n\n").replace("turn,phase", "Turn, Phase").rstrip().encode(),
    ],
)
def test_an_engines_csv_as_people_save_it(tmp_path, saved):
    (tmp_path / "t.csv").write_bytes(saved)
    trace = read_trace(tmp_path / "t.csv")
    assert (trace.model, trace.layers, trace.expert_bytes) == ("tiny.gguf", (1, 2), (100, 200))
    assert trace.requests[0].prefill_rows == 2
    assert routes_of(trace.requests[0]) == [[[3, 4], [-1, -1]], [[3, 5], [6, 7]], [[1, 3], [0, 7]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV[:-12], "t.csv:16: 5 of 9 fields; is the file truncated?"),
        (CSV[: CSV.index("0,1,2,2,0")], "turn 0 ends in the middle of step 2"),
        (CSV[: CSV.index("0,0,0")], "holds no routes"),
        (CSV[: CSV.index("turn")], "holds no routes"),
        (CSV + "0,1,2,2,1,6,0.5,1,0\n", "lists layer 2 of step 2 twice"),
        (CSV.replace("1,1,5,", "1,1,8,"), "t.csv:10: expert 8 is outside 0 to 7"),
        (CSV.replace("1,1,5,", "1,1,x,"), "t.csv:10: expert is 'x', not a whole number"),
        (CSV.replace("0,0,1,1,1", "#N/A,0,1,1,1"), "t.csv:10: turn is '#N/A'"),
        (CSV.replace(",slot", ",place"), "t.csv:6: the header needs one column named slot"),
        (CSV.replace("n_expert=8", ""), "must give n_expert"),
        (CSV.replace("v1", "v2"), "is route_trace v2"),
        ("a,b\n1,2\n", "is not an expert trace"),
        ("", "is not an expert trace"),
    ],
)
def test_a_bad_csv_names_its_fault(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    assert message in refusal(tmp_path / "t.csv")


def old_capture(folder, routes):
    np.savez_compressed(folder / "qwen_routes.npz", row_7=routes)
    report = {
        "schema_version": "qwen30_vllm020_trace_routing.v1",
        "environment": {"model": "Qwen"},
        "capture_contract": {"routes_npz": "/home/runs/qwen_routes.npz"},
        "requests": [{"row_id": 7, "turn": 2, "prompt_tokens_vllm": 4, "generated_tokens": len(routes) - 3}],
        "phases": {"prefill": {"all_layers": {"counts": [0] * 16}}},
    }
    (folder / "summary.json").write_text(json.dumps(report))


@pytest.mark.parametrize("given", ["qwen_routes.npz", "summary.json"])
def test_the_old_scripts_output_without_its_dense_layers(tmp_path, given):
    routes = random_routes(9)
    routes[:, 0] = 0
    old_capture(tmp_path, routes)
    trace = read_trace(tmp_path / given)
    (request,) = trace.requests
    assert (trace.layers, trace.experts, request.label, request.prefill_rows) == ((1, 2), 16, "turn 2", 4)
    assert routes_of(request) == routes[:, 1:].tolist()


@pytest.mark.parametrize("dtype", ["uint8", ">i2", "int32", "uint64"])
def test_an_npz_alone_in_any_integer_type_and_order(tmp_path, dtype):
    routes = random_routes(9, experts=256, top_k=8)
    routes[0, 0] = range(248, 256)
    np.savez(tmp_path / "t.npz", row_a=np.asfortranarray(routes.astype(dtype)))
    trace = read_trace(tmp_path / "t.npz")
    assert (trace.experts, routes_of(trace.requests[0])) == (256, routes.tolist())
    assert "every row counts as decode" in trace.notes[-1]
    assert read_trace(tmp_path / "t.npz", experts=300).experts == 300


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weights": np.zeros(3)}, "has no array named row_<id>"),
        ({"row_1": np.zeros((4, 2, 2))}, "it holds float64"),
        ({"row_1": np.ones((4, 2), int)}, "not (tokens, layers, top-k)"),
        ({"row_1": random_routes(2), "row_2": random_routes(2, layers=4)}, "row_2 has the shape (2, 4, 2)"),
        ({"row_1": np.zeros((4, 2, 2), int)}, "every row is unfilled"),
        ({"row_1": random_routes(2).astype(int) + 65536}, "outside 0 to"),
    ],
)
def test_a_foreign_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "t.npz", **arrays)
    assert message in refusal(tmp_path / "t.npz")


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    marker = Marker(tmp_path / "unpickled")
    np.savez(tmp_path / "objects.npz", row_1=np.array([marker], object))
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(marker))
    with zipfile.ZipFile(tmp_path / "records.pt", "w") as archive:
        archive.writestr("records/data.pkl", pickle.dumps(marker))
    for name in "objects.npz", "plain.pkl", "records.pt":
        assert "never unpickles" in refusal(tmp_path / name)
    assert not marker.path.exists()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = save_trace(
        tmp_path_factory.mktemp("whole"), [("a", 3, random_routes(30)), ("b", 2, random_routes(9))]
    )
    counts = [load.counts.tolist() for load in count_by_label(read_trace(folder)).values()]
    return folder, {path.name: path.read_bytes() for path in folder.iterdir()}, counts


@given(st.sampled_from(["routes.npz", "report.json"]), st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_refused(whole, name, share):
    folder, files, _ = whole
    for other, content in files.items():
        (folder / other).write_bytes(content[: int(len(content) * share)] if other == name else content)
    assert f"{name} is truncated" in refusal(folder)


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_never_changes_the_counts(whole, place, flip):
    folder, files, counts = whole
    damaged = bytearray(files["routes.npz"])
    damaged[place % len(damaged)] ^= flip
    (folder / "routes.npz").write_bytes(damaged)
    (folder / "report.json").write_bytes(files["report.json"])
    try:
        loads = count_by_label(read_trace(folder))
    except SpecError as error:
        assert "routes.npz" in str(error)
    else:
        assert [load.counts.tolist() for load in loads.values()] == counts


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trace.v1", "trace.v2", "upgrade launchspec"),
        ("launchspec.trace.v1", "other", "is not the report of an expert trace"),
        ('"generated_tokens": 3', '"generated_tokens": 4', "row_0 has 5 rows, not 6"),
        ('"row_id": 0', '"row_id": 1', "has no array row_1"),
        ('"experts": 8', '"experts": 2', "outside 0 to 1"),
        ('"top_k": 2', '"top_k": "2"', "model.top_k is missing or wrong"),
        ('"none"', '"captured"', "steps.npz is missing"),
    ],
)
def test_a_report_that_does_not_fit(tmp_path, old, new, message):
    report = save_trace(tmp_path, [("a", 3, random_routes(5))]) / "report.json"
    report.write_text(report.read_text().replace(old, new))
    assert message in refusal(tmp_path)
    assert message in refusal(tmp_path / "routes.npz")


def test_each_turn_of_a_csv_is_a_request(tmp_path):
    (tmp_path / "t.csv").write_text(CSV + "".join(f"4{line[1:]}\n" for line in CSV.splitlines()[-4:]))
    requests = read_trace(tmp_path / "t.csv").requests
    assert [(one.label, one.prefill_rows, one.rows) for one in requests] == [
        ("turn 0", 2, 3),
        ("turn 4", 0, 1),
    ]
