"""Stand-ins: adopted folders that another tool says came from upstream, but whose bytes were never checked against it.

A stand-in is a local skill, with no publisher's name. `update` looks at its upstream all the same, and once a version
from there is approved, that takes its place.
"""

from collections.abc import Iterable

from skillvisor.delivery.workspace import Workspace
from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.reference import Reference
from skillvisor.state.home import Home
from skillvisor.trust.channels import CANDIDATE


def record(home: Home, skill_id: str, upstream: Reference) -> None:
    with home.db.transaction():
        forget(home, skill_id)
        values = (skill_id, upstream.id, ids.key_of(upstream.id), upstream.rev)
        home.db.query("INSERT INTO origins VALUES (?, ?, ?, ?)", *values)


def forget(home: Home, skill_id: str) -> None:
    home.db.query("DELETE FROM origins WHERE id = ?", skill_id)


def source_of(home: Home, version: Version) -> Reference:
    """Where to look for the next version."""
    rows = home.db.query("SELECT upstream, follows FROM origins WHERE id = ?", version.id)
    return Reference(rows[0][0], rev=rows[0][1]) if rows else Reference(version.id, rev=version.follows)


def stand_ins(home: Home, skill_id: str) -> list[str]:
    return [one for (one,) in home.db.query("SELECT id FROM origins WHERE upstream_key = ?", ids.key_of(skill_id))]


def successor(home: Home, skill_id: str) -> Version | None:
    """The candidate that `update` found for a stand-in, unless an edit of its own was submitted since."""
    upstream = home.db.value("SELECT upstream FROM origins WHERE id = ?", skill_id)
    versions = [*catalogue.history(home, upstream), *catalogue.history(home, skill_id)] if upstream else []
    newest = max(versions, key=lambda version: version.recency, default=None)
    return newest if newest and newest.id != skill_id and newest.standing == CANDIDATE else None


def onward(home: Home, reference: Reference) -> Reference:
    """What `approve` means by `reference`."""
    waiting = successor(home, reference.id)
    return reference._replace(id=waiting.id) if waiting and reference.digest in ("", waiting.digest) else reference


def retire(workspace: Workspace, approved: Iterable[Version]) -> list[str]:
    """Put these versions in the place of their stand-ins, as resident skills and commands too. Gives notes."""
    notes = []
    for version in approved:
        for skill_id in stand_ins(workspace.home, version.id):
            hand_over(workspace, skill_id, version.id)
            notes.append(f"{version.id} takes the place of the copy that was adopted, which stays in {skill_id}.")
    return notes


def hand_over(workspace: Workspace, old: str, new: str) -> None:
    """Withdraw the approvals of `old`, and make `new` resident or a command wherever that was."""
    from skillvisor.delivery.removal import remove
    from skillvisor.delivery.triggers import Triggers, lock_name
    from skillvisor.state.locks import exclusive

    home = workspace.home
    for project in dict.fromkeys([workspace.project, None]):
        with exclusive(home, lock_name(project)):
            triggers = Triggers(workspace, project)
            if triggers.lines_naming(old):
                triggers.rewrite(add=[triggers.line_for(new)])
    sql = "INSERT INTO native_commands SELECT project, ? FROM native_commands WHERE id = ? ON CONFLICT DO NOTHING"
    home.db.query(sql, new, old)
    if catalogue.history(home, old):
        remove(workspace, old)
    forget(home, old)
