"""The content-addressed store.

Bytes are kept in the database, where they are as durable as the approval that names them. The read-only folder that
agents are pointed at is laid out from there, and is hashed again whenever it is used.
"""

import json
import os
from collections.abc import Collection, Mapping
from hashlib import file_digest
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.errors import Refusal
from skillvisor.skill.digest import SKILL_FILE, digest_listing, hash_bytes
from skillvisor.state.files import remove_tree, temporary_name, write_tree
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.skill.bundle import Bundle

_REPAIR = "Run `skillvisor verify --repair`, and find out what wrote there."
_PUT_BLOB = (
    "INSERT INTO blobs VALUES (?, ?)"
    " ON CONFLICT (sha256) DO UPDATE SET content = excluded.content WHERE blobs.content <> excluded.content"
)


class Checked(NamedTuple):
    """A store folder as it was just hashed. `skill_md` holds the very bytes that went into the hash."""

    path: str
    hashes: Mapping[str, str]
    skill_md: bytes


def put(home: Home, bundle: "Bundle") -> None:
    """Keep the bytes. Any that were damaged here are replaced."""
    with home.db.transaction():
        for path, content in bundle.files.items():
            home.db.query(_PUT_BLOB, bundle.hashes[path], content)
        home.db.query(
            "INSERT INTO manifests VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET files = excluded.files",
            bundle.digest,
            json.dumps(bundle.hashes),
        )


def put_blob(home: Home, content: bytes) -> str:
    content_hash = hash_bytes(content)
    home.db.query(_PUT_BLOB, content_hash, content)
    return content_hash


def read_blob(home: Home, content_hash: str) -> bytes:
    content = home.db.value("SELECT content FROM blobs WHERE sha256 = ?", content_hash)
    if not isinstance(content, bytes) or hash_bytes(content) != content_hash:
        raise _damaged(f"the file sha256:{content_hash}")
    return content


def is_paged_out(home: Home, digest: str) -> bool:
    """Whether these are bytes that a registry has and that were never fetched."""
    sql = (
        "SELECT 1 FROM versions WHERE digest = ? AND NOT EXISTS (SELECT 1 FROM manifests WHERE digest = ?)"
        " AND EXISTS (SELECT 1 FROM mirrored_skills WHERE key = versions.key)"
    )
    return bool(home.db.query(sql, digest, digest))


def manifest(home: Home, digest: str) -> dict[str, str]:
    """Each path of the skill with its SHA-256. A registry's skill is paged in here, on its first use."""
    sql = "SELECT files FROM manifests WHERE digest = ?"
    files = home.db.value(sql, digest)
    if files is None and is_paged_out(home, digest):
        from skillvisor.registry.mirror.paging import page_in

        page_in(home, digest)
        files = home.db.value(sql, digest)
    hashes: dict[str, str] = json.loads(files or "{}")
    if digest_listing(hashes) != digest:
        raise _damaged(digest)
    return hashes


def read_files(home: Home, digest: str, paths: Collection[str] | None = None) -> dict[str, bytes]:
    """The skill's files, or those of `paths` that it has, each checked against the digest."""
    hashes = manifest(home, digest)
    return {path: read_blob(home, hashes[path]) for path in hashes if paths is None or path in paths}


def folder_of(home: Home, digest: str, executables: Collection[str]) -> str:
    # Executable bits are signed but are not in the digest, so two approvals of one digest may differ in them.
    modes = "-" + hash_bytes("\n".join(sorted(executables)).encode())[:12] if executables else ""
    return os.path.join(home.path, "store", digest[7:9], digest[7:] + modes)


