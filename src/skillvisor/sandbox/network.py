"""Where a request may go: match the name, resolve it once, check every address, and dial one that was checked."""

import ipaddress
import re
import socket
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.policy.addresses import is_public
from skillvisor.policy.capabilities import ANY, UNKNOWN

Resolver = Callable[[str, int], Sequence[str]]

CONNECT_SECONDS = 15
WEB_PORTS = (80, 443)
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::([0-9]{1,5}))?")
_NAME = re.compile(r"(?:\*\.)?(?:[a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*")


class Endpoint(NamedTuple):
    host: str
    # In a rule, 0 stands for the two web ports.
    port: int = 0

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


@lru_cache(maxsize=1024)
def parse_endpoint(text: str, default_port: int = 0) -> Endpoint:
    """`host[:port]` in canonical form: lower case, ASCII, no final dot, and one spelling for each address."""
    try:
        if text.count(":") > 1 and not text.startswith("["):
            return Endpoint(str(ipaddress.IPv6Address(text)), default_port)
        match = _AUTHORITY.fullmatch(text.lower())
        if not match or not 0 < int(match[3] or 1) < 65536:
            raise ValueError(text)
        host = match[1] or match[2].removesuffix(".").encode("idna").decode()
        if host != ANY and not _NAME.fullmatch(host):
            host = str(ipaddress.ip_address(host))
    except ValueError:
        raise UsageError(
            "bad_host", f"{text!r} is not a host.", "Write a name or address and no URL: api.example.com or [::1]:8080."
        ) from None
    return Endpoint(host, int(match[3] or default_port))


def matches(target: Endpoint, rules: Iterable[str]) -> bool:
    """Whether a rule names `target`. A rule is `host[:port]`, `*.domain[:port]` or `*`."""
    for rule in (parse_endpoint(text) for text in rules if text != UNKNOWN):
        named = rule.host in (ANY, target.host) or (rule.host.startswith("*.") and target.host.endswith(rule.host[1:]))
        if named and (target.port == rule.port if rule.port else rule.host == ANY or target.port in WEB_PORTS):
            return True
    return False


def resolve(host: str, port: int) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except OSError as error:
        raise SkillvisorError(
            "unreachable", f"{host} could not be looked up: {error.strerror}.", "Check the name and your connection."
        ) from None


def permitted_addresses(
    target: Endpoint, hosts: Iterable[str], private_addresses: Iterable[str] = (), resolver: Resolver = resolve
) -> list[str]:
    """The addresses at which `target` may be dialled."""
    # The name is judged before it is looked up, because a look-up carries data out too.
    if not matches(target, hosts):
        raise Refusal(
            "host_not_allowed",
            f"{target} is not among the allowed hosts.",
            f"If it should be, run again with --allow-host {target}.",
        )
    named = [text for text in private_addresses if ANY not in text]
    found = resolver(target.host, target.port)
    permitted = [each for each in found if is_public(each) or matches(Endpoint(each, target.port), named)]
    if not permitted:
        raise Refusal(
            "private_address",
            f"{target} leads to {', '.join(found)}, which is not a public address.",
            "An administrator can name that address and port in `private_addresses` under [sandbox] in config.toml.",
        )
    return permitted


def dial(addresses: Sequence[str], port: int) -> socket.socket:
    """Connect to the first of `permitted_addresses` that answers, without asking the resolver again."""
    cause = ""
    for address in addresses:
        try:
            return socket.create_connection((address, port), CONNECT_SECONDS)
        except OSError as error:
            cause = f"{Endpoint(address, port)} does not answer: {error.strerror or error}."
    raise SkillvisorError("unreachable", cause, "Check that the service is up.")
