"""Models that are named without `model-config`, whose small files come from the real hub."""

import http.server
import threading

import pytest

from model_shapes import add_launch, by_name, problems_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    return tmp_path / "hub"


def test_it_fetches_no_weights_and_uses_the_tokenizer_and_the_processor(project, downloads):
    add_launch(project, "chat", None, {"model": CHAT})
    add_launch(project, "reasoning", None, {"model": CHAT, "reasoning-parser": "deepseek_r1"})
    add_launch(project, "base", None, {"model": "openai-community/gpt2"})
    add_launch(project, "speech", None, {"model": "openai/whisper-tiny"})
    add_launch(
        project, "embeddings", None, {"model": "sentence-transformers/all-MiniLM-L6-v2"}, vllm="0.35.0"
    )
    result = project.run("preflight", "--format", "json")
    rows = by_name(result)
    assert [name for name, row in rows.items() if row["verdict"] != "ok"] == ["reasoning"], result.err
    assert "could not locate think" in problems_of(result, "reasoning")[0]["message"]
    assert rows["reasoning"]["verdict"] == "refused"
    assert rows["chat"]["weights_bytes"] == pytest.approx(134.5e6 * 2, rel=0.02)
    assert rows["chat"]["not_looked_at"] == rows["speech"]["not_looked_at"] == []
    assert [problem["rule"] for problem in problems_of(result, "base")] == ["no-chat-template"]
    assert max(path.stat().st_size for path in downloads.rglob("*")) < 10 * 2**20


def test_a_name_that_the_hub_lacks_is_a_warning_and_is_asked_once(project, monkeypatch):
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        def log_message(self, *arguments):
            pass

    add_launch(project, "a", None, {"model": "example/misspelt", "revision": "v2"})
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        results = [project.run("preflight"), project.run("preflight")]
        assert len(asked) == 1
        monkeypatch.setenv("HF_TOKEN", "another")
        project.run("preflight")
        server.shutdown()
    assert len(asked) == 2
    assert results[0].code == results[1].code == 0
    assert "the hub has no example/misspelt at v2 that this machine may read" in results[1].err
    assert "could not be fetched" in project.run("preflight", "--refresh").err
