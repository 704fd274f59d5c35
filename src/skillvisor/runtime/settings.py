"""The `[runtime]` section of the configuration. A project cannot set it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.policy.capabilities import split
from skillvisor.records import Record, from_plain
from skillvisor.runtime import rights
from skillvisor.runtime.rights import Limit, Rights
from skillvisor.state.config import Config

LONGEST_LIFE = 24 * 60 * 60
LOCAL = "local"


class Settings(NamedTuple):
    # The `iss` of tokens. Empty stands for this home's URN.
    issuer: str = ""
    workload_seconds: int = 3600
    token_seconds: int = 300
    approval_seconds: int = 900
    handoff_depth: int = 3
    result_bytes: int = 4 * 1024 * 1024
    tool_seconds: int = 120
    grants: Mapping[str, Any] = {}
    data_classes: Mapping[str, Any] = {}
    identity_providers: Mapping[str, Any] = {}
    resources: Mapping[str, Any] = {}
    servers: Mapping[str, Any] = {}


class Grant(NamedTuple):
    """The most that a workload may ever do. `ask` names the effects that need a person's approval each time."""

    capabilities: Sequence[str] = ()
    effects: Sequence[str] = (rights.READ,)
    ask: Sequence[str] = ()
    calls_per_minute: int = 600
    calls: int = 100_000

    def rights(self, name: str) -> Rights:
        capabilities = tuple(rights.canonical(str(each)) for each in self.capabilities)
        effects = rights.check_effects(self.effects)
        for capability in capabilities:
            if (effect := rights.EFFECT_OF_KIND.get(split(capability)[0])) and effect not in effects:
                message = f"The grant has {capability} but not the effect {effect}."
                raise UsageError("bad_grant", message, f'Add "{effect}" to its `effects`.')
        source = f"the grant {name}" if name else "the grant"
        return Rights((Limit(source, capabilities),), effects, rights.check_effects(self.ask))


class DataClass(NamedTuple):
    # Where a model may run: "local", or hosts as in `net.connect`.
    models: tuple[str, ...] = (LOCAL,)
    # Whether a skill that nobody approved may be tried.
    untrusted: bool = False


class IdentityProvider(NamedTuple):
    issuer: str = ""
    audience: str = ""
    # Patterns for `sub`, and for any other claims.
    subjects: tuple[str, ...] = ()
    claims: Mapping[str, Any] = {}
    grant: str = "default"
    # Without either of these, the keys are found through the issuer's discovery document.
    jwks_uri: str = ""
    jwks_file: str = ""


class Resource(NamedTuple):
    """The scopes of one resource server, by side effect."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()
    approve: tuple[str, ...] = ()


class Server(NamedTuple):
    """An MCP server: a command or a URL. A tool that no pattern names counts as a write."""

    command: tuple[str, ...] = ()
    environment: Mapping[str, Any] = {}
    url: str = ""
    # Names under [sandbox.credentials].
    credentials: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()
    approve: tuple[str, ...] = ()
    # The tools that write to an agent's persistent memory.
    memory: tuple[str, ...] = ()


_GRANTS = {"default": {"capabilities": ["fs.read:*", "script.run:*"]}}
_DATA_CLASSES = {
    "public": {"models": ["*"], "untrusted": True},
    "internal": {"models": ["*"]},
    "confidential": {},
}
_MOST = {"workload_seconds": LONGEST_LIFE, "token_seconds": 3600, "approval_seconds": LONGEST_LIFE, "handoff_depth": 16}


@lru_cache(maxsize=16)
def read(config: Config) -> Settings:
    settings = config.section("runtime", Settings)
    for name, value in settings._asdict().items():
        least, most = int(name != "handoff_depth"), _MOST.get(name, 2**31)
        if isinstance(value, int) and not least <= value <= most:
            raise broken("runtime", f"{name!r} must be between {least} and {most:,}")
    return settings


def grant(config: Config, given: Grant | str) -> tuple[str, Grant]:
    """A grant with its name. Once an administrator has defined grants, there are no others."""
    is_fixed = "grants" in config.system.tables.get("runtime", {})
    grants = {**({} if is_fixed else _GRANTS), **read(config).grants}
    if isinstance(given, str):
        return given, entry(Grant, "grants", given, grants)
    if is_fixed:
        names = ", ".join(grants)
        raise Refusal("denied", "An administrator defines the grants on this machine.", f"Name one of them: {names}.")
    return "", given


def data_class(config: Config, name: str) -> DataClass:
    return entry(DataClass, "data_classes", name, {**_DATA_CLASSES, **read(config).data_classes})


def entry(kind: type[Record], table: str, name: str, entries: Mapping[str, Any]) -> Record:
    if name not in entries:
        known = f", or name one of {', '.join(entries)}" if entries else ""
        raise UsageError(
            "not_configured",
            f"{name!r} is not among the {table.replace('_', ' ')}.",
            f"Add it under [runtime.{table}] in config.toml{known}.",
        )
    try:
        return from_plain(kind, entries[name])
    except ValueError as error:
        raise broken(f"runtime.{table}.{name}", str(error)) from None


def broken(section: str, cause: str) -> SkillvisorError:
    return SkillvisorError(
        "bad_config", f"config.toml: under [{section}], {cause}.", "Correct it; see docs/runtime.md."
    )
