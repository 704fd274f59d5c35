"""Which nodes have signed for a withdrawal, and which have not."""

from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.assurance.archive import Entry, touched_by
from skillvisor.delivery import impact as local
from skillvisor.delivery.impact import Use
from skillvisor.delivery.workspace import Workspace
from skillvisor.fleet import ledger, nodes, publishing, records
from skillvisor.registry import stops
from skillvisor.skill.ids import is_within
from skillvisor.state import keyring
from skillvisor.state.home import Home
from skillvisor.trust.notices import Withdrawal


class Progress(NamedTuple):
    """`target` is a digest, `*` for the whole source in `scope`, or `key:<id>` for an issuer."""

    target: str
    channel: str
    scope: str
    reason: str
    issued_at: str
    acknowledged: list[str]
    waiting: list[str]


class Impact(NamedTuple):
    id: str
    digests: list[str]
    loads: list[Use]
    pinned_in: list[str]
    withdrawals: list[Progress]
    artifacts: list[Entry]


def recent(home: Home, limit: int = 20) -> list[Progress]:
    if not _catch_up(home):
        return []
    return _progress(home, records.withdrawals(home, "1 = 1 ORDER BY publication DESC, target LIMIT ?", limit))


def impact(workspace: Workspace, text: str) -> Impact:
    """Where a skill was used, here and on nodes, and how far each withdrawal that touches it has got."""
    home, found = workspace.home, local.impact(workspace, text)
    artifacts = touched_by(home, found.digests)
    if not _catch_up(home):
        return Impact(*found, [], artifacts)
    targets = {stops.EVERY_DIGEST, *found.digests}
    for digest in found.digests:
        signers = home.db.query(
            "SELECT keyid FROM versions JOIN approvals USING (key, digest) WHERE digest = ?", digest
        )
        targets |= {keyring.WITHDRAWN_KEY + keyid for (keyid,) in signers}
    withdrawals = [one for target in sorted(targets) for one in records.withdrawals(home, "target = ?", target)]
    touching = [one for one in withdrawals if one.target != stops.EVERY_DIGEST or is_within(found.id, one.scope)]
    labels = {node.id: node.label for node in nodes.list_nodes(home)}
    loads = [use._replace(node=labels.get(use.node, use.node)) for use in found.loads]
    return Impact(found.id, found.digests, loads, found.pinned_in, _progress(home, touching), artifacts)


def _catch_up(home: Home) -> bool:
    """Whether this home is a registry. If so, a revocation of a moment ago is published first."""
    return bool(ledger.find(home, "root") and publishing.publish(home))


def _progress(home: Home, withdrawals: Sequence[Withdrawal]) -> list[Progress]:
    active = [node for node in nodes.list_nodes(home) if not node.removed_at]
    return [
        Progress(
            *(one.target, one.channel, one.scope, one.reason, one.issued_at),
            acknowledged=[node.label for node in active if node.acknowledged >= one.publication],
            waiting=[node.label for node in active if node.acknowledged < one.publication],
        )
        for one in withdrawals
    ]
