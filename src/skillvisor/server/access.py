"""Who is calling, and asking Cedar whether they may use a route."""

from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from skillvisor.errors import SkillvisorError
from skillvisor.policy.engine import Decision, Entity, Policy, Request

Role = Literal["reader", "submitter", "approver", "administrator"]
ROLES: tuple[Role, ...] = get_args(Role)
# All but `public` are the actions of policy/schemas/server.cedarschema.
Permission = Literal[
    "public", "account", "read", "review", "submit", "approve", "stop", "audit", "administer", "start", "decide", "sync"
]


class Caller(NamedTuple):
    """`kind` is person, service (such as a CI job), agent (one workload) or node.

    `browser` is set for a person who came with a session's cookie.
    """

    name: str
    kind: str
    roles: frozenset[str] = frozenset()
    browser: bool = False


ANONYMOUS = Caller("anonymous", "")


class Unauthenticated(SkillvisorError):
    """The caller has not shown who they are."""


def decide(policy: Policy, caller: Caller, permission: Permission, method: str, path: str) -> Decision:
    principal = Entity("Caller", caller.name, caller._asdict() | {"roles": sorted(caller.roles)})
    route = Entity("Route", f"{method} {path}", {"method": method, "path": path})
    return policy.decide(Request("server", principal, f"server.{permission}", route, {}))


@lru_cache(maxsize=16384)
def is_allowed(policy: Policy, caller: Caller, permission: Permission, method: str, path: str) -> bool:
    """The answer follows from the arguments alone, so an edited policy or a changed role is never served from here."""
    return decide(policy, caller, permission, method, path).allowed
