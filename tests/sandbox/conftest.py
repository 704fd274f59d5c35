import http.server
import os
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import pytest

from skillvisor.sandbox import confine, gate
from skillvisor.sandbox.spec import Spec
from tests.support import need


class Box:
    """A project, and a way to run shell commands in a real sandbox around it."""

    def __init__(self, root):
        self.root = root
        self.project = root / "project"
        self.project.mkdir(mode=0o700)
        self.withheld = {}

    def put(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)

    def files(self):
        found = (path for path in self.project.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(path.relative_to(self.project)): path.read_text() for path in found}

    def spec(self, script, **fields):
        return Spec(("sh", "-c", script), str(self.project), **{"state": str(self.root / "state"), **fields})

    def run(self, script, **fields):
        return self.run_spec(self.spec(script, **fields))

    def run_spec(self, spec):
        with confine.confined(spec) as outcome:
            passed, withheld = gate.review(spec, outcome)
            withheld += gate.apply(passed, spec.project)
        self.withheld = {each.change.path: each.reason for each in withheld}
        return outcome

    def say(self, script, **fields):
        outcome = self.run(script, **fields)
        return (outcome.stdout.head + outcome.stderr.head).decode().strip()


@pytest.fixture
def box(tmp_path):
    need("bwrap")
    return Box(tmp_path.resolve())


@pytest.fixture(params=["best", "copy"])
def either_box(request, box, monkeypatch):
    """Once as this machine allows, and once as with a bubblewrap that has no overlays."""
    if request.param == "copy":
        monkeypatch.setattr(confine, "OVERLAY_ATTEMPTS", (False,))
    return box


class Echo(http.server.BaseHTTPRequestHandler):
    """Records each request, and answers with its Authorization header or with as many bytes as the path says."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers, body))
        seen = self.headers.get("Authorization", "none")
        answer = b"x" * int(self.path[1:]) if self.path[1:].isdigit() else f"saw {seen}".encode()
        self.send_response(200)
        self.send_header("X-Seen", seen)
        self.send_header("Content-Length", str(len(answer)))
        if self.path == "/compressed":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        for piece in (answer[:12], answer[12:16], answer[16:]):
            self.wfile.write(piece)
            time.sleep(0.02 * (self.path == "/slowly"))

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(tls=None):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests = []
        server.handle_error = lambda *_: None
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def public_folder():
    """For programs that root's stand-in must be able to start."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """pip's only index: a folder with two versions of `greeter`."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    for version in ("1.0", "2.0"):
        with zipfile.ZipFile(folder / f"greeter-{version}-py3-none-any.whl", "w") as wheel:
            info = f"greeter-{version}.dist-info"
            wheel.writestr("greeter.py", f"def main(): print('hello {version}')")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: greeter\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\ngreet = greeter:main\n")
            wheel.writestr(f"{info}/RECORD", "")
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": folder, "CONFIG_FILE": os.devnull, "NO_CACHE_DIR": "1"}.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    return folder
