"""Bringing the mirror level with the registry. It counts as fresh only once all of one publication is in."""

from typing import NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.clock import timestamp
from skillvisor.errors import UsageError
from skillvisor.registry.mirror import intake, progress, tree
from skillvisor.registry.mirror.client import Anchor, VerifiedTree, went_back
from skillvisor.registry.mirror.remote import Remote
from skillvisor.state import keyring, membership
from skillvisor.state.home import Home
from skillvisor.state.locks import exclusive
from skillvisor.state.membership import Membership
from skillvisor.trust.notices import Withdrawal

LOCK = "the registry's mirror"
CACHE = "mirror"


class Refreshed(NamedTuple):
    changed: int
    withdrawals: list[Withdrawal]


def joined(home: Home) -> Membership:
    if (found := membership.read(home.path)) is None:
        fix = "Ask its owner for an invitation, and run `skillvisor join URL TOKEN`."
        raise UsageError("not_joined", "This machine has joined no registry.", fix)
    return found


def refresh(home: Home, remote: Remote, wait_seconds: float = 600) -> Refreshed:
    with exclusive(home, LOCK, wait_seconds):
        member, before = joined(home), progress.read(home)
        verified = VerifiedTree(remote, home.folder(CACHE), Anchor(member.root, member.fingerprints))
        # The numbers are checked here too, since TUF forgets them with its cache. New keys start them afresh.
        has_new_keys = verified.online_keys != member.online_keys
        if not has_new_keys and (verified.heartbeat < before.heartbeat or verified.publication < before.publication):
            raise went_back(remote.url, f"it has publication {verified.publication} of {verified.heartbeat}")
        if has_new_keys or verified.root_version != before.root:
            root, fingerprints = verified.anchor
            member = member._replace(root=root, fingerprints=fingerprints, online_keys=verified.online_keys)
            if has_new_keys:
                progress.update(home, heartbeat=0, publication=0, enforced=0)
            membership.write(home.path, member)
        is_new = has_new_keys or verified.publication != before.publication
        result = _take_in(home, verified, member) if is_new else Refreshed(0, [])
        _note_news(home, verified)
        return result


def _take_in(home: Home, verified: VerifiedTree, member: Membership) -> Refreshed:
    held: dict[str, str] = dict(home.db.query("SELECT name, sha256 FROM mirrored_files"))
    _take_authority(home, verified, member, held)
    # A quarantine that was pushed and released between two syncs leaves its page as this node last saw it.
    sql = "SELECT DISTINCT page FROM received_stops WHERE publication > ?"
    pushed = {page for (page,) in home.db.query(sql, progress.read(home).publication)}
    changed, withdrawals = 0, []
    for number in tree.PAGES:
        name = tree.page_name(number)
        target = verified.find(name)
        content_hash = target.hashes["sha256"] if target else ""
        if held.get(name, "") != content_hash or number in pushed:
            page = tree.decode_page(verified.read(target)) if target else tree.Page({}, [])
            with home.db.transaction():
                count, news = intake.take_page(home, number, page, verified.publication)
                _hold(home, name, content_hash)
            changed += count
            withdrawals += news
    facts = {"actor": "registry", "door": "sync", "publication": verified.publication, "changed": changed}
    append(home, Event("registry.synced", member.url, "", facts))
    return Refreshed(changed, withdrawals)


def _take_authority(home: Home, verified: VerifiedTree, member: Membership, held: dict[str, str]) -> None:
    target = verified.find(tree.AUTHORITY)
    if target and held.get(tree.AUTHORITY) == target.hashes["sha256"]:
        return
    authority = verified.authority()
    rules, keyids = authority.rules, {issuer.keyid for issuer in authority.issuers}
    # The file comes first, so that no key is ever trusted without being held to the offline limits.
    membership.write(
        home.path,
        member._replace(
            issuers=tuple(sorted(keyids.union(member.issuers))),
            preset=rules.preset,
            granting=rules.granting,
            restricting=rules.restricting,
            offline=rules.offline,
        ),
    )
    with home.db.transaction():
        keyring.put_issuers(home, keyring.REGISTRY, authority.issuers, replace=True)
        _hold(home, tree.AUTHORITY, target.hashes["sha256"] if target else "")


def _note_news(home: Home, verified: VerifiedTree) -> None:
    with home.db.transaction():
        before = progress.read(home)
        after = before._replace(
            root=verified.root_version,
            heartbeat=verified.heartbeat,
            publication=verified.publication,
            enforced=max(before.enforced, verified.publication),
        )
        # A timestamp that was seen before is no news, and is no reason to believe a clock that has gone back.
        if after.heartbeat > before.heartbeat:
            after = after._replace(news_at=timestamp(min(verified.issued, home.clock())), clock_at=home.now())
        if after != before:
            progress.update(home, **after._asdict())


def _hold(home: Home, name: str, content_hash: str) -> None:
    sql = "INSERT INTO mirrored_files VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET sha256 = excluded.sha256"
    home.db.query(sql, name, content_hash)
