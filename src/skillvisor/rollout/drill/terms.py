"""What a drill takes over from the machine that it checks: the rules, and nothing that leads anywhere."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import tomlkit

from skillvisor.delivery.analysis import configured_context
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import UsageError
from skillvisor.policy.engine import PolicyFile, validate
from skillvisor.skill import ids
from skillvisor.skill.reference import parse_reference

DEFAULT_SOURCE = "gh:skillvisor-drill/skills"
# None stands for the whole section. Credentials, servers, destinations and addresses must never be among these.
_COPIED: dict[str, tuple[str, ...] | None] = {
    "limits": None,
    "approvals": None,
    "sandbox": ("interpreters", "quotas"),
    "runtime": ("data_classes", "handoff_depth", "workload_seconds", "token_seconds"),
    "registry": ("offline",),
}


class Terms(NamedTuple):
    """`source` is the name under which the drill's own repository is served to it. `approver` may be empty."""

    source: str
    approver: str
    preset: str
    settings: dict[str, dict[str, Any]]
    # Texts by their path in a home, and in a project's .atskills/.
    home_files: dict[str, str]
    project_files: dict[str, str]

    def config(self, more: Mapping[str, Mapping[str, Any]]) -> str:
        tables = {name: {**self.settings.get(name, {}), **more.get(name, {})} for name in (*self.settings, *more)}
        return tomlkit.dumps({"policy": {"preset": self.preset}, **tables})


def copy_terms(workspace: Workspace, source: str = DEFAULT_SOURCE, approver: str = "") -> Terms:
    """Files that may grant go into the home and those that may only forbid into the project, so each keeps its rank."""
    config, policy = workspace.config, workspace.policy
    for file in policy.granting + policy.restricting:
        validate(file)
    settings = {}
    for section, names in _COPIED.items():
        merged = {**config.user.tables.get(section, {}), **config.system.tables.get(section, {})}
        settings[section] = {name: value for name, value in merged.items() if names is None or name in names}
    rules = tuple(PolicyFile(*file) for file in configured_context(config).extra_rules)
    home_files = _numbered("policy.d", policy.granting, ".cedar") | _numbered("rules.d", rules, ".toml")
    # A pin on a registry's keys is no file of anybody's. It says whom to trust, and the drill has keys of its own.
    written = tuple(file for file in policy.restricting if file.name.lower().endswith(".cedar"))
    project_files = _numbered("policy.d", written, ".cedar")
    return Terms(_repository(source), approver, policy.preset, settings, home_files, project_files)


def _numbered(folder: str, files: tuple[PolicyFile, ...], suffix: str) -> dict[str, str]:
    stems = ("".join(filter(str.isalnum, os.path.basename(file.name).removesuffix(suffix))) for file in files)
    return {f"{folder}/{number:03}-{stem[:40]}{suffix}": files[number].text for number, stem in enumerate(stems)}


def _repository(source: str) -> str:
    named = parse_reference(source).id if source.startswith("gh:") and "/" in source.rstrip("/") else ""
    if not named or ids.locate(named).path:
        raise UsageError("usage", f"{source!r} is not a repository.", "Write it like gh:acme/skills.")
    return named
