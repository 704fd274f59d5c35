"""The nodes, the progress of withdrawals, and who ran a skill."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec
from starlette.responses import Response

from skillvisor.fleet import nodes, progress
from skillvisor.fleet.nodes import Invitation, Node
from skillvisor.registry import catalogue
from skillvisor.server.alerts import DAY, ago, many
from skillvisor.server.api import fleet
from skillvisor.server.api.catalogue import Named, Offset
from skillvisor.server.api.decisions import Identified
from skillvisor.server.console.rendering import go, page
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Alert, Call, Gauge, Router
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.server.app import Server

router = Router(is_page=True)
_PAGE = 100


class Finding(msgspec.Struct):
    q: Text = ""
    offset: Offset = 0


class Inviting(msgspec.Struct):
    person: Text = ""


@router.get("/nodes", "audit", cost=10, menu="Nodes")
def show(call: Call, given: Finding) -> Response:
    return _nodes_page(call, given, None)


@router.post("/nodes/invite", "administer")
def invite(call: Call, given: Inviting) -> Response:
    return _nodes_page(call, Finding(), fleet.invite(call, fleet.Inviting(given.person)))


@router.post("/nodes/remove", "administer")
def remove(call: Call, given: Identified) -> Response:
    fleet.remove_node(call, given)
    return go("/nodes")


@router.get("/impact", "audit", cost=50)
def impact(call: Call, given: Named) -> Response:
    found = fleet.impact(call, given)
    uses = sorted(found.loads, key=lambda use: use.last, reverse=True)
    return page(call, "impact", impact=found, uses=uses, names=_names(call, found.digests))


@router.watcher
def watch(server: "Server") -> Iterator[Alert | Gauge]:
    home = server.home
    states = [_presence(home, node) for node in nodes.list_nodes(home) if not node.removed_at]
    yield Gauge("nodes", "Nodes", len(states), "/nodes")
    yield Gauge("nodes_heard", "Heard this hour", states.count("current"), "/nodes")
    if waiting := {name for one in progress.recent(home) for name in one.waiting}:
        yield Alert("revocation", f"A withdrawal still waits for {many(len(waiting), 'node')}.", "/nodes", True)
    if silent := states.count("silent"):
        yield Alert("staleness", f"{many(silent, 'node')} went silent over a day ago.", "/nodes")


def _presence(home: Home, node: Node) -> str:
    """By default a node stops loading L3 skills after an hour without news, and L2 skills after a day."""
    return "current" if node.seen_at >= ago(home, 3600) else "away" if node.seen_at >= ago(home, DAY) else "silent"


def _nodes_page(call: Call, given: Finding, invitation: Invitation | None) -> Response:
    """Those that were heard from longest ago come first, since they are the ones to look for."""
    found, wanted = fleet.list_nodes(call), given.q.strip().lower()
    active = [one for one in found.nodes if not one.removed_at and wanted in f"{one.label} {one.person}".lower()]
    active.sort(key=lambda node: node.seen_at)
    end = given.offset + _PAGE
    return page(
        call,
        "nodes",
        given=given,
        nodes=[(node, _presence(call.home, node)) for node in active[given.offset : end]],
        count=len(active),
        following=end if end < len(active) else 0,
        behind={label for one in found.withdrawals for label in one.waiting},
        withdrawals=found.withdrawals,
        names=_names(call, [one.target for one in found.withdrawals]),
        invitation=invitation,
    )


def _names(call: Call, digests: list[str]) -> dict[str, str]:
    return {digest: version.name for digest in digests for version in catalogue.with_digest(call.home, digest)}
