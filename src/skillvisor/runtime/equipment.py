"""Filling in the sandbox's specification from the workspace, the settings and the skill."""

import json
import os
import re
from collections.abc import Callable, Sequence

from skillvisor.delivery.load import Verified
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.policy.capabilities import ANY, targets
from skillvisor.registry import catalogue
from skillvisor.runtime import interpreters, sandbox_settings
from skillvisor.runtime.reach import Reach
from skillvisor.runtime.sandbox_settings import Settings
from skillvisor.sandbox import host, toolchain
from skillvisor.sandbox.spec import OWN_FOLDER, Quotas, Spec, Streams
from skillvisor.skill.digest import digest_bytes, hash_bytes

_ECOSYSTEMS = {"pypi": "PyPI", "npm": "npm"}
_SKILLS = f"{OWN_FOLDER}/skills"
# Puts the skills where agents look. It runs inside, because the agent controls its home and may have left links there.
_LINK_SKILLS = f"""for folder in ~/.agents/skills ~/.claude/skills; do
    mkdir -p "$folder" && find "$folder" -maxdepth 1 -lname '{_SKILLS}/*' -delete
    for skill in {_SKILLS}/*; do [ ! -e "$skill" ] || ln -s "$skill" "$folder"; done
done; exec "$@"
"""


def project_of(workspace: Workspace) -> str:
    project = workspace.project.root if workspace.project else workspace.cwd
    # Skills saved in the home folder do not make it the project of everything below it.
    return workspace.cwd if project in host.homes() else project


def bare(workspace: Workspace, command: Sequence[str], quotas: Quotas, streams: Streams) -> Spec:
    """A sandbox around the project in which nothing can be written or reached."""
    project = project_of(workspace)
    spec = Spec(
        tuple(command),
        project,
        state=os.path.realpath(workspace.home.folder("sandbox")),
        directory=os.path.relpath(workspace.cwd, project),
        hidden=(os.path.realpath(workspace.home.path),),
        quotas=quotas,
        streams=streams,
    )
    host.check_possible(spec)
    return spec


def with_reach(
    spec: Spec, workspace: Workspace, settings: Settings, granted: Reach, asked: Reach, lacking: list[str]
) -> Spec:
    credentials = []
    # With nowhere to send it, a key is not even read.
    names = [*granted.credentials, *(settings.credentials if ANY in granted.credentials else ())]
    for name in dict.fromkeys(each for each in names if each.isidentifier() and granted.hosts):
        try:
            credentials.append(sandbox_settings.credential(settings, name))
        except SkillvisorError as error:
            if error.code != "no_credential":
                raise
            lacking.append(str(error))
    is_fixed = "private_addresses" in workspace.config.system.tables.get("sandbox", {})
    private = settings.private_addresses + (() if is_fixed else _loopback_addresses(asked.hosts))
    return spec._replace(
        hosts=granted.hosts, writable=granted.writes, credentials=tuple(credentials), private_addresses=private
    )


def for_skill(
    spec: Spec, workspace: Workspace, skill: Verified, tell: Callable[[str], None], *, packages: bool
) -> Spec:
    spec = toolchain.with_interpreters(spec._replace(skill=skill.checked.path))
    ecosystems = interpreters.ecosystems_for(spec.command[0]) if packages else ()
    if ecosystems and (needed := [each for each in _dependencies(workspace, skill) if each[0] in ecosystems]):
        from skillvisor.sandbox.packages import Package, with_packages

        return with_packages(spec, (Package(*each) for each in needed), tell)
    return spec


def for_agent(spec: Spec, skills: Sequence[Verified]) -> Spec:
    home = os.path.join(spec.state, "homes", hash_bytes(os.fsencode(spec.project))[:24])
    names = [re.sub(r"^\.|[^\w.-]", "-", skill.cleared.version.name) for skill in skills]
    if len(set(names)) < len(names):
        raise UsageError("ambiguous", "Two of those skills have the same name.", "Leave one of them out.")
    shown = tuple((skill.checked.path, f"{_SKILLS}/{name}") for name, skill in zip(names, skills, strict=True))
    terminal = {name: os.environ[name] for name in ("TERM", "COLORTERM", "NO_COLOR") if name in os.environ}
    spec = toolchain.with_program(toolchain.with_interpreters(spec._replace(home=home, environment=terminal)))
    return spec._replace(command=("sh", "-c", _LINK_SKILLS, "sandbox", *spec.command), readable=spec.readable + shown)


def _loopback_addresses(hosts: Sequence[str]) -> tuple[str, ...]:
    """Whoever types a loopback address has named it, and is the administrator of their own services."""
    found: list[str] = []
    for text in hosts:
        from skillvisor.policy.addresses import is_loopback
        from skillvisor.sandbox.network import Endpoint, parse_endpoint

        name, port = parse_endpoint(text)
        if is_loopback(name):
            found += (str(Endpoint(each, port)) for each in (("127.0.0.1", "::1") if name == "localhost" else [name]))
    return tuple(found)


def _dependencies(workspace: Workspace, skill: Verified) -> list[tuple[str, str, str]]:
    """The packages of the SBOM whose digest the approver signed, less those they denied, and those they added."""
    version, approval = skill.cleared.version, skill.cleared.approval
    admitted = (target.partition("/") for target in targets(approval.capabilities, "package.install"))
    added = [(_ECOSYSTEMS[kind], name, "") for kind, _, name in admitted if kind in _ECOSYSTEMS]
    text = catalogue.report(workspace.home, version) or "{}"
    # Most skills have none, and are spared these imports.
    if not json.loads(text).get("dependencies"):
        return added
    import msgspec

    from skillvisor.admission.report import Report
    from skillvisor.admission.sbom import cyclonedx

    report = msgspec.json.decode(text, type=Report)
    if digest_bytes(cyclonedx(report, version.name)) != approval.sbom_digest:
        raise Refusal(
            "tampered",
            "Its list of packages here is not the one that was approved.",
            "Review it again with `skillvisor approve REF`, or run it with --no-packages.",
        ).about(version.id)
    denied = set(targets(report.capabilities, "package.install")) - set(
        targets(approval.capabilities, "package.install")
    )
    listed = [each for each in report.dependencies if f"{each.ecosystem.lower()}/{each.name}" not in denied]
    return added + [(each.ecosystem, each.name, each.version) for each in listed]
