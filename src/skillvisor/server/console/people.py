"""Roles, for an administrator, and everybody's own API keys."""

import msgspec
from starlette.responses import Response

from skillvisor.server import credentials, people
from skillvisor.server.access import ROLES, Role
from skillvisor.server.api.people import Name
from skillvisor.server.console.rendering import go, page
from skillvisor.server.credentials import NewKey
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router

router = Router(is_page=True)


class Granting(msgspec.Struct):
    name: Text
    roles: list[Role] = []


class Keying(msgspec.Struct):
    label: Text
    roles: list[Role] = []
    term: Text = credentials.KEY_TERM


class KeyId(msgspec.Struct):
    id: Text


@router.get("/people", "administer", menu="People")
def show(call: Call) -> Response:
    return page(call, "people", people=people.everybody(call.home), keys=credentials.list_keys(call.home), roles=ROLES)


@router.post("/people", "administer")
def grant(call: Call, given: Granting) -> Response:
    people.grant(call.workspace, given.name, given.roles)
    return go("/people")


@router.post("/people/remove", "administer")
def remove(call: Call, given: Name) -> Response:
    people.remove(call.workspace, given.name)
    return go("/people")


@router.post("/people/keys/delete", "administer")
def delete_any_key(call: Call, given: KeyId) -> Response:
    credentials.delete_key(call.workspace, given.id)
    return go("/people")


@router.get("/account", "account")
def account(call: Call) -> Response:
    return _account_page(call, None)


@router.post("/account/keys", "account", cost=50)
def make_key(call: Call, given: Keying) -> Response:
    return _account_page(
        call, credentials.make_key(call.workspace, call.caller.name, given.label, given.roles, given.term)
    )


@router.post("/account/keys/delete", "account")
def delete_key(call: Call, given: KeyId) -> Response:
    credentials.delete_key(call.workspace, given.id, call.caller.name)
    return go("/account")


def _account_page(call: Call, made: NewKey | None) -> Response:
    return page(
        call, "account", keys=credentials.list_keys(call.home, call.caller.name), made=made, url=call.server.url
    )
