"""The `[server]` section of config.toml."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple


class ServerSettings(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8750
    # The address that people and nodes use; needed as soon as that is not loopback.
    url: str = ""
    tls_certificate: str = ""
    tls_key: str = ""
    # The addresses or networks of the proxies that end TLS in front of this server.
    proxies: tuple[str, ...] = ()
    # What callers may have the server fetch, such as gh:acme or git+https://git.example.com.
    allowed_sources: tuple[str, ...] = ()
    # For each caller on each replica, and for each address that has not signed in.
    requests_per_second: int = 500
    anonymous_per_second: int = 50
    body_bytes: int = 1 << 20
    session_term: str = "12h"
    # The provider that people sign in with, and by name those whose tokens CI and other workloads bring.
    oidc: Mapping[str, Any] = MappingProxyType({})
    federation: Mapping[str, Any] = MappingProxyType({})
