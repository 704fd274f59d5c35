"""`sync --watch`. One thread listens for notices and enforces them at once; the other syncs when one is due."""

import random
import time
from collections.abc import Callable
from contextlib import closing
from threading import Event, Thread

from skillvisor.audit import retention
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.fleet import ledger, syncing
from skillvisor.fleet.syncing import Enforce, Synced
from skillvisor.registry.mirror import progress, refresh
from skillvisor.registry.mirror.remote import Remote
from skillvisor.state.home import Home
from skillvisor.trust import notices
from skillvisor.trust.notices import Notice, Withdrawal

NOTICES_PATH = "/v1/node/notices"
_SYNC_SECONDS = 300
_STATIC_SYNC_SECONDS = 30
_FORWARD_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 15
# Acknowledgements get the server to themselves first.
_AFTER_WITHDRAWAL_SECONDS = 2

Report = Synced | list[Withdrawal] | SkillvisorError


class Watch:
    def __init__(
        self, home: Home, enforce: Enforce, report: Callable[[Report], None], *, fetch_all: bool = False
    ) -> None:
        self._home, self._enforce, self._report, self._fetch_all = home, enforce, report, fetch_all
        self._member = refresh.joined(home)
        self._due = 0.0
        self._wake, self._stopped = Event(), Event()

    def run(self) -> None:
        """Go on through every outage, until `stop`, or until the machine leaves or joins anew."""
        if self._member.node:
            Thread(target=self._listen, daemon=True).start()
        failures = 0
        try:
            with closing(Remote.of(self._home, self._member)) as remote:
                while not self._stopped.is_set() and refresh.joined(self._home)[:2] == self._member[:2]:
                    self._wake.clear()
                    try:
                        self._work(remote)
                        failures = 0
                    except (SkillvisorError, OSError) as error:
                        failures += 1
                        self._due = time.time() + _pause(failures)
                        if failures == 1:
                            self._report(
                                error if isinstance(error, SkillvisorError) else SkillvisorError.from_os(error)
                            )
                    self._wake.wait(min(_FORWARD_SECONDS, self._due - time.time()))
        finally:
            self.stop()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def _work(self, remote: Remote) -> None:
        home = self._home
        longest = _SYNC_SECONDS if remote.key else _STATIC_SYNC_SECONDS
        every = min(longest, min(home.config().offline_limits.values()) / 4)
        # By the wall clock, which unlike the monotonic one goes on while a laptop sleeps.
        if 0 < self._due - time.time() <= max(every, _LONGEST_PAUSE_SECONDS):
            syncing.forward(home, remote)
            return
        self._due = time.time() + every * random.uniform(0.8, 1)
        self._report(syncing.sync(home, remote, self._enforce, fetch_all=self._fetch_all))
        if ledger.claim_turn(home, "prune", 86400):
            retention.prune(home)

    def _listen(self) -> None:
        failures = 0
        with closing(Remote.of(self._home, self._member)) as remote:
            while not self._stopped.wait(_pause(failures)):
                failures += 1
                try:
                    for line in remote.lines(f"{NOTICES_PATH}?after={progress.read(self._home).enforced}"):
                        if self._stopped.is_set():
                            return
                        if line:
                            self._take(remote, line)
                        failures = 1
                except (SkillvisorError, OSError):
                    # The other thread meets the same fault, and reports it.
                    self._sync_within(_LONGEST_PAUSE_SECONDS)

    def _take(self, remote: Remote, envelope: str) -> None:
        home = self._home
        try:
            notice = notices.verify(Notice, envelope, notices.EVERY_NODE, refresh.joined(home).online_keys)
        except Refusal:
            # The online key may have been replaced, which only the metadata can tell.
            self._sync_within(0)
            return
        news = syncing.take_notice(home, notice)
        state = progress.read(home)
        if notice.withdrawals:
            self._sync_within(notice.spread, after=_AFTER_WITHDRAWAL_SECONDS + notice.spread / 4)
            syncing.acknowledge(home, remote, self._enforce)
            self._report(news)
        elif notice.publication > state.publication:
            self._sync_within(notice.spread if state.enforced >= notice.publication else 0)

    def _sync_within(self, seconds: float, after: float = 0) -> None:
        self._due = min(self._due, time.time() + after + random.uniform(0, seconds))
        if self._due - time.time() < _FORWARD_SECONDS:
            self._wake.set()


def _pause(failures: int) -> float:
    return random.uniform(0.5, 1) * min(_LONGEST_PAUSE_SECONDS, 0.1 * (2 ** min(failures, 10) - 1))
