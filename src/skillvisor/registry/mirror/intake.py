"""Taking what a registry has published into this home's own catalogue, stops and keyring."""

import json
from collections.abc import Sequence

import msgspec

from skillvisor.audit.log import Event, append
from skillvisor.registry import catalogue, placed, stops, store
from skillvisor.registry.mirror import tree
from skillvisor.registry.mirror.tree import Release
from skillvisor.skill.digest import hash_bytes, is_digest
from skillvisor.state.home import Home
from skillvisor.state.keyring import WITHDRAWN_KEY
from skillvisor.trust.channels import APPROVED, REMOVED, REVOKED, SUPERSEDED
from skillvisor.trust.notices import Withdrawal


def take_page(home: Home, number: int, page: tree.Page, publication: int) -> tuple[int, list[Withdrawal]]:
    """Gives how many skills changed, and the withdrawals that are news. The caller holds a transaction."""
    known: dict[str, str] = dict(home.db.query("SELECT key, hash FROM mirrored_skills WHERE page = ?", number))
    hashes = {key: hash_bytes(bytes(record)) for key, record in page.skills.items()}
    changed = [key for key in known | hashes if known.get(key) != hashes.get(key)]
    for key in changed:
        releases = tree.decode(page.skills[key], list[Release]) if key in hashes else []
        approvals = _take_skill(home, key, releases)
        home.db.query("DELETE FROM mirrored_skills WHERE key = ?", key)
        if releases:
            home.db.query("INSERT INTO mirrored_skills VALUES (?, ?, ?, ?)", key, number, hashes[key], approvals)
    _lift(home, number, page.withdrawals, publication)
    return len(changed), take_withdrawals(home, page.withdrawals)


def take_withdrawals(home: Home, withdrawals: Sequence[Withdrawal]) -> list[Withdrawal]:
    """Put them in force, and give those that are news."""
    news = []
    with home.db.transaction():
        for one in withdrawals:
            is_known = home.db.query(
                "UPDATE received_stops SET publication = CASE WHEN publication < ? THEN ? ELSE publication END"
                " WHERE target = ? AND channel = ? AND scope = ? RETURNING 1",
                *(one.publication, one.publication, one.target, one.channel, one.scope),
            )
            if not is_known:
                row = (*msgspec.structs.astuple(one), tree.page_of(one.target))
                home.db.query("INSERT INTO received_stops VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)
                _take_folders_away(home, one)
                news.append(one)
        append(home, *(_event(home, one.channel, one.target, one.scope, reason=one.reason) for one in news))
    return news


def _take_skill(home: Home, key: str, releases: Sequence[Release]) -> str:
    """Make the registry's approved version the one that loads. What this user approved besides stays on record."""
    before = json.loads(home.db.value("SELECT approvals FROM mirrored_skills WHERE key = ?", key) or "[]")
    for digest, keyid in before:
        home.db.query("DELETE FROM approvals WHERE key = ? AND digest = ? AND keyid = ?", key, digest, keyid)
    versions = [release.version for release in releases]
    for digest in {digest for digest, _ in before} - {version.digest for version in versions}:
        if (dropped := catalogue.get(home, key, digest)) and not catalogue.approvals(home, dropped):
            catalogue.move(home, dropped, "remove")
            if all(other.standing == REMOVED for other in catalogue.with_digest(home, digest)):
                store.withdraw(home, digest)
    taken = []
    for version, release in zip(versions, releases, strict=True):
        if version.key != key or not is_digest(version.digest) or version.standing not in (APPROVED, SUPERSEDED):
            raise tree.malformed(f"the record of {key} describes something else")
        if version.standing == APPROVED and (older := catalogue.approved(home, key)):
            catalogue.move(home, older, "supersede")
        catalogue.put(home, version._replace(overrides=""))
        for approval in release.approvals:
            catalogue.put_approval(home, version, approval.keyid, approval.issued_at, approval.envelope)
            taken.append((version.digest, approval.keyid))
    return json.dumps(taken)


def _lift(home: Home, page: int, standing: Sequence[Withdrawal], publication: int) -> None:
    """End the quarantines and distrust that the registry has dropped. One that was pushed since then stays."""
    kept = {(one.target, one.channel, one.scope) for one in standing}
    sql = "SELECT target, channel, scope FROM received_stops WHERE page = ? AND publication <= ? AND channel <> ?"
    for target, channel, scope in set(home.db.query(sql, page, publication, REVOKED)) - kept:
        sql = "DELETE FROM received_stops WHERE target = ? AND channel = ? AND scope = ?"
        home.db.query(sql, target, channel, scope)
        append(home, _event(home, "trusted" if target.startswith(WITHDRAWN_KEY) else "released", target, scope))


def _take_folders_away(home: Home, withdrawal: Withdrawal) -> None:
    if withdrawal.target.startswith(WITHDRAWN_KEY):
        sql = (
            "SELECT digest FROM approvals JOIN manifests USING (digest) GROUP BY digest"
            " HAVING MIN(keyid) = ? AND MAX(keyid) = MIN(keyid)"
        )
        for (digest,) in home.db.query(sql, withdrawal.target.removeprefix(WITHDRAWN_KEY)):
            store.withdraw(home, digest)
            placed.withdraw(home, digest)
    elif withdrawal.target == stops.EVERY_DIGEST or is_digest(withdrawal.target):
        stops.take_folders_away(home, withdrawal.target, [withdrawal.scope])


def _event(home: Home, happened: str, target: str, scope: str, **data: str) -> Event:
    facts = {"actor": "registry", "door": "sync", **data}
    if target.startswith(WITHDRAWN_KEY):
        return Event(f"issuer.{happened}", "", "", facts | {"keys": [target.removeprefix(WITHDRAWN_KEY)]})
    if target == stops.EVERY_DIGEST:
        return Event(f"skill.{happened}", scope, "", facts)
    subject = next((version.id for version in catalogue.with_digest(home, target)), "")
    return Event(f"skill.{happened}", subject, target, facts)
