"""Who the caller is, and who has which role."""

from typing import NamedTuple

import msgspec

from skillvisor.server import people
from skillvisor.server.access import Role
from skillvisor.server.inputs import Text
from skillvisor.server.people import Person
from skillvisor.server.routing import Call, Router

router = Router()


class Name(msgspec.Struct):
    name: Text


class Grant(Name, forbid_unknown_fields=True):
    roles: list[Role] = []


class Identity(NamedTuple):
    name: str
    kind: str
    roles: list[str]


class People(NamedTuple):
    people: list[Person]


@router.get("/v1/whoami", "read")
def whoami(call: Call) -> Identity:
    """The caller, as policy and the log know them."""
    return Identity(call.caller.name, call.caller.kind, people.ordered(call.caller.roles))


@router.get("/v1/people", "administer")
def everybody(call: Call) -> People:
    """Everybody who has signed in or was granted a role."""
    return People(people.everybody(call.home))


@router.route("PUT", "/v1/people/{name}", "administer")
def grant(call: Call, given: Grant) -> Person:
    """Set the roles of somebody else."""
    return people.grant(call.workspace, given.name, given.roles)


@router.route("DELETE", "/v1/people/{name}", "administer")
def remove(call: Call, given: Name) -> Person:
    """Take away somebody's roles, sessions and keys."""
    return people.remove(call.workspace, given.name)
