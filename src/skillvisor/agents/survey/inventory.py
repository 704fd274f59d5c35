"""`inventory`: what agents have, what it costs on every turn, and what in it is risky."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from skillvisor.agents import folders, native
from skillvisor.agents.adoption import journal
from skillvisor.agents.adoption.ties import Ties, needs_of
from skillvisor.agents.survey import figures, sightings
from skillvisor.agents.survey.configuration import Credential, Grant, Prompt, Server
from skillvisor.agents.survey.entries import Entry, describe
from skillvisor.agents.survey.figures import Statistics, Tax
from skillvisor.agents.survey.scene import Opened, Scene
from skillvisor.agents.survey.sightings import Found
from skillvisor.delivery.workspace import Workspace
from skillvisor.records import Failure

SEVERITIES = ("critical", "high", "medium", "low")


class Risk(NamedTuple):
    severity: str
    subject: str
    path: str
    cause: str
    action: str


class Inventory(NamedTuple):
    """`resident_tokens` counts each skill once; `tax` has what each agent pays. `folders` is set for a corpus."""

    skills: list[Entry]
    resident_tokens: int
    turns: int
    loads: int
    tax: list[Tax]
    statistics: Statistics
    risks: list[Risk]
    prompts: list[Prompt]
    mcp_servers: list[Server]
    grants: list[Grant]
    credentials: list[Credential]
    folders: list[str]
    # Files that could not be read.
    failed: list[Failure]


def inventory(
    workspace: Workspace,
    paths: Sequence[str] = (),
    turns: int = 20,
    loads: int = 2,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Inventory:
    """Of the agents' folders, or else of everything below `paths`. A session has `turns` turns and `loads` loads."""
    if not paths:
        return _of_agents(workspace, turns, loads, progress)
    roots = [sightings.folder_root(os.path.join(workspace.cwd, os.path.expanduser(path))) for path in paths]
    entries = describe(workspace, sightings.find(roots, workspace.limits.depth), None, progress)
    result = _summed(entries, turns, loads, [figures.tax("", entries, set(), [], turns, loads)])
    return result._replace(folders=[root.folder.path for root in roots])


def _of_agents(workspace: Workspace, turns: int, loads: int, progress: Callable[[int, int], None]) -> Inventory:
    scene = Scene(workspace)
    ties, configuration = Ties(workspace, scene), scene.configuration
    staying, needed = set[str](), set[str]()

    def note_tie(found: Found, skill: Opened) -> None:
        needs, is_tied = needs_of(skill), bool(ties.reason_to_stay(found, skill))
        staying.update([found.first.path] if is_tied else [])
        needed.update(needs.by_path, needs.beside if is_tied else ())

    entries = describe(workspace, scene.found, scene, progress, note_tie) + list(_missing(workspace, scene))
    staying |= {one.path for one in entries if one.verdict != "pass" or os.path.basename(one.path) in needed}
    prompts = list(configuration.prompts.values())
    agents = [name for name in folders.AGENTS if name in scene.agents or any(name in one.agents for one in entries)]
    result = _summed(
        entries, turns, loads, [figures.tax(one, entries, staying, prompts, turns, loads) for one in agents]
    )
    risks = [*result.risks, *_configuration_risks(configuration.grants, configuration.credentials)]
    return result._replace(
        risks=sorted(risks, key=lambda risk: SEVERITIES.index(risk.severity)),
        prompts=prompts,
        mcp_servers=configuration.servers,
        grants=configuration.grants,
        credentials=configuration.credentials,
        failed=scene.failed,
    )


def _summed(entries: list[Entry], turns: int, loads: int, taxes: list[Tax]) -> Inventory:
    risks = sorted((risk for one in entries for risk in _risks(one)), key=lambda risk: SEVERITIES.index(risk.severity))
    total = sum(one.resident_tokens for one in entries)
    return Inventory(entries, total, turns, loads, taxes, figures.statistics(entries), risks, [], [], [], [], [], [])


def _missing(workspace: Workspace, scene: Scene) -> Iterator[Entry]:
    """What a lock of the installer names, but is neither there nor adopted."""
    present = {scene.locked(found) for found in scene.found}
    adopted = {os.path.basename(move.path) for one in journal.read_all(workspace.home) for move in one.moves}
    for locked in scene.locks.values():
        if locked not in present and locked.name not in adopted:
            scope = sightings.PROJECT if locked.project else sightings.USER
            entry = Entry(locked.name, locked.lock, scope, origin=locked.upstream.id if locked.upstream else "local")
            entry.broken.append("This lock names it, but no agent's folder has it. Install it, or drop the entry.")
            yield entry


def _risks(entry: Entry) -> Iterator[Risk]:
    def risk(severity: str, cause: str, action: str) -> Risk:
        return Risk(severity, entry.name, entry.path, cause, action)

    if entry.approval == native.REVOKED:
        yield risk("critical", "These bytes are revoked, quarantined or forbidden here.", "Delete the folder.")
    serious = {one.rule: one for one in reversed(entry.findings) if one.severity in ("critical", "high")}
    for one in serious.values():
        action = "Read that line; `skillvisor scan` has the details."
        yield risk(one.severity, f"{one.rule} at {one.file}:{one.line}: {one.message}", action)
    if entry.drift:
        yield risk("medium", entry.drift, "Find out who changed it; `skillvisor adopt` reviews it as it is.")
    yield from (risk("medium", cause, "Repair or delete it.") for cause in entry.broken)
    if entry.namesakes and entry.scope in (sightings.USER, sightings.PROJECT):
        other = folders.shorten(entry.namesakes[0])
        yield risk("low", f"A different skill has the same name: {other}.", "Rename or delete one of them.")


def _configuration_risks(grants: list[Grant], credentials: list[Credential]) -> Iterator[Risk]:
    for grant in grants:
        if grant.is_broad:
            cause = f"{grant.rule} lets any skill run commands without a question."
            yield Risk("high", folders.AGENTS[grant.agent].title, grant.file, cause, "Grant single commands instead.")
    for one in credentials:
        if one.is_inline and one.name != "login":
            cause = f"The value of {one.name} is written in this file, where a skill can read it."
            yield Risk("medium", one.used_by, one.file, cause, "Pass it in through the environment.")
