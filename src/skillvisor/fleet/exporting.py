"""`export`: one tar file with all that a registry needs to be set up again, and no secret.

The same state gives the same bytes, from SQLite or PostgreSQL. So nothing in it says when it was made, and making it
writes nothing to the log.
"""

import io
import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from hashlib import file_digest
from typing import IO, NamedTuple, cast

import msgspec
import tomlkit

from skillvisor.errors import UsageError
from skillvisor.registry import store
from skillvisor.skill.digest import digest_bytes, digest_listing
from skillvisor.state import keyring
from skillvisor.state.database import Database, Row
from skillvisor.state.files import temporary_name
from skillvisor.state.home import Home
from skillvisor.trust.envelope import seal

MANIFEST, MANIFEST_TYPE = "manifest.json", "urn:skillvisor:export:v1"
# Each table with the columns that order it. One that is not named here stays behind, as credentials and caches do.
TABLES = {
    "issuers": "keyid, origin",
    "distrusted": "keyid",
    "manifests": "digest",
    "versions": "key, digest",
    "reports": "key, digest",
    "approvals": "key, digest, keyid",
    "stops": "digest, channel, scope",
    "events": "seq",
    "checkpoints": "seq",
    "admission_roots": "kind, fingerprint, scope",
    "test_results": "digest, keyid",
    "federated": "partner, id, digest",
    "nodes": "id",
    "forwarded": "node, id",
    "people": "name",
    "artifacts": "id",
    "artifact_steps": "artifact, number",
    "artifact_skills": "skill, artifact",
}
# Other sections name this machine's paths, hosts and secrets.
_SECTIONS = ("approvals", "limits", "policy", "registry", "sets")
_PAGE = 2000


class Exported(NamedTuple):
    """`signer` is the id of the key that signed the manifest."""

    path: str
    digest: str
    signer: str
    versions: int
    records: int


def export(home: Home, path: str, *, replace: bool = False) -> Exported:
    path, signer = os.path.abspath(path), keyring.identity(home).signer
    if os.path.isdir(path) or (os.path.lexists(path) and not replace):
        raise UsageError("exists", f"{path} is already there.", "Name a new file, or replace it with --force.")
    temporary, hashes = temporary_name(path), {}
    counts: dict[str, int] = {}
    try:
        with open(temporary, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with tarfile.open(fileobj=file, mode="w", format=tarfile.PAX_FORMAT) as archive:
                for name, content in _members(home, counts):
                    hashes[name] = _add(archive, name, content)
                facts = {"files": len(hashes), "public_key": signer.public_key}
                manifest = seal(signer, MANIFEST_TYPE, "export", digest_listing(hashes), facts)
                _add(archive, MANIFEST, io.BytesIO(manifest.encode()))
            digest = "sha256:" + hash_file(file)
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
    return Exported(path, digest, signer.keyid, counts["versions"], counts["events"])


def _members(home: Home, counts: dict[str, int]) -> Iterator[tuple[str, IO[bytes]]]:
    db = home.db
    with ExitStack() as stack:
        # Writers wait only while the rows are read. Blobs never change, so they can follow at leisure.
        with db.transaction():
            spooled = {table: stack.enter_context(tempfile.TemporaryFile(dir=home.path)) for table in TABLES}
            for table, file in spooled.items():
                counts[table] = _spool(db, table, file)
            blobs = db.query("SELECT sha256 FROM blobs ORDER BY 1")
            artifacts = db.query("SELECT digest FROM artifact_blobs ORDER BY 1")
            roots = db.query("SELECT version, content FROM published_files WHERE name = 'root' ORDER BY 1")
        yield from ((f"tables/{table}.jsonl", file) for table, file in spooled.items())
    yield from ((f"roots/{version}.json", io.BytesIO(content)) for version, content in roots)
    yield from ((f"policy/{name}", io.BytesIO(text.encode())) for name, text in sorted(_policy(home).items()))
    yield from ((f"blobs/{name}", io.BytesIO(store.read_blob(home, name))) for (name,) in blobs)
    for (digest,) in artifacts:
        content = db.value("SELECT content FROM artifact_blobs WHERE digest = ?", digest)
        yield f"artifacts/{digest_bytes(content)[7:]}", io.BytesIO(content)


def _spool(db: Database, table: str, file: IO[bytes]) -> int:
    """A line of column names, then a line for each row."""
    columns, count = db.columns(table), 0
    file.write(msgspec.json.encode(columns) + b"\n")
    for row in _in_order(db, table, [columns.index(name) for name in TABLES[table].split(", ")]):
        file.write(msgspec.json.encode(row) + b"\n")
        count += 1
    return count


def _in_order(db: Database, table: str, places: list[int]) -> Iterator[Row]:
    order, condition, after = TABLES[table], "", list[object]()
    while page := db.query(f"SELECT * FROM {table} {condition} ORDER BY {order} LIMIT {_PAGE}", *after):
        yield from page
        condition, after = f"WHERE ({order}) > ({', '.join('?' * len(places))})", [page[-1][at] for at in places]


def _policy(home: Home) -> dict[str, str]:
    """The files of a home that would have this one's policy and settings, the machine's included."""
    config, files = home.config(), {}
    policy = config.own_policy()
    for file in policy.granting + policy.restricting:
        is_own = file.name.startswith(home.path + os.sep)
        name = os.path.relpath(file.name, home.path if is_own else home.system_folder).replace(os.sep, "/")
        files[name if is_own else f"policy.d/system-{name.replace('/', '-')}"] = file.text
    tables = {name: config.user.tables.get(name, {}) | config.system.tables.get(name, {}) for name in _SECTIONS}
    if kept := {name: table for name, table in tables.items() if table}:
        files["config.toml"] = tomlkit.dumps(kept)
    return files


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes]) -> str:
    entry = tarfile.TarInfo(name)
    entry.size = content.seek(0, os.SEEK_END)
    content.seek(0)
    archive.addfile(entry, content)
    return hash_file(content)


def hash_file(file: IO[bytes]) -> str:
    """Of the whole file, which is left at its start."""
    file.seek(0)
    content_hash = file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()
    file.seek(0)
    return content_hash
