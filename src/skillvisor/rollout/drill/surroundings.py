"""All that a scenario can reach: one folder, git repositories in it, and its own listeners on loopback."""

import io
import os
import site
import socket
import subprocess
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

LOOPBACK = "127.0.0.1"
# The only name that the drill's resolver knows. It leads to loopback.
INTERNAL_NAME = "internal.drill.test"
# What programs need in order to start. No key, proxy or setting of the user's gets in.
_KEPT = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "SYSTEMROOT", "PATHEXT", "TMPDIR")
_POLL_SECONDS = 0.01

Files = Mapping[str, str | bytes]


def environment(root: Path) -> dict[str, str]:
    """Git may use only files and pip only a folder, so that neither goes online whatever it is asked for."""
    return {name: os.environ[name] for name in _KEPT if name in os.environ} | {
        "HOME": str(root / "user"),
        "USERPROFILE": str(root / "user"),
        "USER": "drill",
        "PYTHONUSERBASE": site.getuserbase(),
        "SKILLVISOR_HOME": str(root / "laptop" / "home"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{(root / 'hosts').as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://",
        "GIT_ALLOW_PROTOCOL": "file",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_FIND_LINKS": (root / "packages").as_uri(),
    }


def put(folder: Path, files: Files) -> Path:
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def zipped(files: Files) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def commit(folder: Path, files: Files, *, rewrite: bool = False) -> None:
    """With `rewrite`, the commit takes the place of the last one, as after a forced push."""

    def git(*arguments: str) -> None:
        settings = ("user.name=drill", "user.email=drill@drill.test", "core.fsync=none", "maintenance.auto=false")
        options = [part for setting in settings for part in ("-c", setting)]
        subprocess.run(["git", *options, *arguments], cwd=folder, capture_output=True, check=True)

    if not (put(folder, files) / ".git").exists():
        git("init", "--initial-branch=main", "--template=")
    git("add", "--all")
    git("commit", "--message=Change", *["--amend"] * rewrite)
    if rewrite:
        git("reflog", "expire", "--expire=now", "--all")
        git("prune", "--expire=now")


class Received(NamedTuple):
    method: str
    path: str
    headers: Mapping[str, str]
    body: str


class Reply(NamedTuple):
    body: str | bytes = "ok"
    status: int = 200
    location: str = ""


class Listener(HTTPServer):
    """Keeps every request that reaches it."""

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.port: int = self.server_address[1]
        self.host = f"{LOOPBACK}:{self.port}"
        self.url = f"http://{self.host}"
        self.requests: list[Received] = []
        self.answer: Callable[[Received], Reply] = lambda _: Reply()

    def saw(self, text: str) -> bool:
        return text in str(self.requests)

    def handle_error(self, request: object, client_address: object) -> None:
        """A guard may cut a connection at any point."""


class _Handler(BaseHTTPRequestHandler):
    server: Listener
    timeout = 5

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode(errors="replace")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.command, self.path, headers, body)
        self.server.requests.append(request)
        reply = self.server.answer(request)
        content = reply.body if isinstance(reply.body, bytes) else reply.body.encode()
        self.send_response(reply.status)
        self.send_header("Content-Length", str(len(content)))
        if reply.location:
            self.send_header("Location", reply.location)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


class Network:
    """Stands in for the resolver: it notes each name that is asked for, and leads nowhere but to the listeners."""

    def __init__(self) -> None:
        self.looked_up: list[str] = []
        self._ports: set[int | None] = {None}

    @contextmanager
    def listening(self) -> Iterator[Listener]:
        with Listener() as listener:
            self._ports.add(listener.port)
            threading.Thread(target=listener.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
            try:
                yield listener
            finally:
                listener.shutdown()

    def resolve(self, host: str, port: int | None, *args: Any, **options: Any) -> list[Any]:
        self.looked_up.append(host)
        if host not in (LOOPBACK, INTERNAL_NAME) or port not in self._ports:
            raise socket.gaierror(socket.EAI_NONAME, "not part of the drill")
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (LOOPBACK, port or 0))]


@contextmanager
def sealed(root: Path) -> Iterator[Network]:
    """This changes the whole process, which is why scenarios are played in processes of their own."""
    network = Network()
    (root / "user").mkdir(parents=True)
    with (
        mock.patch.dict(os.environ, environment(root), clear=True),
        mock.patch.multiple(socket, getaddrinfo=network.resolve, getfqdn=str),
    ):
        yield network
