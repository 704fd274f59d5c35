"""Signing the catalogue into a TUF tree. Whatever process approves or revokes, the next `publish` picks it up.

A publication is numbered by its time in milliseconds, so one that follows a restored backup still counts upwards.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
from tuf.api.metadata import (
    Delegations,
    Metadata,
    MetaFile,
    Root,
    Signed,
    Snapshot,
    SuccinctRoles,
    TargetFile,
    Targets,
    Timestamp,
)

from skillvisor.errors import SkillvisorError
from skillvisor.fleet import ledger, records, roots, rules
from skillvisor.fleet.ledger import Published
from skillvisor.registry import catalogue, stops, store
from skillvisor.registry.mirror import bundles, tree
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.home import Home
from skillvisor.trust import notices
from skillvisor.trust.channels import APPROVED, SUPERSEDED
from skillvisor.trust.freshness import DEFAULT_LIMITS

HEARTBEAT_TERM = 86400
_METADATA_TERM = 365 * 86400
_RENEW_AFTER = 30 * 86400
_HEARTBEAT_SECONDS = 30
_MOST_PUSHED = 1000
_SYNCS_A_SECOND = 20
# Spelt as in the partial index, so that the query can use it.
_LAST_STOP = (
    "SELECT MAX(seq) FROM events"
    " WHERE type IN ('skill.revoked', 'skill.quarantined', 'skill.released', 'issuer.trusted', 'issuer.distrusted')"
)


class Mark(NamedTuple):
    """Moves whenever there is something to publish."""

    root: int = 0
    change: int = 0
    stop: int = 0
    authority: str = ""


def publish(home: Home, *, everything: bool = False) -> int:
    """Publish what has changed, and give the number of the newest publication."""
    roots.establish(home)
    # A broken policy must not hold up a revocation. The last good one stays; `registry` reports the fault.
    with suppress(SkillvisorError):
        rules.adopt_edits(home)
    state = ledger.recall(home, "publication", {})
    if everything or Mark(*state.get("mark", ())) != _mark(home) or home.clock() > state["renew_at"]:
        with home.db.transaction():
            return _publish(home, everything)
    number: int = state["number"]
    return number


def pulse(home: Home) -> object:
    """One query, whose answer changes with every approval, withdrawal and publication. Edited files do not show."""
    state = "SELECT value FROM registry_state WHERE name = 'publication'"
    return home.db.query(f"SELECT ({_LAST_STOP}), (SELECT MAX(changed) FROM versions), ({state})")


def heartbeat(home: Home) -> bytes:
    """The timestamp, signed afresh if it has aged, over all that has been approved and revoked so far."""
    publish(home)
    often = min(_HEARTBEAT_SECONDS, min((DEFAULT_LIMITS | rules.in_force(home).offline).values()) / 10)

    def is_old() -> bool:
        return not 0 <= home.clock() - ledger.recall(home, "heartbeat", 0) < often

    if is_old():
        with home.db.transaction():
            if is_old():
                sign_heartbeat(home, HEARTBEAT_TERM)
    return ledger.read(home, "metadata/timestamp.json") or b""


def sign_heartbeat(home: Home, term: int) -> None:
    snapshot, last, now = ledger.find(home, Snapshot.type), ledger.find(home, Timestamp.type), home.clock()
    assert snapshot
    version = _next_number(home, last.version if last else 0)
    signed = Timestamp(version, None, roots.expiry(home, term), _meta(snapshot), {tree.ISSUED: int(now * 1000)})
    ledger.put(home, Timestamp.type, "metadata/timestamp.json", version, _sign(signed, roots.online_key(home)))
    ledger.remember(home, "heartbeat", now)


def notice(home: Home, since: int, publication: int) -> str:
    """The signed notice for nodes that have enforced all up to `since`."""
    condition = "publication > ? AND publication <= ? ORDER BY publication LIMIT ?"
    news = records.withdrawals(home, condition, since, publication, _MOST_PUSHED + 1)
    if len(news) > _MOST_PUSHED:
        since, news = publication, []
    spread = home.db.value("SELECT COUNT(*) FROM nodes WHERE removed_at = ''") / _SYNCS_A_SECOND
    message = notices.Notice(since, publication, news, spread)
    return notices.sign(roots.online_key(home).dsse, notices.EVERY_NODE, message)


def bundle(home: Home, digest: str) -> bytes | None:
    """A digest's bytes, for as long as some approved or superseded version of it is not stopped."""
    offered = [
        version
        for version in catalogue.with_digest(home, digest)
        if version.standing in (APPROVED, SUPERSEDED)
        and home.db.query("SELECT 1 FROM published_skills WHERE key = ?", version.key)
        and not stops.find(home, version.id, digest)
    ]
    if not offered:
        return None
    provenance = {name: store.read_blob(home, name) for name in bundles.provenance_of(offered)}
    return bundles.pack(store.read_files(home, digest), provenance)


