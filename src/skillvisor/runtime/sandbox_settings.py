"""The `[sandbox]` section of the configuration: quotas, interpreters, private addresses and credentials."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.records import from_plain
from skillvisor.sandbox.spec import MIB, Credential, Quotas
from skillvisor.state.config import Config
from skillvisor.state.files import read_text

_DAY = 24 * 60 * 60
# An agent works for hours, and a quota that ends it also discards its changes.
_AGENT_QUOTAS = Quotas(
    seconds=7 * _DAY,
    cpu_seconds=7 * _DAY,
    memory_bytes=16384 * MIB,
    processes=4096,
    output_bytes=16384 * MIB,
    scratch_bytes=4096 * MIB,
    write_bytes=8192 * MIB,
    upload_bytes=16384 * MIB,
    download_bytes=16384 * MIB,
)
_LARGEST = 2**53


class Settings(NamedTuple):
    interpreters: tuple[str, ...] = ("python3", "node", "bash", "sh")
    private_addresses: tuple[str, ...] = ()
    quotas: Mapping[str, Any] = {}
    agent_quotas: Mapping[str, Any] = {}
    credentials: Mapping[str, Any] = {}


class CredentialSettings(NamedTuple):
    hosts: tuple[str, ...] = ()
    header: str = "Authorization"
    prefix: str = "Bearer "
    # Where the key is kept. Without one, it is in the environment variable of the credential's name.
    file: str = ""


# A vendor's key goes to that vendor without any configuration.
_VENDORS: dict[str, dict[str, Any]] = {
    "ANTHROPIC_API_KEY": {"hosts": ["api.anthropic.com"], "header": "x-api-key", "prefix": ""},
    "GEMINI_API_KEY": {"hosts": ["generativelanguage.googleapis.com"], "header": "x-goog-api-key", "prefix": ""},
    "GH_TOKEN": {"hosts": ["api.github.com"]},
    "GITHUB_TOKEN": {"hosts": ["api.github.com"]},
    "OPENAI_API_KEY": {"hosts": ["api.openai.com"]},
}


def read(config: Config) -> Settings:
    settings = config.section("sandbox", Settings)
    for text in settings.private_addresses:
        import ipaddress

        from skillvisor.sandbox.network import parse_endpoint

        try:
            ipaddress.ip_address(parse_endpoint(text).host)
        except (ValueError, SkillvisorError):
            raise _broken(
                "sandbox", f"{text!r} in `private_addresses` is not an address, such as 10.0.0.5:8080"
            ) from None
    return settings


def quotas(settings: Settings, *, for_agent: bool) -> Quotas:
    name, defaults = ("agent_quotas", _AGENT_QUOTAS) if for_agent else ("quotas", Quotas())
    given = getattr(settings, name)
    try:
        from_plain(Quotas, given)
    except ValueError as error:
        raise _broken(f"sandbox.{name}", str(error)) from None
    for field, amount in given.items():
        if not 0 < amount < _LARGEST:
            raise _broken(f"sandbox.{name}", f"{field!r} must be between 1 and {_LARGEST:,}")
    return defaults._replace(**given)


def credential(settings: Settings, name: str) -> Credential:
    """The credential of this name with its value, for a door that adds it to requests."""
    from skillvisor.sandbox.leaks import MIN_SECRET_LENGTH
    from skillvisor.sandbox.network import parse_endpoint

    section = f"sandbox.credentials.{name}"
    if (given := {**_VENDORS, **settings.credentials}.get(name)) is None:
        fix = f'Add `[{section}]` with `hosts = ["api.example.com"]` to config.toml.'
        raise SkillvisorError("no_credential", f"No host is configured for the credential {name}.", fix)
    try:
        found = from_plain(CredentialSettings, given)
        if not found.hosts or any(parse_endpoint(host).host == "*" for host in found.hosts):
            raise ValueError("`hosts` must name the hosts that may see this key")
        if not re.fullmatch(r"[A-Za-z_]\w* [\w-]+ [ -~]*", f"{name} {found.header} {found.prefix}", re.ASCII):
            raise ValueError("its name, `header` or `prefix` holds a character that is not allowed there")
    except (ValueError, SkillvisorError) as error:
        raise _broken(section, str(error).rstrip(".")) from None
    value = (read_text(os.path.expanduser(found.file)) if found.file else os.environ.get(name)) or ""
    if not re.fullmatch(rf"[ -~]{{{MIN_SECRET_LENGTH},}}", value := value.strip()):
        cause = f"is not one line of at least {MIN_SECRET_LENGTH} ASCII characters" if value else "has no value"
        fix = f"Put the key in {found.file or f'the environment variable {name}'}."
        raise SkillvisorError("no_credential", f"The credential {name} {cause}.", fix)
    return Credential(name, value, found.hosts, found.header, found.prefix)


def _broken(section: str, cause: str) -> SkillvisorError:
    return SkillvisorError(
        "bad_config", f"config.toml: under [{section}], {cause}.", "Correct it; see docs/sandbox.md."
    )
