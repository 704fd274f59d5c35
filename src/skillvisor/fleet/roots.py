"""A registry's keys. Root keys are files that can be kept offline; they sign for the one online key.

The online key lives in the database, so that replicas need no files. It signs every publication, and a new root
replaces it.
"""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.signer import CryptoSigner, SSlibKey
from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, Root, Snapshot, Targets, Timestamp

from skillvisor.audit.log import Event, append
from skillvisor.clock import parse_duration
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.fleet import ledger
from skillvisor.registry.mirror import tree
from skillvisor.registry.mirror.client import public_key_in
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home
from skillvisor.trust.keys import Signer, from_base64, keyid_of, new_seed

DEFAULT_TERM = "10y"
_ONLINE_ROLES = (Timestamp.type, Snapshot.type, Targets.type)


class Key(NamedTuple):
    """One Ed25519 key, as TUF and as DSSE use it."""

    tuf: CryptoSigner
    dsse: Signer


class Change(NamedTuple):
    """What the next root does differently. Root keys are named by their public keys."""

    add: Sequence[str] = ()
    remove: Sequence[str] = ()
    threshold: int = 0
    term: str = DEFAULT_TERM


class Summary(NamedTuple):
    fingerprint: str
    expires_at: str
    threshold: int
    root_keys: list[str]
    online_key: str


def default_key_path(home: Home) -> str:
    return os.path.join(home.path, "keys", "registry-root.key")


def generate_key(path: str) -> str:
    """Write a new root key, and give its public key."""
    if os.path.lexists(path):
        raise UsageError("exists", f"{path} is already there.", "Choose another name; a key is never overwritten.")
    write_atomically(os.path.abspath(path), new_seed().hex().encode(), 0o600, replace=False)
    return read_key(path).dsse.public_key


def read_key(path: str) -> Key:
    try:
        return _key(read_text(path) or "")
    except ValueError:
        raise UsageError("bad_key", f"{path} is absent or holds no key.", "Name a root key with --key FILE.") from None


def establish(home: Home) -> None:
    """Make this home a registry, unless it is one."""
    if ledger.find(home, Root.type):
        return
    with home.db.transaction():
        if ledger.find(home, Root.type):
            return
        home.folder("keys")
        if not os.path.exists(path := default_key_path(home)):
            generate_key(path)
        root, key = Root(version=1, expires=expiry(home, parse_duration(DEFAULT_TERM))), read_key(path)
        root.add_key(key.tuf.public_key, Root.type)
        _give_online_key(home, root)
        _install(home, sign(Metadata(root).to_bytes(), [key]), "")


def online_key(home: Home, root: Root | None = None) -> Key:
    (keyid,) = (root or newest(home).signed).roles[Timestamp.type].keyids
    if (seed := ledger.recall(home, f"key:{keyid}")) is None:
        fix = "Give it a new one with `skillvisor registry rotate --key ROOT_KEY_FILE`."
        raise SkillvisorError("bad_key", "This registry lacks its online key, as it does after an import.", fix)
    return _key(seed)


def newest(home: Home) -> Metadata[Root]:
    return parse(newest_file(home)[1])


def newest_file(home: Home) -> tuple[str, bytes]:
    """The root's fingerprint and content."""
    if (file := ledger.find(home, Root.type)) is None:
        raise UsageError("no_registry", "This home is not a registry.", "`skillvisor serve` makes it one.")
    content = ledger.read(home, file.path) or b""
    return tree.fingerprint(file.version, content), content


def draft(home: Home, change: Change) -> bytes:
    """The next root, unsigned. It always names a new online key, which waits in the database until it is accepted."""
    root = newest(home).signed
    root.version, root.expires = root.version + 1, expiry(home, parse_duration(change.term))
    for public_key in change.add:
        root.add_key(_tuf_key(public_key), Root.type)
    for public_key in change.remove:
        if (keyid := keyid_of(public_key)) not in root.roles[Root.type].keyids:
            raise UsageError("bad_key", f"{public_key} is not a root key.", "`skillvisor registry` lists them.")
        root.revoke_key(keyid, Root.type)
    role = root.roles[Root.type]
    role.threshold = change.threshold or role.threshold
    if role.threshold > len(role.keyids):
        cause = f"{len(role.keyids)} root key(s) cannot meet a threshold of {role.threshold}."
        raise UsageError("usage", cause, "Add keys with --add-key, or lower --threshold.")
    _give_online_key(home, root)
    return Metadata(root).to_bytes()


