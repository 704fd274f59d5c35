"""Running the fleet: invitations, nodes, and how far a withdrawal has got. What nodes call is in `nodes.py`."""

from typing import Literal, NamedTuple

import msgspec

from skillvisor.delivery import issuers, stopping
from skillvisor.fleet import nodes, progress
from skillvisor.fleet.nodes import Invitation, Node
from skillvisor.fleet.progress import Progress
from skillvisor.server.api.catalogue import Named
from skillvisor.server.api.decisions import Identified
from skillvisor.server.api.people import Name
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.state.keyring import TrustedKey

router = Router()


class Inviting(msgspec.Struct, forbid_unknown_fields=True):
    """`person` is whose machine it will be, and `valid` how long the token can be used."""

    person: Text = ""
    valid: Text = "24h"


class Source(msgspec.Struct, forbid_unknown_fields=True):
    """`source` is an owner, a repository or a folder in one, such as gh:acme."""

    source: Text


class SourceStop(Source, forbid_unknown_fields=True):
    how: Literal["quarantine", "revoke"]
    reason: Text


class Nodes(NamedTuple):
    nodes: list[Node]
    withdrawals: list[Progress]


class Distrusted(NamedTuple):
    issuers: list[TrustedKey]


@router.post("/v1/invitations", "administer")
def invite(call: Call, given: Inviting) -> Invitation:
    """A token with which one machine can `skillvisor join`. It also pins this registry's root of trust."""
    return nodes.invite(call.workspace, given.valid, given.person)._replace(url=call.server.url)


@router.get("/v1/nodes", "audit", cost=10)
def list_nodes(call: Call) -> Nodes:
    """Every node, and who has acknowledged the latest withdrawals."""
    return Nodes(nodes.list_nodes(call.home), progress.recent(call.home))


@router.route("DELETE", "/v1/nodes/{id}", "administer")
def remove_node(call: Call, given: Identified) -> Node:
    """Shut out a lost or retired machine."""
    return nodes.remove(call.workspace, given.id)


@router.get("/v1/impact", "audit", cost=50)
def impact(call: Call, given: Named) -> progress.Impact:
    """Where a skill was used, and which nodes have not acknowledged its withdrawal."""
    return progress.impact(call.workspace, given.ref)


@router.post("/v1/source-stops", "stop")
def stop_source(call: Call, given: SourceStop) -> stopping.Stopped:
    """Stop everything from one source."""
    return stopping.stop_source(call.workspace, given.source, given.how, given.reason)


@router.post("/v1/source-releases", "approve")
def release_source(call: Call, given: Source) -> stopping.Stopped:
    """End the quarantine of a source."""
    return stopping.stop_source(call.workspace, given.source, "release", "")


@router.route("DELETE", "/v1/issuers/{name}", "administer")
def distrust(call: Call, given: Name) -> Distrusted:
    """Distrust a compromised issuer, by name or key id. All that it signed stops loading, on every node."""
    return Distrusted(issuers.remove(call.workspace, given.name))
