"""Reaching a published tree: on a registry's server, on a static web site or on a disk."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.policy.addresses import is_loopback
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home
from skillvisor.state.membership import Membership
from skillvisor.trust.keys import Signer, new_seed

if TYPE_CHECKING:
    import httpx2

# A server sends something at least this often on a stream that it holds open.
HEARTBEAT_SECONDS = 20
_SILENCE_SECONDS = 30
_FILE_SECONDS = 600
_MOST_ANSWER_BYTES = 1 << 20
_ATTEMPTS = 8


class NodeKey:
    """What a machine is known by at one registry: a key for acknowledgements, and a credential for requests."""

    def __init__(self, secret: str) -> None:
        seed, password = secret.split()
        self.secret, self.signer = secret, Signer(bytes.fromhex(seed))
        self.id = node_id(self.signer.keyid)
        self.credential = f"{self.id}.{password}"

    @classmethod
    def of(cls, home: Home, url: str) -> "NodeKey":
        path = os.path.join(home.folder("keys"), f"node-{hash_bytes(url.encode())[:16]}.key")
        if not os.path.exists(path):
            write_atomically(path, f"{new_seed().hex()} {os.urandom(32).hex()}\n".encode(), 0o600, replace=False)
        try:
            return cls(read_text(path) or "")
        except ValueError:
            raise SkillvisorError("bad_key", f"{path} does not hold a key.", "Delete it and join again.") from None


def node_id(keyid: str) -> str:
    return keyid[:20]


def parse_location(text: str, cwd: str) -> str:
    """A URL without its last slash, or an absolute folder."""
    text = text.strip()
    try:
        url = urlsplit(text)
        is_web = url.scheme in ("http", "https") and url.hostname and url.port != -1 and "@" not in url.netloc
    except ValueError:
        url, is_web = urlsplit(""), False
    if is_web and not (url.query or url.fragment):
        if url.scheme == "http" and not is_loopback(url.hostname or ""):
            raise Refusal("denied", f"{text} is not HTTPS, and plain HTTP is for loopback only.", "Use https://.")
        return f"{url.scheme}://{url.netloc.lower()}{url.path.rstrip('/')}"
    folder = os.path.join(cwd, unquote(url.path) if url.scheme == "file" else os.path.expanduser(text))
    if not text or not os.path.isdir(folder):
        fix = "Give an address like https://skills.example.com, or the folder of a published tree."
        raise UsageError("bad_url", "The registry's location is neither a plain URL nor a folder.", fix)
    return os.path.abspath(folder)


class Remote:
    """With a `key` it is a registry's server; without, a static tree. `seconds` bounds all that is done through it."""

    def __init__(self, url: str, key: NodeKey | None = None, seconds: float = math.inf) -> None:
        self.url, self.key = url, key
        self.is_folder = os.path.isabs(url)
        self.bytes_received = 0
        self._deadline = time.monotonic() + seconds

    @classmethod
    def of(cls, home: Home, membership: Membership, seconds: float = math.inf) -> "Remote":
        return cls(membership.url, NodeKey.of(home, membership.url) if membership.node else None, seconds)

    def get(self, path: str, limit: int) -> bytes | None:
        """A file of the tree, or None if there is none."""
        if self.is_folder:
            return self._read_file(path, limit)
        with self._request("GET", f"/v1/registry/{path}" if self.key else f"/{path}") as response:
            body = self._body(response, limit if response.is_success else _MOST_ANSWER_BYTES)
        # Object stores say 403 of what they do not have.
        if response.status_code == 404 or (response.status_code == 403 and not self.key):
            return None
        return self._checked(response, body)

    def post(self, path: str, message: object) -> bytes:
        with self._request("POST", path, json=message) as response:
            return self._checked(response, self._body(response, _MOST_ANSWER_BYTES))

    def lines(self, path: str) -> Iterator[str]:
        """What the server sends for as long as it holds the connection."""
        with self._request("GET", path, silence=HEARTBEAT_SECONDS * 2.5) as response:
            if not response.is_success:
                self._checked(response, self._body(response, _MOST_ANSWER_BYTES))
            held = b""
            for piece in response.iter_raw():
                *whole, held = (held + piece).split(b"\n")
                self._check_size(len(held), 16 * _MOST_ANSWER_BYTES)
                yield from (line.decode(errors="replace") for line in whole)

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def unreachable(self, cause: str) -> SkillvisorError:
        fix = "Check the address and your network, then try again."
        return SkillvisorError("unreachable", f"Cannot reach the registry at {self.url}: {cause.rstrip('.')}.", fix)

    @contextmanager
    def _request(
        self, method: str, path: str, silence: float = _SILENCE_SECONDS, **options: Any
    ) -> Iterator["httpx2.Response"]:
        import httpx2

        try:
            for attempt in range(1, _ATTEMPTS + 1):
                timeout = min(silence, self._time_left())
                with self._client.stream(method, self.url + path, timeout=timeout, **options) as response:
                    if response.status_code != 429 or attempt == _ATTEMPTS:
                        yield response
                        return
                time.sleep(min(attempt / 2, self._time_left()))
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise self.unreachable(str(error) or type(error).__name__) from None

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self.unreachable("it took too long")
        return left

    def _body(self, response: "httpx2.Response", limit: int) -> bytes:
        body, deadline = bytearray(), min(self._deadline, time.monotonic() + _FILE_SECONDS)
        for piece in response.iter_raw():
            body += piece
            self._check_size(len(body), limit)
            if time.monotonic() > deadline:
                raise self.unreachable("it took too long")
        self.bytes_received += len(body)
        return bytes(body)

    def _checked(self, response: "httpx2.Response", body: bytes) -> bytes:
        if response.is_success:
            return body
        try:
            code, message, fix = (str(json.loads(body)["error"][name])[:500] for name in ("code", "message", "fix"))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self.unreachable(f"it answered {response.status_code} {response.reason_phrase}") from None
        if response.status_code in (401, 403):
            raise Refusal("denied", f"The registry refuses: {message}", fix)
        raise self.unreachable(f"it answered {response.status_code} ({code}): {message}")

    def _read_file(self, path: str, limit: int) -> bytes | None:
        if not os.path.isdir(self.url):
            raise self.unreachable("the folder is not there")
        if not os.path.isfile(full := os.path.join(self.url, path)):
            return None
        self._check_size(os.path.getsize(full), limit)
        with open(full, "rb") as file:
            content = file.read()
        self.bytes_received += len(content)
        return content

    def _check_size(self, size: int, limit: int) -> None:
        if size > limit:
            cause = f"{self.url} sent more than the {limit:,} bytes that were expected."
            raise Refusal("tampered", cause, "Tell the registry's owner.")

    @cached_property
    def _client(self) -> "httpx2.Client":
        import httpx2

        headers = {"User-Agent": "skillvisor", "Accept-Encoding": "identity"}
        if self.key:
            headers["Authorization"] = f"Node {self.key.credential}"
        # A proxy would see plain HTTP, and its loopback is not ours.
        is_plain = self.url.startswith("http:")
        return httpx2.Client(headers=headers, trust_env=not is_plain)
