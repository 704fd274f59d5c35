"""Configuration and policy files. The machine's outrank the user's, and a project's can only tighten.

Each of the three folders may hold `config.toml`, `policy.cedar` and `policy.d/*.cedar`. The package that needs a
section declares it as a named tuple with defaults and reads it with `Config.section`.
"""

import os
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.engine import PRESETS, Policy, PolicyFile
from skillvisor.records import Record, from_plain
from skillvisor.skill.limits import Limits
from skillvisor.state.files import read_text

if TYPE_CHECKING:
    from skillvisor.state.membership import Membership, RegistrySettings

MEMBERSHIP_FILE = "registry.json"
SECTIONS = (
    "admission",
    "agents",
    "approvals",
    "assurance",
    "limits",
    "log",
    "policy",
    "registry",
    "resident",
    "rollout",
    "runtime",
    "sandbox",
    "search",
    "server",
    "sets",
    "sources",
)
# What these say can only take something away.
PROJECT_SECTIONS = ("policy", "sets")


class PolicySettings(NamedTuple):
    preset: str = "default"


class Layer(NamedTuple):
    folder: str
    tables: dict[str, Any]

    @property
    def path(self) -> str:
        return os.path.join(self.folder, "config.toml")

    def section(self, name: str, kind: type[Record]) -> Record:
        """This layer's own settings, over the defaults."""
        try:
            return from_plain(kind, self.tables.get(name, {}))
        except ValueError as error:
            raise _broken(self.path, f"under [{name}], {error}") from None


class Config:
    def __init__(self, system_folder: str, home_folder: str, project_folder: str | None = None) -> None:
        self.system = _read_layer(system_folder, SECTIONS)
        self.user = _read_layer(home_folder, SECTIONS)
        self.project = _read_layer(project_folder, PROJECT_SECTIONS) if project_folder else None

    def section(self, name: str, kind: type[Record]) -> Record:
        """The user's settings, and over them the machine's. A project's are asked for by name, from `project`."""
        if name not in self.system.tables:
            return self.user.section(name, kind)
        system = self.system.section(name, kind)
        fixed = {field: getattr(system, field) for field in self.system.tables[name]}
        return self.user.section(name, kind)._replace(**fixed)

    @property
    def limits(self) -> Limits:
        return self.section("limits", Limits)

    @cached_property
    def membership(self) -> "Membership | None":
        """The registry that this machine has joined."""
        if not os.path.lexists(os.path.join(self.user.folder, MEMBERSHIP_FILE)):
            return None
        from skillvisor.state.membership import read

        return read(self.user.folder)

    @cached_property
    def pinned_root(self) -> str:
        """The fingerprint of the only registry whose approvals count here; empty if there is none."""
        is_set = "registry" in self.system.tables or "registry" in self.user.tables
        return self.registry.root.strip().lower() if is_set else ""

    @cached_property
    def registry(self) -> "RegistrySettings":
        from skillvisor.state.membership import RegistrySettings

        return self.section("registry", RegistrySettings)

    @cached_property
    def offline_limits(self) -> dict[str, int]:
        """Seconds by risk tier: the registry's, unless this machine has shortened them."""
        from skillvisor.trust.freshness import parse_limits, tighten

        return tighten(self.membership.offline if self.membership else {}, parse_limits(self.registry.offline))

    def policy(self) -> Policy:
        own = self.own_policy()
        if not (self.membership or self.pinned_root):
            return own
        from skillvisor.state.membership import with_registry

        system = _policy_files(self.system.folder) if self.pinned_root else ()
        return with_registry(own, self.membership, is_pinned=bool(self.pinned_root), system=system)

    def own_policy(self) -> Policy:
        """Without what a registry adds."""
        layers = [self.system, self.user, *([self.project] if self.project else [])]
        preset = max((_preset(layer) for layer in layers), key=PRESETS.index)
        try:
            system, user, *project = (_policy_files(layer.folder) for layer in layers)
        except (OSError, SkillvisorError) as error:
            raise Refusal("denied", f"A policy cannot be read: {error}", "Correct or remove the file.") from None
        # Once an administrator has set a policy, the user's permits no longer count.
        if system or "policy" in self.system.tables:
            return Policy(preset, system, sum(project, user))
        return Policy(preset, user, sum(project, ()))


def _preset(layer: Layer) -> str:
    preset = layer.section("policy", PolicySettings).preset
    if preset not in PRESETS:
        raise _broken(layer.path, f"the preset {preset!r} is not one of {', '.join(PRESETS)}")
    return preset


def _policy_files(folder: str) -> tuple[PolicyFile, ...]:
    more = os.path.join(folder, "policy.d")
    names = sorted(name for name in os.listdir(more) if name.lower().endswith(".cedar")) if os.path.isdir(more) else []
    paths = [os.path.join(folder, "policy.cedar"), *(os.path.join(more, name) for name in names if name[0] != ".")]
    files = []
    for path in paths:
        if (text := read_text(path)) is not None:
            files.append(PolicyFile(path, text))
        elif os.path.islink(path):
            raise FileNotFoundError(f"{path} is a link to nothing.")
    return tuple(files)


def _read_layer(folder: str, sections: tuple[str, ...]) -> Layer:
    layer = Layer(folder, {})
    text = read_text(layer.path)
    if text:
        layer = Layer(folder, _parse(layer.path, text))
    if unknown := layer.tables.keys() - sections:
        raise _broken(layer.path, f"{min(unknown)!r} is not one of its sections, which are {', '.join(sections)}")
    return layer


@lru_cache(maxsize=16)
def _parse(path: str, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _broken(path, str(error)) from None


def _broken(path: str, cause: str) -> SkillvisorError:
    return SkillvisorError(
        "bad_config", f"{path}: {cause}.", "Correct that line; docs/configuration.md lists them all."
    )
