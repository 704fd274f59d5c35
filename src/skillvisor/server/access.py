"""Who is calling, and asking Cedar whether they may use a route."""

import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.policy.engine import Entity, Policy, PolicyFile, Request
from skillvisor.state.home import Home

Role = Literal["reader", "submitter", "approver", "administrator"]
ROLES: tuple[Role, ...] = get_args(Role)
# All but `public` are the actions of policy/schemas/server.cedarschema.
Permission = Literal[
    "public", "account", "read", "review", "submit", "approve", "stop", "audit", "administer", "decide", "sync"
]
_TWO_PEOPLE = PolicyFile("server policy", Path(__file__).with_name("two_people.cedar").read_text(encoding="utf-8"))


class Caller(NamedTuple):
    """`kind` is person, workload or node. `session` is the secret of the cookie that a browser came with."""

    name: str
    kind: str
    roles: frozenset[str] = frozenset()
    session: str = ""


ANONYMOUS = Caller("anonymous", "")


class Unauthenticated(SkillvisorError):
    """The caller has not shown who they are."""


class ServerWorkspace(Workspace):
    """The whole home as one caller sees it. References are of the kind that a prompt may hold, so never a path."""

    def __init__(self, home: Home, actor: str, door: str = "http") -> None:
        super().__init__(home, os.sep, is_global=True, from_model=True, actor=actor, door=door)

    @cached_property
    def policy(self) -> Policy:
        policy = self.config.policy()
        return policy._replace(restricting=(*policy.restricting, _TWO_PEOPLE))


def require(policy: Policy, caller: Caller, permission: Permission, method: str, path: str) -> None:
    if not is_allowed(policy, caller, permission, method, path):
        policy.require(_request(caller.name, caller.kind, caller.roles, permission, method, path))


def is_allowed(policy: Policy, caller: Caller, permission: Permission, method: str, path: str) -> bool:
    return permission == "public" or _is_allowed(policy, *caller[:3], permission, method, path)


@lru_cache(maxsize=16384)
def _is_allowed(policy: Policy, name: str, kind: str, roles: frozenset[str], *route: str) -> bool:
    return policy.decide(_request(name, kind, roles, *route)).allowed


def _request(name: str, kind: str, roles: frozenset[str], permission: str, method: str, path: str) -> Request:
    caller = Entity("Caller", name, {"name": name, "kind": kind, "roles": sorted(roles)})
    route = Entity("Route", f"{method} {path}", {"method": method, "path": path})
    return Request("server", caller, f"server.{permission}", route, {})