def sign(content: bytes, keys: Sequence[Key]) -> bytes:
    metadata = parse(content)
    for key in keys:
        metadata.sign(key.tuf, append=True)
    return metadata.to_bytes()


def accept(home: Home, content: bytes, actor: str) -> None:
    """Publish the next root, if enough keys of both the present root and itself have signed it."""
    proposed = parse(content)
    with home.db.transaction():
        present = newest(home).signed
        if proposed.signed.version != present.version + 1 or proposed.signed.is_expired():
            cause = f"That root has expired, or does not follow version {present.version}."
            raise UsageError("bad_root", cause, "Draft another with `skillvisor registry rotate --draft FILE`.")
        result = proposed.signed.get_root_verification_result(present, proposed.signed_bytes, proposed.signatures)
        if not result.verified:
            missing = ", ".join(sorted(public_key_in(key) for key in result.unsigned.values()))
            fix = "Add them with --key FILE, or draft it with --draft FILE for `skillvisor registry sign`."
            raise Refusal("denied", f"The new root has too few signatures. These have not signed: {missing}.", fix)
        _install(home, proposed.to_bytes(), actor)


def summarise(content: bytes) -> Summary:
    root = parse(content).signed
    role, (online,) = root.roles[Root.type], root.roles[Timestamp.type].keyids
    keys = sorted(public_key_in(root.keys[keyid]) for keyid in role.keyids)
    fingerprint = tree.fingerprint(root.version, content)
    return Summary(
        fingerprint, f"{root.expires:%Y-%m-%dT%H:%M:%SZ}", role.threshold, keys, public_key_in(root.keys[online])
    )


def parse(content: bytes) -> Metadata[Root]:
    try:
        metadata = Metadata[Root].from_bytes(content)
        if isinstance(metadata.signed, Root) and len(metadata.signed.roles[Timestamp.type].keyids) == 1:
            return metadata
    except RepositoryError:
        pass
    raise UsageError("bad_root", "That is not a root.", "Draft one with `skillvisor registry rotate --draft FILE`.")


def expiry(home: Home, seconds: float) -> datetime:
    return datetime.fromtimestamp(int(home.clock() + seconds), UTC)


def _give_online_key(home: Home, root: Root) -> None:
    key = _key(seed := new_seed().hex())
    ledger.remember(home, f"key:{key.dsse.keyid}", seed)
    for role in _ONLINE_ROLES:
        for keyid in list(root.roles[role].keyids):
            root.revoke_key(keyid, role)
        root.add_key(key.tuf.public_key, role)


def _install(home: Home, content: bytes, actor: str) -> None:
    root = parse(content).signed
    kept = f"key:{online_key(home, root).dsse.keyid}"
    home.db.query("DELETE FROM registry_state WHERE name LIKE 'key:%' AND name <> ?", kept)
    ledger.put(home, Root.type, tree.root_path(root.version), root.version, content)
    facts = {"actor": actor} if actor else {}
    append(home, Event("registry.rooted", tree.fingerprint(root.version, content), "", facts))


@lru_cache(maxsize=4)
def _key(seed: str) -> Key:
    dsse = Signer(bytes.fromhex(seed))
    return Key(CryptoSigner(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(seed)), _tuf_key(dsse.public_key)), dsse)


def _tuf_key(public_key: str) -> SSlibKey:
    keyid = keyid_of(public_key)
    return SSlibKey(keyid, "ed25519", "ed25519", {"public": from_base64(public_key.partition(":")[2]).hex()})
