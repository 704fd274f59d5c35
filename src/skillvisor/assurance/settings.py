"""The `[assurance]` section of the configuration. A project cannot set it, so nor can a skill or an artifact."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from skillvisor.assurance.findings import Condition
from skillvisor.errors import SkillvisorError
from skillvisor.records import Record, from_plain
from skillvisor.runtime.rights import fits
from skillvisor.state.config import Config

_MIB = 1024 * 1024
KINDS_OF_CHECK: dict[str, Condition] = {"test": "critical_test", "privacy": "privacy_legal", "legal": "privacy_legal"}
# Families that go by more than one word.
_FAMILIES = {"gpt": ("o?", "o?-*", "chatgpt*", "codex*"), "mistral": ("mixtral*", "ministral*", "codestral*")}


class Settings(NamedTuple):
    repairs: int = 3
    # How many lines a repair may change for a failure that has no place in the text.
    repair_lines: int = 40
    # Skills that were loaded this recently count as used, where the log does not say by which agent.
    recent_hours: int = 12
    artifact_bytes: int = 32 * _MIB
    source_bytes: int = 64 * _MIB
    claims: int = 50_000
    # The data classes that may hold personal data, and the models that may contribute.
    personal_data: tuple[str, ...] = ("confidential",)
    models: tuple[str, ...] = ("*",)
    families: Mapping[str, Any] = {}
    roles: Mapping[str, Any] = {}
    checks: Mapping[str, Any] = {}
    destinations: Mapping[str, Any] = {}


class Roles(NamedTuple):
    writer: tuple[str, ...] = ("*",)
    reviewer: tuple[str, ...] = ("*",)
    approver: tuple[str, ...] = ("*",)
    publisher: tuple[str, ...] = ("*",)
    authority: tuple[str, ...] = ("*",)


class OwnerCheck(NamedTuple):
    command: tuple[str, ...] = ()
    # Where it runs, read-only. Without one it sees only the artifact.
    folder: str = ""
    kind: str = "test"
    critical: bool = True
    files: tuple[str, ...] = ("*",)
    seconds: int = 120


class Destination(NamedTuple):
    """A folder, or with `branch` a folder on that branch of `repository`."""

    folder: str = ""
    repository: str = ""
    branch: str = ""
    data_classes: tuple[str, ...] = ("public", "internal")


def read(config: Config) -> Settings:
    settings = config.section("assurance", Settings)
    for name, value in settings._asdict().items():
        if isinstance(value, int) and not 0 <= value < 2**31:
            raise _broken("assurance", f"{name!r} must be between 0 and {2**31 - 1:,}")
    return settings


def roles_of(settings: Settings, name: str) -> list[str]:
    roles = _table(Roles, "roles", settings.roles)
    return [role for role, patterns in roles._asdict().items() if any(fits(name, one) for one in patterns)]


def family_of(settings: Settings, model: str) -> str:
    """As configured, or else the first word of the model's own name."""
    for family, patterns in settings.families.items():
        if not (isinstance(patterns, list) and all(isinstance(one, str) for one in patterns)):
            raise _broken("assurance.families", f"{family!r} must be a list of text")
        if any(fits(model, one) for one in patterns):
            return family
    name = re.sub(r"^(?:\w+\.)+(?=[a-z]{3})|^meta-", "", model.lower().removeprefix("scripted:").rpartition("/")[2])
    known = (family for family, patterns in _FAMILIES.items() if any(fnmatchcase(name, one) for one in patterns))
    return next(known, "") or re.split(r"[^a-z]", name)[0]


def owner_checks(settings: Settings, artifact_name: str) -> dict[str, OwnerCheck]:
    """Those that apply to a file of this name."""
    found = {name: _table(OwnerCheck, f"checks.{name}", table) for name, table in settings.checks.items()}
    for name, check in found.items():
        if not check.command or check.kind not in KINDS_OF_CHECK or check.seconds <= 0:
            cause = f"it needs a `command`, a `kind` out of {', '.join(KINDS_OF_CHECK)}, and `seconds` above 0"
            raise _broken(f"assurance.checks.{name}", cause)
        if not (check.critical or check.kind == "test"):
            raise _broken(f"assurance.checks.{name}", f"a {check.kind} check is always critical")
        _check_absolute(f"checks.{name}", check.folder)
    lower = artifact_name.lower()
    return {name: check for name, check in found.items() if any(fits(lower, one.lower()) for one in check.files)}


def destinations(settings: Settings) -> dict[str, Destination]:
    found = {name: _table(Destination, f"destinations.{name}", one) for name, one in settings.destinations.items()}
    for name, one in found.items():
        if bool(one.repository) != bool(one.branch) or not (one.folder or one.branch):
            raise _broken(f"assurance.destinations.{name}", "it needs a `folder`, or a `repository` and a `branch`")
        _check_absolute(f"destinations.{name}", "" if one.branch else one.folder)
    return found


def _check_absolute(table: str, folder: str) -> None:
    if folder and not os.path.isabs(os.path.expanduser(folder)):
        raise _broken(f"assurance.{table}", "`folder` must be a full path")


def _table(kind: type[Record], name: str, table: object) -> Record:
    try:
        return from_plain(kind, table)
    except ValueError as error:
        raise _broken(f"assurance.{name}", str(error)) from None


def _broken(section: str, cause: str) -> SkillvisorError:
    return SkillvisorError(
        "bad_config", f"config.toml: under [{section}], {cause}.", "Correct it; see docs/assurance.md."
    )
