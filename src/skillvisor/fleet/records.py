"""Keeping the published records and withdrawals level with the catalogue. Each function gives the pages it changed."""

import msgspec

from skillvisor.registry import catalogue
from skillvisor.registry.mirror import tree
from skillvisor.state import keyring
from skillvisor.state.home import Home
from skillvisor.trust.channels import APPROVED, SUPERSEDED
from skillvisor.trust.notices import Withdrawal

DISTRUSTED = "distrusted"
_WITHDRAWALS = "SELECT target, channel, scope, reason, issuer, issued_at, publication FROM published_stops"


def level_skills(home: Home, since: int) -> set[int]:
    pages = set()
    own_keys = {key.keyid for key in keyring.list_keys(home) if key.origin != keyring.REGISTRY}
    for (key,) in dict.fromkeys(home.db.query("SELECT key FROM versions WHERE changed > ?", since)):
        record = _record(home, key, own_keys)
        if record != home.db.value("SELECT record FROM published_skills WHERE key = ?", key):
            pages.add(page := tree.page_of(key))
            home.db.query("DELETE FROM published_skills WHERE key = ?", key)
            if record:
                home.db.query("INSERT INTO published_skills VALUES (?, ?, ?)", key, page, record)
    return pages


def level_withdrawals(home: Home, publication: int) -> set[int]:
    sql = "SELECT digest, channel, scope, reason, issuer, issued_at FROM stops"
    wanted = {row[:3]: row for row in home.db.query(sql)}
    for keyid, since in home.db.query("SELECT keyid, since FROM distrusted"):
        name = (keyring.WITHDRAWN_KEY + keyid, DISTRUSTED, "*")
        wanted[name] = (*name, "", "", since)
    published = set(home.db.query("SELECT target, channel, scope FROM published_stops"))
    lifted, added = published - wanted.keys(), wanted.keys() - published
    home.db.query_each("DELETE FROM published_stops WHERE target = ? AND channel = ? AND scope = ?", lifted)
    rows = [(*wanted[name], publication, tree.page_of(name[0])) for name in added]
    home.db.query_each("INSERT INTO published_stops VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return {tree.page_of(target) for target, _, _ in lifted | added}


def page(home: Home, number: int) -> bytes | None:
    skills = home.db.query("SELECT key, record FROM published_skills WHERE page = ? ORDER BY key", number)
    stopped = withdrawals(home, "page = ? ORDER BY 1, 2, 3", number)
    return tree.encode_page(skills, stopped) if skills or stopped else None


def withdrawals(home: Home, condition: str, *values: object) -> list[Withdrawal]:
    return [Withdrawal(*row) for row in home.db.query(f"{_WITHDRAWALS} WHERE {condition}", *values)]


def _record(home: Home, key: str, own_keys: set[str]) -> str | None:
    releases = []
    for version in sorted(catalogue.history(home, key), key=lambda version: version.digest):
        # An override holds in one project only.
        if version.standing in (APPROVED, SUPERSEDED) and not version.overrides:
            sql = "SELECT keyid, issued_at, envelope FROM approvals WHERE key = ? AND digest = ? ORDER BY keyid"
            rows = home.db.query(sql, key, version.digest)
            if approvals := [tree.Attestation(*row) for row in rows if row[0] in own_keys]:
                releases.append(tree.Release(version._replace(changed=0)._asdict(), approvals))
    return msgspec.json.encode(releases).decode() if releases else None
