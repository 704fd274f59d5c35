"""A node's sync: take in the news, put it in force, sign for it, and hand over the security events."""

from collections.abc import Callable
from typing import NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.clock import timestamp
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.fleet import forwarding
from skillvisor.records import Failure, worst
from skillvisor.registry import catalogue, stops
from skillvisor.registry.mirror import intake, paging, progress, refresh
from skillvisor.registry.mirror.remote import Remote
from skillvisor.state.home import Home
from skillvisor.trust import notices
from skillvisor.trust.channels import APPROVED
from skillvisor.trust.notices import Acknowledgement, Notice, Withdrawal

ACKNOWLEDGE_PATH = "/v1/node/acknowledgements"
# Takes away what was copied out of the store and may no longer be used. It raises if something stays.
Enforce = Callable[[], None]


class Synced(NamedTuple):
    """`skills` is how many the registry has. `offline_limits` are seconds by tier, counted from `news_at`."""

    url: str
    node: str
    root: str
    publication: int
    news_at: str
    offline_limits: dict[str, int]
    skills: int
    changed: int
    withdrawals: list[Withdrawal]
    fetched: int
    forwarded: int
    bytes_received: int
    failed: list[Failure]
    notes: list[str]

    @property
    def error(self) -> SkillvisorError | None:
        return worst(self.failed)


def sync(home: Home, remote: Remote, enforce: Enforce, *, fetch_all: bool = False) -> Synced:
    """A disk may be gone by the time that a skill is first used, so from a folder every skill is fetched."""
    received = remote.bytes_received
    try:
        changed, withdrawals = refresh.refresh(home, remote)
    except Refusal as refusal:
        _record_refusal(home, refusal)
        raise
    acknowledge(home, remote, enforce)
    failed: list[Failure] = []
    fetched = _fetch_all(home, remote, failed) if fetch_all or remote.is_folder else 0
    forwarded = forward(home, remote)
    member, state, limits = refresh.joined(home), progress.read(home), home.config().offline_limits
    late = [tier for tier, limit in limits.items() if timestamp(home.clock() - limit) > state.news_at]
    notes = [f"The newest news there is too old for {', '.join(late)}. Check the clock, or ask for a newer copy."]
    return Synced(
        *(remote.url, member.node, member.fingerprints[-1], state.publication, state.news_at, limits),
        skills=home.db.value("SELECT COUNT(*) FROM mirrored_skills"),
        changed=changed,
        withdrawals=withdrawals,
        fetched=fetched,
        forwarded=forwarded,
        bytes_received=remote.bytes_received - received,
        failed=failed,
        notes=notes if late else [],
    )


def start_over(home: Home) -> None:
    """Have the next sync take in every record again, which brings back what was removed or replaced here."""
    with home.db.transaction():
        home.db.query("UPDATE mirrored_files SET sha256 = 'unknown'")
        home.db.query("UPDATE mirrored_skills SET hash = ''")
        home.db.query("UPDATE mirror SET publication = 0")


def take_notice(home: Home, notice: Notice) -> list[Withdrawal]:
    """Put a pushed notice in force. One that was overtaken, or is played again, changes nothing."""
    with home.db.transaction():
        enforced = progress.read(home).enforced
        news = intake.take_withdrawals(home, [one for one in notice.withdrawals if one.publication > enforced])
        if notice.since <= enforced < notice.publication:
            progress.update(home, enforced=notice.publication)
    return news


def acknowledge(home: Home, remote: Remote, enforce: Enforce) -> None:
    # Read first, so that nothing which arrives meanwhile is signed for before it is enforced.
    enforced = progress.read(home).enforced
    enforce()
    if key := remote.key:
        envelope = notices.sign(key.signer, key.id, Acknowledgement(enforced, home.now()))
        remote.post(ACKNOWLEDGE_PATH, {"envelope": envelope})


def forward(home: Home, remote: Remote) -> int:
    is_on = remote.key and home.config().registry.forward
    return forwarding.send(home, remote) if is_on else 0


def _fetch_all(home: Home, remote: Remote, failed: list[Failure]) -> int:
    fetched = 0
    for digest in paging.absent(home):
        versions = [one for one in catalogue.with_digest(home, digest) if one.standing == APPROVED]
        if any(not stops.find(home, one.id, digest) for one in versions):
            try:
                paging.fetch(home, remote, digest)
                fetched += 1
            except SkillvisorError as error:
                if error.code in ("unreachable", "storage_failed"):
                    raise
                failed.append(Failure(versions[0].id, error.about(versions[0].id)))
    return fetched


def _record_refusal(home: Home, refusal: Refusal) -> None:
    """A rollback or a forgery is a security event, which the registry will hear of after the next good sync."""
    if refusal.code in ("tampered", "stale"):
        append(home, Event("sync.failed", "", "", {"door": "sync", "code": refusal.code}))