def check(home: Home, digest: str, executables: Collection[str]) -> Checked:
    """Hash the folder, laying it out first if it is absent, and refuse it unless it is exactly this digest."""
    path = folder_of(home, digest, executables)
    if not os.path.lexists(path):
        lay_out(home, digest, executables, read_files(home, digest))
    hashes, executable, skill_md = _hash_folder(path)
    if digest_listing(hashes) != digest:
        changes = describe_changes(manifest(home, digest), hashes)
        raise Refusal("tampered", f"Its folder in the store was changed ({changes}).", _REPAIR)
    if os.name == "posix" and (flipped := executable.symmetric_difference(executables)):
        raise Refusal("tampered", f"The executable bit of {min(flipped)} in the store was changed.", _REPAIR)
    return Checked(path, hashes, skill_md)


def repair(home: Home, digest: str, executables: Collection[str]) -> None:
    """Make the folder right, whatever is there."""
    path = folder_of(home, digest, executables)
    if os.path.lexists(path):
        try:
            check(home, digest, executables)
            return
        except Refusal:
            _discard(path)
    lay_out(home, digest, executables, read_files(home, digest))


def lay_out(home: Home, digest: str, executables: Collection[str], files: Mapping[str, bytes]) -> None:
    path = folder_of(home, digest, executables)
    home.folder("store", digest[7:9])
    staging = temporary_name(path)
    try:
        write_tree(staging, files, frozenset(executables), read_only=True)
        os.rename(staging, path)
    except OSError:
        remove_tree(staging)
        # Another process may have got there first.
        if not os.path.isdir(path):
            raise


def withdraw(home: Home, digest: str) -> None:
    """Take away the folders of a digest, so that a path that an agent remembers leads nowhere. The bytes are kept."""
    shard = os.path.dirname(folder_of(home, digest, ()))
    for name in os.listdir(shard) if os.path.isdir(shard) else ():
        if name.startswith(digest[7:]):
            _discard(os.path.join(shard, name))


def describe_changes(expected: Mapping[str, str], found: Mapping[str, str]) -> str:
    changes = [
        f"{path} {'added' if path not in expected else 'removed' if path not in found else 'changed'}"
        for path in sorted(expected.keys() | found.keys())
        if expected.get(path) != found.get(path)
    ]
    return ", ".join(changes[:5]) + (f" and {len(changes) - 5} more" if len(changes) > 5 else "")


def _discard(path: str) -> None:
    # Renamed first, so that a kill leaves no half of a skill under its digest.
    aside = temporary_name(path)
    try:
        os.rename(path, aside)
    except FileNotFoundError:
        return
    remove_tree(aside)


def _hash_folder(root: str) -> tuple[dict[str, str], set[str], bytes]:
    hashes: dict[str, str] = {}
    executable: set[str] = set()
    skill_md = b""
    pending = [] if os.path.islink(root) or not os.path.isdir(root) else [("", root)]
    while pending:
        prefix, folder = pending.pop()
        for entry in list(os.scandir(folder)):
            path = prefix + entry.name
            if entry.name == "__pycache__":
                _remove_bytecode(folder, entry.path)
            elif entry.is_dir(follow_symlinks=False):
                pending.append((path + "/", entry.path))
            elif not entry.is_file(follow_symlinks=False):
                hashes[path] = "not a file"
            elif entry.name != ".DS_Store":
                with open(entry.path, "rb", buffering=0) as file:
                    status = os.fstat(file.fileno())
                    if path == SKILL_FILE:
                        skill_md = file.read()
                        hashes[path] = hash_bytes(skill_md)
                    elif status.st_size < 1 << 20:
                        hashes[path] = hash_bytes(file.read())
                    else:
                        hashes[path] = file_digest(file, "sha256").hexdigest()
                if status.st_mode & 0o100:
                    executable.add(path)
    return hashes, executable, skill_md


def _remove_bytecode(folder: str, cache: str) -> None:
    """Root can write here, and Python would run this bytecode in place of the source that was reviewed."""
    os.chmod(folder, 0o755)
    remove_tree(cache)
    os.chmod(folder, 0o555)


def _damaged(what: str) -> Refusal:
    fix = "Fetch them again with `skillvisor restore` or `skillvisor add REF`."
    return Refusal("tampered", f"The stored bytes of {what} are missing or damaged.", fix)
