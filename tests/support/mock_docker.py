"""A Docker daemon on a socket of its own that has every image, notes each `create`, and creates nothing."""

import contextlib
import http.server
import json
import re
import socketserver
import tempfile
import threading

_ANSWERS = {
    "/version": {"ApiVersion": "1.47", "Version": "27.0.0", "Os": "linux", "Arch": "amd64"},
    "/(containers|images)/json|/networks": [],
    "/volumes": {"Volumes": []},
    "/images/.+/json": {"Id": "sha256:0", "Os": "linux", "Architecture": "amd64"},
    "/containers/0+/json": {"Id": "0" * 64, "Name": "/one", "Config": {}, "NetworkSettings": {}, "State": {}},
    "/_ping|/info": {},
}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = re.sub(r"^/v[\d.]+|\?.*", "", self.path)
        found = [answer for pattern, answer in _ANSWERS.items() if re.fullmatch(pattern, path)]
        self._answer(*((200, found[0]) if found else (404, {"message": "no such object"})))

    do_HEAD = do_GET

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        if "/containers/create" in self.path:
            self.server.created.append(request)
        self._answer(201, {"Id": "0" * 64})

    def _answer(self, status, data):
        self.send_response(status)
        self.send_header("Api-Version", "1.47")
        self.send_header("Ostype", "linux")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(json.dumps(data).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def daemon():
    """`.environment` points a client at it, and `.created` holds the requests for containers."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/socket", _Handler) as server,
    ):
        server.created = []
        server.environment = {"DOCKER_HOST": f"unix://{folder}/socket", "DOCKER_CONFIG": folder}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