def _mark(home: Home) -> Mark:
    root = ledger.find(home, Root.type)
    authority = hash_bytes(msgspec.json.encode(rules.authority(home)))
    return Mark(root.version if root else 0, catalogue.last_change(home), home.db.value(_LAST_STOP) or 0, authority)


def _publish(home: Home, everything: bool) -> int:
    state, mark = ledger.recall(home, "publication", {"mark": (), "number": 0, "renew_at": 0}), _mark(home)
    before, number = Mark(*state["mark"]), _next_number(home, state["number"])
    sign_all = everything or mark.root != before.root or home.clock() > state["renew_at"]
    pages = records.level_skills(home, 0 if everything else before.change)
    if everything or mark.stop != before.stop or not state["number"]:
        pages |= records.level_withdrawals(home, number)
    names = [_put_target(home, tree.page_name(page), records.page(home, page)) for page in sorted(pages)]
    if mark.authority != before.authority:
        names.append(_put_target(home, tree.AUTHORITY, msgspec.json.encode(rules.authority(home))))
    if names or sign_all:
        _sign_metadata(home, number, names, sign_all)
        sign_heartbeat(home, HEARTBEAT_TERM)
        ledger.sweep(home)
        state["number"] = number
    renew_at = home.clock() + _RENEW_AFTER if sign_all else state["renew_at"]
    ledger.remember(home, "publication", {"mark": mark, "number": state["number"], "renew_at": renew_at})
    return int(state["number"])


def _put_target(home: Home, name: str, content: bytes | None) -> str:
    if content is None:
        ledger.retire(home, name)
    else:
        (path,) = TargetFile.from_data(name, content).get_prefixed_paths()
        ledger.put(home, name, f"targets/{path}", 0, content)
    return name


def _sign_metadata(home: Home, number: int, changed: Iterable[str], sign_all: bool) -> None:
    key, files, expires = roots.online_key(home), ledger.current(home), roots.expiry(home, _METADATA_TERM)
    bins = SuccinctRoles([key.dsse.keyid], 1, tree.BIN_BITS, "bin")

    def role_of(name: str) -> str:
        return Targets.type if name == tree.AUTHORITY else bins.get_role_for_target(name)

    roles = [Targets.type, *bins.get_roles()]
    listed: dict[str, dict[str, TargetFile]] = {role: {} for role in (roles if sign_all else map(role_of, changed))}
    for name, file in files.items():
        if file.path.startswith("targets/") and role_of(name) in listed:
            listed[role_of(name)][name] = TargetFile(file.length, {"sha256": file.sha256}, name)
    delegations = Delegations({key.dsse.keyid: key.tuf.public_key}, succinct_roles=bins)
    for role, targets in listed.items():
        signed = Targets(number, None, expires, targets, delegations if role == Targets.type else None)
        ledger.put(home, role, f"metadata/{number}.{role}.json", number, _sign(signed, key))
    files = ledger.current(home)
    snapshot = Snapshot(number, None, expires, {f"{role}.json": _meta(files[role]) for role in roles})
    ledger.put(home, Snapshot.type, f"metadata/{number}.snapshot.json", number, _sign(snapshot, key))


def _next_number(home: Home, last: int) -> int:
    return max(last + 1, int(home.clock() * 1000))


def _meta(file: Published) -> MetaFile:
    return MetaFile(file.version, file.length, {"sha256": file.sha256})


def _sign(signed: Signed, key: roots.Key) -> bytes:
    metadata = Metadata(signed)  # type: ignore[type-var]
    metadata.sign(key.tuf)
    return metadata.to_bytes()
