"""`setup`: merging our entries into an agent's configuration, and taking them out again."""

import json
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from skillvisor.agents import folders, native
from skillvisor.agents.wiring.documents import Document
from skillvisor.agents.wiring.entries import Entry, wiring
from skillvisor.delivery.team import require_project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home
from skillvisor.state.locks import exclusive

_AFTERWARDS = {
    "codex": "Codex runs a new hook only once you have trusted it: start Codex and open /hooks.",
    "gemini": "Gemini CLI uses hooks and MCP servers only in folders that you have trusted.",
    "copilot": "Copilot gets the MCP server and no hooks, so nothing holds its own tools to a skill's approval.",
    "opencode": "OpenCode gets the MCP server and no hooks, so nothing holds its own tools to a skill's approval.",
}


class File(NamedTuple):
    path: str
    # created, changed, unchanged, restored or removed
    action: str


class SetUp(NamedTuple):
    agent: str
    files: list[File]
    notes: list[str]
    left_out: list[Failure]


class _Backup(NamedTuple):
    """A file from before our entries, for as long as nobody else has changed it since."""

    original: str | None
    written: str
    made_folders: list[str]


def setup(
    workspace: Workspace, agent: str, *, in_project: bool = False, undo: bool = False, dry_run: bool = False
) -> SetUp:
    """Every file is parsed and edited before the first is written."""
    home, project = workspace.home, require_project(workspace).root if in_project else ""
    entries = wiring(agent, home, project).entries
    with exclusive(home, "agents' configuration"):
        plans = [
            (one, _without(home, one, entries) if undo else _with(one, entries)) for one in _documents(entries, project)
        ]
        files = [File(document.path, _action(document.original, content, undo)) for document, content in plans]
        if dry_run:
            return SetUp(agent, files, ["Nothing was written."], [])
        # In reverse, so that a folder is empty by the time that the file for which it was made goes.
        for document, content in reversed(plans) if undo else plans:
            if content != document.original:
                _write(home, document, content, undo)
                workspace.record("agent.unwired" if undo else "agent.wired", agent, file=document.path)
    if not undo:
        native.enable(home, agent)
    elif not any(Document(entry.path).has(entry) for entry in wiring(agent, home).entries):
        native.disable(home, agent)
    refreshed = native.refresh(workspace)
    notes = [] if undo else [*filter(None, [_AFTERWARDS.get(agent)]), _next_step(agent)]
    return SetUp(agent, files, refreshed.notes + notes, refreshed.left_out)


def _next_step(agent: str) -> str:
    return f"Restart {folders.AGENTS[agent].title}. `skillvisor doctor` tests the wiring."


def _documents(entries: Sequence[Entry], project: str) -> list[Document]:
    paths = list(dict.fromkeys(entry.path for entry in entries))
    for path in paths:
        if project and not os.path.realpath(path).startswith(os.path.join(project, "")):
            raise SkillvisorError("bad_link", f"{path} leads out of the project.", "Replace the link with a file.")
    return [Document(path) for path in paths]


def _with(document: Document, entries: Sequence[Entry]) -> bytes:
    for entry in entries:
        if entry.path == document.path:
            document.add(entry)
    return document.content


def _without(home: Home, document: Document, entries: Sequence[Entry]) -> bytes | None:
    present = [entry for entry in entries if entry.path == document.path and document.has(entry)]
    if not present:
        return document.original
    if backup := _backup(home, document):
        return None if backup.original is None else backup.original.encode()
    for entry in present:
        document.remove(entry)
    return document.content


def _action(before: bytes | None, after: bytes | None, undo: bool) -> str:
    if before == after:
        return "unchanged"
    return "created" if before is None else "removed" if after is None else "restored" if undo else "changed"


def _write(home: Home, document: Document, content: bytes | None, undo: bool) -> None:
    # A link into somebody's dotfiles stays a link.
    path, backup = os.path.realpath(document.path), _backup(home, document)
    if Document(document.path).original != document.original:
        raise SkillvisorError("busy", f"{path} changed just now.", "Close the agent, and run the command again.")
    if content is None:
        os.unlink(path)
        for folder in backup.made_folders if backup else ():
            with suppress(OSError):
                os.rmdir(folder)
    else:
        if not undo:
            _keep_backup(home, document, content, backup)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        # Agents go on to keep credentials in the user's files. Git does not record this for a project's.
        mode = 0o600 if document.original is None else stat.S_IMODE(os.stat(path).st_mode)
        write_atomically(path, content, mode)
        if document.original is not None:
            os.chmod(path, mode)
    if undo:
        with suppress(FileNotFoundError):
            os.unlink(_backup_path(home, document))


def _keep_backup(home: Home, document: Document, content: bytes, earlier: _Backup | None) -> None:
    if earlier is None and document.had_ours:
        return
    missing: list[str] = []
    folder = os.path.dirname(os.path.realpath(document.path))
    while not os.path.isdir(folder):
        missing, folder = [*missing, folder], os.path.dirname(folder)
    first = earlier or _Backup(None if document.original is None else document.original.decode(), "", missing)
    kept = json.dumps(first._replace(written=hash_bytes(content)))
    write_atomically(_backup_path(home, document), kept.encode(), 0o600)


def _backup(home: Home, document: Document) -> _Backup | None:
    text = read_text(_backup_path(home, document), 1 << 30)
    backup = _Backup(*json.loads(text)) if text else None
    return backup if backup and backup.written == hash_bytes(document.original or b"") else None


def _backup_path(home: Home, document: Document) -> str:
    return os.path.join(home.folder("wiring"), hash_bytes(os.fsencode(document.path))[:32])
