"""What an organisation's registry adds to the checks on a machine that has joined it or is pinned to it."""

import time
from contextlib import closing
from weakref import WeakKeyDictionary

from skillvisor.clock import timestamp
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.registry.mirror import progress
from skillvisor.registry.mirror.progress import Progress
from skillvisor.state.home import Home
from skillvisor.trust import freshness
from skillvisor.trust.statements import Approval

_SYNC_SECONDS = 3
# A list of a thousand stale skills waits for the registry once.
_RETRY_SECONDS = 10
_CLOCK_STEP_SECONDS = 60
_failed_at: WeakKeyDictionary[Home, float] = WeakKeyDictionary()


def note_clock(home: Home) -> Progress:
    """Remember how late it has been, before anything is refused for that, so that setting it back undoes nothing."""
    state, now = progress.read(home), home.clock()
    if state.news_at and timestamp(now - _CLOCK_STEP_SECONDS) > state.clock_at:
        progress.update(home, clock_at=timestamp(now))
    return state


def check(workspace: Workspace, approval: Approval, state: Progress) -> str:
    """Refuse an approval that does not count here now. Gives what `why` should say of its freshness."""
    config = workspace.config
    member, pinned = config.membership, config.pinned_root
    is_registrys = member is not None and approval.issuer in member.issuers
    if pinned and not (member and is_registrys and pinned in member.fingerprints):
        has_joined = member and pinned in member.fingerprints
        fix = "Ask for it to be approved there." if has_joined else "Join it with `skillvisor join URL TOKEN`."
        raise Refusal("untrusted_issuer", "Only the approvals of this machine's registry count here.", fix)
    if not is_registrys:
        return ""
    freshness.check_fresh(approval.risk, config.offline_limits, state.news_at, state.clock_at, workspace.home.clock())
    return f"; the registry's last news is from {state.news_at}"


def try_sync(workspace: Workspace) -> bool:
    """One short sync, for a load that would otherwise be stale. Says whether the checks are worth running again."""
    home, member = workspace.home, workspace.config.membership
    if member is None or time.monotonic() - _failed_at.get(home, -_RETRY_SECONDS) < _RETRY_SECONDS:
        return False
    from skillvisor.registry.mirror.refresh import refresh
    from skillvisor.registry.mirror.remote import Remote

    before = progress.read(home)
    try:
        with closing(Remote.of(home, member, _SYNC_SECONDS)) as remote:
            refresh(home, remote, _SYNC_SECONDS)
    except (SkillvisorError, OSError):
        pass
    if progress.read(home).heartbeat == before.heartbeat:
        _failed_at[home] = time.monotonic()
    # Even half a sync may have brought a revocation or a policy.
    for cached in ("config", "policy"):
        vars(workspace).pop(cached, None)
    return True
