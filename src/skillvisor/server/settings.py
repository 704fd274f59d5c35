"""The `[server]` section of config.toml."""

import ipaddress
import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from skillvisor.clock import parse_duration
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.policy.addresses import is_loopback
from skillvisor.records import Record, from_plain
from skillvisor.server.access import ROLES
from skillvisor.state.config import Config

_SOURCE_STARTS = ("gh:", "hub:", "git+", "https://", "http://")


class SignInSettings(NamedTuple):
    """`[server.oidc]`. `roles` gives for each role the groups that have it; `*` is everybody who can sign in."""

    issuer: str = ""
    client_id: str = ""
    client_secret_file: str = ""
    scopes: tuple[str, ...] = ("openid", "email", "profile")
    name_claim: str = "email"
    groups_claim: str = "groups"
    roles: Mapping[str, Any] = MappingProxyType({})


class ServiceSettings(NamedTuple):
    """`[server.services.NAME]`. A token counts if it has every one of `claims`, in whose values `*` is any text."""

    issuer: str = ""
    audience: str = ""
    claims: Mapping[str, Any] = MappingProxyType({})
    roles: tuple[str, ...] = ("reader",)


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
    # Those of [runtime.grants] with which any caller may start a workload.
    grants: tuple[str, ...] = ("default",)
    # For each caller on each replica, and for each address that has not signed in.
    requests_per_second: int = 500
    anonymous_per_second: int = 50
    body_bytes: int = 1 << 20
    session_term: str = "12h"
    # The console raises an alert when more than this many tokens of skills were handed out in a day; 0 for never.
    tokens_per_day: int = 0
    oidc: Mapping[str, Any] = MappingProxyType({})
    services: Mapping[str, Any] = MappingProxyType({})

    @property
    def address(self) -> str:
        """Where the server is reached, in the form in which a browser sends it as `Origin`."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        url = self.url.strip().rstrip("/").lower() or f"http{'s' * bool(self.tls_certificate)}://{host}:{self.port}"
        return url.removesuffix(":443" if url.startswith("https:") else ":80")

    @property
    def scopes(self) -> list[str]:
        return [
            source.strip().replace("https://github.com/", "gh:", 1).replace("git+gh:", "gh:")
            for source in self.allowed_sources
        ]

    @property
    def sign_in(self) -> SignInSettings | None:
        return _table("server.oidc", SignInSettings, self.oidc) if self.oidc else None

    @property
    def federated(self) -> dict[str, ServiceSettings]:
        tables = self.services.items()
        return {name: _table(f"server.services.{name}", ServiceSettings, table) for name, table in tables}


def read_settings(config: Config, **given: Any) -> ServerSettings:
    """The settings, with `given` over them; refused unless they are safe to serve with."""
    settings = config.section("server", ServerSettings)._replace(**given)
    _check_transport(settings)
    try:
        parse_duration(settings.session_term)
    except UsageError:
        raise _bad("server", "`session_term` must be like 30m, 12h or 7d") from None
    for name in ("requests_per_second", "anonymous_per_second", "body_bytes"):
        if getattr(settings, name) < 1:
            raise _bad("server", f"`{name}` must be at least 1")
    for scope in settings.scopes:
        if not scope.startswith(_SOURCE_STARTS) or scope.startswith("git+file:"):
            raise _bad("server", f"the source {scope!r} is not like gh:acme, gh:* or git+https://git.example.com")
    if sign_in := settings.sign_in:
        _check_sign_in(sign_in)
    for name, service in settings.federated.items():
        _check_service(f"server.services.{name}", service)
    return settings


def _check_transport(settings: ServerSettings) -> None:
    try:
        url = urlsplit(settings.address)
        is_origin = url.scheme in ("http", "https") and url.hostname and url.port != -1 and url.netloc.isascii()
        for proxy in settings.proxies:
            ipaddress.ip_network(proxy)
    except ValueError as error:
        raise _bad("server", str(error)) from None
    if not is_origin or url.path or url.query or url.fragment or url.username:
        raise _bad("server", "`url` must be like https://skills.example.com, without a path")
    if bool(settings.tls_certificate) != bool(settings.tls_key):
        raise _bad("server", "`tls_certificate` and `tls_key` go together")
    if url.scheme == "http" and (settings.tls_certificate or not is_loopback(url.hostname or "")) and settings.url:
        raise _bad("server", "`url` must start with https://; plain HTTP is for loopback only")
    if not is_loopback(settings.host):
        if not (settings.tls_certificate or settings.proxies):
            cause = "plain HTTP is for loopback only: set `tls_certificate` and `tls_key`, or name the `proxies`"
            raise _bad("server", f"to listen on {settings.host}, {cause}")
        if not (settings.url and url.scheme == "https"):
            raise _bad("server", f"to listen on {settings.host}, set `url` to the https:// address that people use")


def _check_sign_in(sign_in: SignInSettings) -> None:
    if not (sign_in.issuer and sign_in.client_id):
        raise _bad("server.oidc", "`issuer` and `client_id` are needed")
    if sign_in.client_secret_file and not os.access(sign_in.client_secret_file, os.R_OK):
        raise _bad("server.oidc", f"{sign_in.client_secret_file} cannot be read")
    _check_roles("server.oidc.roles", tuple(sign_in.roles))
    for role, groups in sign_in.roles.items():
        if not (isinstance(groups, list) and all(isinstance(group, str) for group in groups)):
            raise _bad("server.oidc.roles", f"{role!r} must be a list of groups")


def _check_service(section: str, service: ServiceSettings) -> None:
    patterns = service.claims.values()
    if not service.issuer or not all(isinstance(pattern, str) for pattern in patterns):
        raise _bad(section, "`issuer` is needed, and each of `claims` must be text")
    if not any(pattern.strip("*") for pattern in patterns):
        raise _bad(
            section, "`claims` must name a repository or subject, since anybody can get a token from a CI service"
        )
    _check_roles(section, service.roles)


def _check_roles(section: str, roles: tuple[str, ...]) -> None:
    if unknown := set(roles).difference(ROLES):
        raise _bad(section, f"{min(unknown)!r} is not one of the roles, which are {', '.join(ROLES)}")


def _table(section: str, kind: type[Record], table: object) -> Record:
    try:
        return from_plain(kind, table)
    except ValueError as error:
        raise _bad(section, str(error)) from None


def _bad(section: str, cause: str) -> SkillvisorError:
    return SkillvisorError("bad_config", f"Under [{section}], {cause}.", "Correct config.toml; see docs/server.md.")
