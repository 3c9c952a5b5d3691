"""The schema in the language server that editors use."""

import json
import shutil
import subprocess

import pytest

from launchspec.pipeline.validate.validator import Validator

pytestmark = pytest.mark.services


class LanguageServer:
    def __init__(self, process):
        self.process = process
        self.diagnostics = {}

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def receive(self):
        length = int(self.process.stdout.readline().split(b":")[1])
        self.process.stdout.readline()
        message = json.loads(self.process.stdout.read(length))
        if message.get("method") == "textDocument/publishDiagnostics":
            self.diagnostics[message["params"]["uri"]] = message["params"]["diagnostics"]
        elif "method" in message and "id" in message:
            # The schema store stays off, so that the server asks nothing of the network.
            items = message.get("params", {}).get("items", ())
            settings = {"validate": True, "hover": True, "completion": True, "schemaStore": {"enable": False}}
            self.send(
                id=message["id"], result=[settings if item["section"] == "yaml" else {} for item in items]
            )
        return message

    def ask(self, method, **params):
        self.send(id="q", method=method, params=params)
        while (message := self.receive()).get("id") != "q":
            pass
        return message["result"]

    def open(self, path):
        """The messages that the editor would show."""
        document = {"uri": path.as_uri(), "languageId": "yaml", "version": 1, "text": path.read_text()}
        self.send(method="textDocument/didOpen", params={"textDocument": document})
        while path.as_uri() not in self.diagnostics:
            self.receive()
        return [diagnostic["message"] for diagnostic in self.diagnostics[path.as_uri()]]

    def at(self, method, path, line, character):
        position = {"line": line, "character": character}
        return self.ask(f"textDocument/{method}", textDocument={"uri": path.as_uri()}, position=position)


@pytest.fixture
def server(project):
    if not shutil.which("yaml-language-server"):
        pytest.skip("yaml-language-server is not installed")
    project.run("init")
    command = ["timeout", "120", "yaml-language-server", "--stdio"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        server = LanguageServer(process)
        server.ask(
            "initialize", rootUri=project.root.as_uri(), capabilities={"workspace": {"configuration": True}}
        )
        server.send(method="initialized", params={})
        yield server
        process.terminate()


MODELINE = "# yaml-language-server: $schema=../launchspec.schema.json\n"


def test_the_schema_is_a_valid_one(project):
    schema = project.run("schema").json
    Validator.check_schema(schema)
    assert "max-model-len" in schema["$defs"]["serve"]["properties"]


def test_completion_hover_and_errors(project, server):
    path = project.write(
        "specs/x.yaml", f"{MODELINE}kind: launch\nname: a\noverlays: []\nbsae: b\nserve:\n  max-m"
    )
    assert any("bsae" in message for message in server.open(path))
    assert "must not disagree" in server.at("hover", path, 3, 2)["contents"]["value"]
    assert "max-model-len" in [item["label"] for item in server.at("completion", path, 6, 7)["items"]]


def test_no_false_alarm_on_real_specs(project, repo, server):
    assert server.open(project.root / "specs/launches.yaml") == []
    for number, path in enumerate(sorted((repo / "specs").rglob("*.yaml"))):
        assert (
            server.open(project.write(f"specs/{number}.yaml", (MODELINE + path.read_text()).encode())) == []
        ), path
