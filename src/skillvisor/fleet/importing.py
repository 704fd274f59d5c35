"""`import`: check an export from end to end, and restore it into an empty home. It all goes in, or nothing does."""

import json
import os
import re
import tarfile
from typing import IO, NamedTuple

import msgspec

from skillvisor.audit import reading
from skillvisor.audit.log import Event, append
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.fleet import ledger, relocation
from skillvisor.fleet.exporting import MANIFEST, MANIFEST_TYPE, TABLES, hash_file
from skillvisor.registry import store
from skillvisor.registry.mirror import tree
from skillvisor.skill.digest import digest_bytes, digest_listing
from skillvisor.state import keyring
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home
from skillvisor.trust import statements
from skillvisor.trust.envelope import unseal
from skillvisor.trust.keys import Issuer, from_base64, keyid_of

_NAMES = re.compile(
    rf"tables/(?:{'|'.join(TABLES)})\.jsonl|roots/[0-9]{{1,9}}\.json|(?:blobs|artifacts)/[0-9a-f]{{64}}"
    r"|policy/(?:config\.toml|policy\.cedar|policy\.d/[^/\\:\0]+)"
)


class Imported(NamedTuple):
    signer: str
    versions: int
    records: int
    notes: list[str]


def restore(home: Home, path: str, signer: str = "") -> Imported:
    """`signer` is the key id that `export` printed. Without it, the file is believed to be from whom it says."""
    try:
        with tarfile.open(path) as archive:
            members = {member.name: member for member in archive}
            files = {name: _open(archive, member) for name, member in members.items()}
            keyid = _check_manifest(files, signer.strip().lower())
            return _load(home, files, keyid)
    except (tarfile.TarError, EOFError, ValueError, KeyError, TypeError) as error:
        raise _damaged(f"it is not a whole export ({type(error).__name__})") from None


def _open(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    file = archive.extractfile(member) if member.isfile() and not member.issparse() else None
    if file is None or not (member.name == MANIFEST or _NAMES.fullmatch(member.name)):
        raise _damaged(f"{member.name!r} does not belong in an export")
    return file


def _check_manifest(files: dict[str, IO[bytes]], expected: str) -> str:
    envelope = files.pop(MANIFEST).read(1 << 20).decode()
    public_key = json.loads(from_base64(json.loads(envelope)["payload"]))["predicate"]["public_key"]
    issuer = Issuer(keyid_of(public_key), "", public_key, ())
    if expected not in ("", issuer.keyid):
        raise Refusal("untrusted_issuer", f"The export is signed by {issuer.keyid}.", "Find out where it came from.")
    hashes = {name: hash_file(file) for name, file in files.items()}
    if unseal(envelope, MANIFEST_TYPE, {issuer.keyid: issuer}.get).digest != digest_listing(hashes):
        raise _damaged("its files are not those that were signed")
    return issuer.keyid


def _load(home: Home, files: dict[str, IO[bytes]], keyid: str) -> Imported:
    db = home.db
    policy = {name[7:]: files.pop(name).read().decode() for name in list(files) if name.startswith("policy/")}
    with db.transaction():
        if not relocation.is_empty(db):
            fix = "Point SKILLVISOR_HOME at a new folder, or give an empty database with --database."
            raise UsageError("not_empty", "This home already has skills or a log, and two logs cannot be merged.", fix)
        db.query("DELETE FROM issuers WHERE origin = ?", keyring.SELF)
        for name, file in files.items():
            _load_file(home, name, file)
        # A node's mirror is not part of an export, so neither is its trust in that registry.
        db.query("DELETE FROM issuers WHERE origin = ?", keyring.REGISTRY)
        _check_contents(home, keyid)
        counts = [db.value(f"SELECT COUNT(*) FROM {table}") for table in ("versions", "events")]
        _write_policy(home, policy)
        append(home, Event("home.imported", "", "", {"signer": keyid}))
    notes = [f"It was signed by the key {keyid}; that key and its issuers are now trusted here."]
    if ledger.find(home, "root"):
        notes.append("To serve the same nodes again, run `skillvisor registry rotate --key ROOT_KEY_FILE`.")
    return Imported(keyid, counts[0], counts[1], notes)


def _load_file(home: Home, name: str, file: IO[bytes]) -> None:
    folder, _, rest = name.partition("/")
    if folder == "tables":
        table, columns = rest.removesuffix(".jsonl"), msgspec.json.decode(file.readline(), type=list[str])
        if not set(columns) <= set(home.db.columns(table)):
            raise SkillvisorError("newer_format", "A newer Skillvisor wrote this export.", "Upgrade Skillvisor.")
        rows = (msgspec.json.decode(line, type=list[str | int]) for line in file)
        home.db.query_each(relocation.insert(table, columns), rows)
    elif folder == "roots":
        version = int(rest.removesuffix(".json"))
        ledger.put(home, "root", tree.root_path(version), version, file.read())
    elif folder == "blobs":
        store.put_blob(home, file.read())
    else:
        content = file.read()
        home.db.query("INSERT INTO artifact_blobs VALUES (?, ?)", digest_bytes(content), content)


def _check_contents(home: Home, keyid: str) -> None:
    if keyring.own_public_key(home, keyid) is None:
        raise _damaged("the home that it describes did not sign it")
    if faults := reading.find_faults(home):
        raise _damaged(f"its log was altered: {faults[0]}")
    for (digest,) in home.db.query("SELECT digest FROM manifests"):
        store.read_files(home, digest)
    # A key that was distrusted since still has to be the one that signed.
    keys = {key.keyid: Issuer(key.keyid, key.name, key.public_key, ("*",)) for key in keyring.list_keys(home)}
    sql = "SELECT id, digest, keyid, envelope FROM approvals JOIN versions USING (key, digest)"
    for skill_id, digest, signer, envelope in home.db.query(sql):
        if signer in keys:
            statements.verify(statements.Approval, envelope, skill_id, digest, keys.get)


def _write_policy(home: Home, files: dict[str, str]) -> None:
    paths = {os.path.join(home.path, name): text for name, text in files.items()}
    if differing := [path for path, text in paths.items() if read_text(path) not in (None, text)]:
        raise UsageError("exists", f"{differing[0]} differs from the export's.", "Move it aside, and merge it later.")
    for path, text in paths.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_atomically(path, text.encode())


def _damaged(cause: str) -> Refusal:
    return Refusal("tampered", f"The export cannot be used: {cause}.", "Copy or make it again; nothing was imported.")
