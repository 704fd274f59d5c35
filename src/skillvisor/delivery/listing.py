"""What is there, and why each skill loads or does not."""

import os
from typing import NamedTuple

from skillvisor.delivery import lockfile, locking, pins, resolve
from skillvisor.delivery.clearance import CHECKS, Trace, check_bytes, clear
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.registry import catalogue, stops
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.trust.channels import APPROVED, SUPERSEDED
from skillvisor.trust.statements import Approval


class Summary(NamedTuple):
    id: str
    name: str
    digest: str
    urn: str
    channel: str
    risk: str
    description: str
    revision: str
    pinned: bool
    # What analysis said, where it has just run.
    verdict: str = ""


class Listed(NamedTuple):
    skills: list[Summary]
    # What ought to load here but does not, and why.
    failed: list[Failure]


class Check(NamedTuple):
    """`passed` is None for a check that was not reached."""

    check: str
    passed: bool | None
    detail: str


class Explanation(NamedTuple):
    id: str
    digest: str
    loads: bool
    checks: list[Check]
    approval: Approval | None
    error: SkillvisorError | None


def summarise(workspace: Workspace, version: Version, verdict: str = "") -> Summary:
    stop = stops.find(workspace.home, version.id, version.digest)
    channel = stop.channel if stop else version.standing
    try:
        pinned = resolve.pinned_digest(workspace, version.id) == version.digest
    except SkillvisorError:
        pinned = False
    facts = (version.id, version.name, version.digest, version.urn, channel, version.risk, version.description)
    return Summary(*facts, version.revision, pinned, verdict)


def list_skills(workspace: Workspace, collection: str = "", channel: str = "") -> Listed:
    listed = Listed([], [])
    pins.catch_up(workspace)
    scope = workspace.parse(collection).id if collection else ""
    versions = [*catalogue.history(workspace.home, scope), *catalogue.below(workspace.home, scope)]
    for version in versions:
        summary = summarise(workspace, version)
        if resolve.is_visible(workspace, version) and channel in ("", summary.channel):
            listed.skills.append(summary)
    in_use = [one.id for one in listed.skills if one.channel == APPROVED or (one.pinned and one.channel == SUPERSEDED)]
    project = workspace.project
    entries = locking.read(project) if project and not (scope or channel) else []
    named = [(project.identify(entry.ref), entry.kind) for entry in entries if project]
    in_use += [skill_id for skill_id, kind in named if kind == lockfile.PIN]
    for skill_id in {ids.key_of(skill_id): skill_id for skill_id in in_use}.values():
        try:
            clear(workspace, skill_id)
        except SkillvisorError as error:
            listed.failed.append(Failure(skill_id, error.about(skill_id, workspace.reference_to(skill_id))))
    for skill_id in (skill_id for skill_id, kind in named if kind == lockfile.SUBMISSION):
        waits = SkillvisorError("not_approved", "It was submitted through the lock.", "Run `skillvisor approve REF`.")
        listed.failed.append(Failure(skill_id, waits.about(skill_id, workspace.reference_to(skill_id))))
    return listed


def completions(workspace: Workspace, start: str) -> list[str]:
    """Names and references for the shell. Pressing Tab does not create a home."""
    versions = catalogue.below(workspace.home) if os.path.isdir(workspace.home.path) else ()
    words = {word for one in versions for word in (one.name.lower(), workspace.reference_to(one.id))}
    return sorted(word for word in words if word.startswith(start) and word.isprintable())


def why(workspace: Workspace, text: str) -> Explanation:
    """Run a load's own checks and say how each went, without loading anything."""
    trace, approval, error = Trace(), None, None
    try:
        reference = resolve.identify(workspace, text)
        cleared = clear(workspace, reference.id, reference.digest, trace)
        approval = cleared.approval
        checked = check_bytes(workspace, cleared)
        trace.passed["bytes"] = f"the {len(checked.hashes)} file(s) in {checked.path} have that digest"
    except SkillvisorError as refusal:
        error = refusal.about(trace.id, workspace.reference_to(trace.id)) if trace.id else refusal
    stopped_at = next((name for name in CHECKS if name not in trace.passed), None)
    checks = [
        Check(name, True, trace.passed[name])
        if name in trace.passed
        else Check(name, False, error.message)
        if error and name == stopped_at
        else Check(name, None, "not reached")
        for name in CHECKS
    ]
    return Explanation(trace.id or text, trace.digest, error is None, checks, approval, error)
