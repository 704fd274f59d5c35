"""Writing the published tree to a folder, for a static web server or a removable disk."""

import os
from typing import NamedTuple

from skillvisor.clock import parse_duration, timestamp
from skillvisor.errors import UsageError
from skillvisor.fleet import ledger, publishing, roots
from skillvisor.registry import stops
from skillvisor.registry.mirror import tree
from skillvisor.state.files import write_atomically
from skillvisor.state.home import Home

_TIMESTAMP = "metadata/timestamp.json"
_FOLDERS = ("skills", "targets/pages", "targets", "metadata")


class Written(NamedTuple):
    folder: str
    root: str
    expires_at: str
    skills: int


def write_tree(home: Home, folder: str, valid: str) -> Written:
    """Only what is missing is written, and the timestamp last, so a reader sees one whole publication or another."""
    folder, term = os.path.abspath(folder), parse_duration(valid)
    publishing.publish(home)
    _prepare(home, folder)
    with home.db.transaction():
        publishing.sign_heartbeat(home, term)
        heartbeat = ledger.read(home, _TIMESTAMP) or b""
        sql = "SELECT path FROM published_files WHERE (retired_at = '' OR name = 'root') AND path <> ?"
        paths = {path for (path,) in home.db.query(sql, _TIMESTAMP)}
    sql = (
        "SELECT id, digest FROM versions JOIN published_skills USING (key) WHERE standing IN ('approved', 'superseded')"
    )
    offered = {tree.bundle_path(row[1]): row[1] for row in home.db.query(sql) if not stops.find(home, *row)}
    for path in paths | offered.keys():
        if not os.path.exists(full := os.path.join(folder, path)):
            content = publishing.bundle(home, offered[path]) if path in offered else ledger.read(home, path)
            if content is not None:
                write_atomically(full, content)
    write_atomically(os.path.join(folder, _TIMESTAMP), heartbeat)
    kept = {*paths, *offered, *_FOLDERS, _TIMESTAMP}
    for inner in _FOLDERS:
        for name in os.listdir(os.path.join(folder, inner)):
            if f"{inner}/{name}" not in kept and name.endswith((".zip", ".json", ".json.gz")):
                os.unlink(os.path.join(folder, inner, name))
    return Written(folder, roots.newest_file(home)[0], timestamp(home.clock() + term), len(offered))


def _prepare(home: Home, folder: str) -> None:
    """Files are deleted from these folders later, so they must be this registry's own."""
    first, content = os.path.join(folder, tree.root_path(1)), ledger.read(home, tree.root_path(1)) or b""
    if os.path.exists(first):
        with open(first, "rb") as file:
            is_ours = file.read() == content
    else:
        is_ours = not any(files for inner in _FOLDERS for _, _, files in os.walk(os.path.join(folder, inner)))
    if not is_ours:
        raise UsageError("exists", f"{folder} holds something other than this registry's tree.", "Name a new folder.")
    for inner in _FOLDERS:
        os.makedirs(os.path.join(folder, inner), exist_ok=True)
    write_atomically(first, content, replace=False)
