"""HTTP downloads. The user chooses the first address; a server may send us on only to public ones."""

import socket
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

import httpx2

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.addresses import is_loopback, is_public

_MOST_REDIRECTS = 5
Resolver = Callable[[str], list[str]]


def resolve(host: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


def vet(url: httpx2.URL, chosen: httpx2.URL, allowed: Sequence[str], resolver: Resolver) -> list[str] | None:
    """Refuse `url`, or give the checked addresses of its host; None if the host is the user's own choice."""
    is_allowed = url.host in allowed or url.netloc.decode() in allowed
    fix = f'If that is intended, add "{url.host}" to `private_hosts` under [sources] in config.toml.'
    if url.scheme != "https" and not (url.scheme == "http" and (is_allowed or is_loopback(url.host))):
        raise Refusal("denied", f"{url} is not HTTPS, and plain HTTP is for loopback only.", fix)
    if is_allowed or _origin(url) == _origin(chosen):
        return None
    addresses = resolver(url.host)
    if not all(map(is_public, addresses)):
        raise Refusal("denied", f"{chosen.host} sends us to {url.host}, a private or link-local address.", fix)
    return addresses


class Web:
    """The hub's token goes to the hub's origin and nowhere else, and only when the user chose that origin."""

    def __init__(self, private_hosts: Sequence[str], timeout_seconds: int, hub: str = "", token: str = "") -> None:
        if not (token.isascii() and token.isprintable()):
            raise SkillvisorError("bad_config", "SKILLVISOR_HUB_TOKEN is not a token.", "Copy it again.")
        self._hub, self._token = hub, token
        self._allowed = [host.lower() for host in private_hosts]
        self._timeout = timeout_seconds

    def get(self, url: str, chosen: str, check_size: Callable[[int], None]) -> bytes | None:
        """The body at `url`, or None if there is none. `chosen` is the address that the user gave."""
        deadline = time.monotonic() + self._timeout
        try:
            current, first = httpx2.URL(url), httpx2.URL(chosen)
            for _ in range(_MOST_REDIRECTS + 1):
                response = self._send(current, first)
                try:
                    if not response.has_redirect_location:
                        return _body(response, current, check_size, deadline)
                    current = current.join(response.headers["location"])
                finally:
                    response.close()
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise _unreachable(url, str(error) or type(error).__name__) from None
        raise _unreachable(url, f"it redirects more than {_MOST_REDIRECTS} times")

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def _send(self, url: httpx2.URL, chosen: httpx2.URL) -> httpx2.Response:
        headers = {"Accept-Encoding": "identity"}
        if self._token and self._hub and _origin(url) == _origin(chosen) == _origin(httpx2.URL(self._hub)):
            headers["Authorization"] = f"Bearer {self._token}"
        addresses = vet(url, chosen, self._allowed, resolve)
        if addresses is None or (getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(url.host)):
            return self._client.send(self._client.build_request("GET", url, headers=headers), stream=True)
        if not addresses:
            raise _unreachable(str(url), "the host name does not resolve")
        # Dial the address that was checked: a second lookup could give another.
        request = self._client.build_request(
            "GET",
            url.copy_with(host=min(addresses, key=lambda address: ":" in address)),
            headers=headers | {"Host": url.netloc.decode(), "Connection": "close"},
            extensions={"sni_hostname": url.raw_host.decode()},
        )
        return self._client.send(request, stream=True)

    @cached_property
    def _client(self) -> httpx2.Client:
        # Its default trust is the operating system's certificates.
        return httpx2.Client(timeout=min(self._timeout, 30), headers={"User-Agent": "skillvisor"})


def _body(
    response: httpx2.Response, url: httpx2.URL, check_size: Callable[[int], None], deadline: float
) -> bytes | None:
    if response.status_code in (404, 410):
        return None
    if response.status_code != 200:
        raise _unreachable(str(url), f"it answered {response.status_code} {response.reason_phrase}")
    declared = response.headers.get("content-length", "")
    check_size(int(declared) if declared.isdecimal() else 0)
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        check_size(len(body))
        if time.monotonic() > deadline:
            raise _unreachable(str(url), "the download took too long (sources.timeout_seconds)")
    return bytes(body)


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _unreachable(url: str, cause: str) -> SkillvisorError:
    return SkillvisorError("unreachable", f"Cannot download {url}: {cause}.", "Check the address and your network.")
