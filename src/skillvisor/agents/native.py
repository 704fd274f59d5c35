"""Skills in agents' own folders: for which agents we write them, and whether one that is there may be used.

`check` runs in a hook, so this module imports little. The writing is in `native_set`.
"""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.agents import folders, plugins
from skillvisor.delivery.clearance import Cleared, clear
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.registry import catalogue, placed, stops
from skillvisor.skill.bundle import Bundle
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.limits import Limits
from skillvisor.sources.folder import FolderTree
from skillvisor.sources.tree import plan, read_bundle
from skillvisor.state.home import Home
from skillvisor.trust import channels

if TYPE_CHECKING:
    from skillvisor.agents.native_set import Refreshed

# From best to worst. `revoked` is any refusal of bytes that are known: quarantine, expiry and policy too.
ABSENT, APPROVED, UNAPPROVED, DRIFTED, REVOKED = _STATUSES = ("absent", "approved", "unapproved", "drifted", "revoked")


class Standing(NamedTuple):
    """`cleared` is set for an approved skill, and `error` for one that is there but not approved."""

    status: str
    path: str = ""
    digest: str = ""
    cleared: Cleared | None = None
    error: SkillvisorError | None = None


def enabled(home: Home) -> list[str]:
    return [agent for (agent,) in home.db.query("SELECT DISTINCT agent FROM native_agents ORDER BY 1")]


def is_set_up(home: Home, agent: str) -> bool:
    return bool(home.db.query("SELECT 1 FROM native_agents WHERE agent = ? AND reason = 'setup'", agent))


def enable(home: Home, agent: str, reason: str = "setup") -> None:
    """Allow `refresh` to write to this agent's folders."""
    home.db.query("INSERT INTO native_agents VALUES (?, ?) ON CONFLICT DO NOTHING", agent, reason)


def disable(home: Home, agent: str, reason: str = "setup") -> None:
    home.db.query("DELETE FROM native_agents WHERE agent = ? AND reason = ?", agent, reason)


def refresh(workspace: Workspace) -> "Refreshed":
    """Write, check and withdraw the native copies of the user and of this project."""
    from skillvisor.agents import native_set

    return native_set.refresh(workspace)


def check(workspace: Workspace, name: str, agent: str = "") -> Standing:
    """How the native skill or command that `agent` knows as `name` stands; if there are several, the worst."""
    name = name.strip().lstrip("/$")
    bases = list(folders.bases(workspace.cwd))
    roots = [one.path for base in bases for one in folders.skill_folders(base) if not agent or agent in one.agents]
    owner, _, short_name = name.rpartition(":")
    owned = [
        path
        for plugin in plugins.installed(workspace.cwd)
        if agent in ("", plugin.agent) and owner in ("", plugin.name)
        for path in plugin.skill_folders()
    ]
    paths = [one.path for one in placed.named(workspace.home, name) if one.project in bases]
    # Claude Code writes plugin:name for a plugin's skill, and folder:name for one below the working folder.
    nested = [folders.locate(".claude/skills", os.path.join(base, owner)) for base in bases if base and owner]
    for group in [owned + nested, roots] if owner else [roots, owned]:
        if found := list(_called(group, short_name)):
            paths += found
            break
    standings = (check_folder(workspace, path) for path in dict.fromkeys(paths))
    return max(standings, key=lambda one: _STATUSES.index(one.status), default=Standing(ABSENT))


def check_file(workspace: Workspace, path: str) -> Standing:
    """How the native skill stands that holds this file, for an agent that takes up a skill by reading it."""
    path = os.path.normpath(os.path.join(workspace.cwd, path))
    roots = [one.path for base in folders.bases(workspace.cwd) for one in folders.skill_folders(base)]
    for root in roots:
        for spelling in (root, os.path.realpath(root)):
            folder = root
            for name in path[len(spelling) + 1 :].split(os.sep) if path.startswith(spelling + os.sep) else ():
                folder = os.path.join(folder, name)
                # Codex keeps the skills that it ships with in a hidden folder.
                if name != ".system" and not os.path.lexists(os.path.join(folder, SKILL_FILE)):
                    continue
                return Standing(ABSENT) if name == ".system" else check_folder(workspace, folder)
    return Standing(ABSENT)


def check_folder(workspace: Workspace, path: str, bundle: Bundle | None = None) -> Standing:
    """Bytes count, wherever they lie: a folder is approved if its digest is, under any name.

    A caller that has read the folder passes its `bundle`, and then nothing in it is touched.
    """
    home, real = workspace.home, os.path.realpath(path)
    ours = placed.at(home, path) or placed.at(home, real)
    if ours and not os.path.lexists(path):
        standing = _judge(workspace, path, ours.digest, [ours.id])
        return standing if standing.status == REVOKED else Standing(ABSENT)
    if ours and placed.is_intact(ours, scrub=bundle is None):
        return _judge(workspace, path, ours.digest, [ours.id])
    try:
        digest = (bundle or read_folder(real, workspace.limits)).digest
    except SkillvisorError as error:
        standing = Standing(UNAPPROVED, path, error=error.about(path))
    else:
        standing = _judge(workspace, path, digest, [one.id for one in catalogue.with_digest(home, digest)] or [real])
    if standing.status != UNAPPROVED:
        return standing
    if ours:
        return standing._replace(status=DRIFTED, error=drift_of(ours))
    if earlier := catalogue.approved(home, real):
        # An edit must not turn a denial into a question.
        refused = _judge(workspace, path, earlier.digest, [real])
        message, fix = f"{path} has changed since it was approved.", "Review the edit with `skillvisor add -g REF`."
        drifted = standing._replace(status=DRIFTED, error=Refusal("tampered", message, fix).about(path))
        return refused if refused.status == REVOKED else drifted
    return standing


def read_folder(path: str, limits: Limits) -> Bundle:
    tree = FolderTree(path)
    return read_bundle(tree, plan(tree, "", limits), limits)


def drift_of(ours: placed.Placed) -> Refusal:
    source = f"in {ours.id} and run `skillvisor add REF`" if os.path.isabs(ours.id) else "in a folder of your own"
    fix = f"Make the edit {source}. Then delete this copy; `skillvisor install` writes it again."
    return Refusal("tampered", f"{ours.path} is a copy of {ours.id}, and has been changed.", fix).about(ours.id)


def _judge(workspace: Workspace, path: str, digest: str, skill_ids: list[str]) -> Standing:
    refusals = []
    for skill_id in skill_ids:
        try:
            channels.check_not_stopped(stops.find(workspace.home, skill_id, digest))
        except Refusal as refusal:
            return Standing(REVOKED, path, digest, error=refusal.about(path, skill_id))
    for skill_id in skill_ids:
        try:
            return Standing(APPROVED, path, digest, clear(workspace, skill_id, digest))
        except Refusal as refusal:
            refusals.append(refusal.about(path, skill_id))
    if refused := next((one for one in refusals if one.code != "not_approved"), None):
        return Standing(REVOKED, path, digest, error=refused)
    unapproved = Refusal("not_approved", f"Nobody has approved {path}.", "Review it with `skillvisor adopt`.")
    return Standing(UNAPPROVED, path, digest, error=unapproved)


def _called(roots: list[str], name: str) -> Iterator[str]:
    """The skills of this name. Some agents go by the folder, and others by the frontmatter."""
    if not name or name.startswith(".") or "/" in name or os.sep in name or "\0" in name:
        return
    children = (os.path.join(root, child) for root in roots if os.path.isdir(root) for child in os.listdir(root))
    for folder in (*roots, *children):
        file = os.path.join(folder, SKILL_FILE)
        is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
        if is_readable and name.lower() in (os.path.basename(folder).lower(), _declared_name(file)):
            yield folder


def _declared_name(file: str) -> str:
    with open(file, encoding="utf-8-sig", errors="replace") as opened:
        lines = opened.read(8192).splitlines()
    return next((line[5:].partition(" #")[0].strip(" \t'\"").lower() for line in lines if line.startswith("name:")), "")
