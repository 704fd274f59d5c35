"""Giving, listing and withdrawing consents by hand, for agents that cannot put a question to the user."""

from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.agents.guard import consents
from skillvisor.agents.guard.consents import Consent
from skillvisor.delivery import resolve
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import UsageError
from skillvisor.policy.capabilities import ANY, UNKNOWN
from skillvisor.registry import catalogue
from skillvisor.sandbox import paths
from skillvisor.sandbox.network import parse_endpoint
from skillvisor.skill.digest import is_digest

_KINDS = ("net.connect", "fs.write", "secret.read", "script.run", "skill.use")


class Held(NamedTuple):
    name: str
    digest: str
    capability: str


class Consents(NamedTuple):
    project: str
    consents: list[Held]


def change(workspace: Workspace, capabilities: Sequence[str], refs: Sequence[str], *, forget: bool) -> Consents:
    """Gives the consents that hold here afterwards."""
    home, scope = workspace.home, consents.scope_of(workspace)
    digests = [ref if is_digest(ref) else resolve.known(workspace, ref).digest for ref in refs]
    named = [_canonical(capability, scope) for capability in capabilities]
    if forget:
        chosen = [one for one in consents.given(home, scope) if one.digest in (digests or [one.digest])]
        consents.forget(workspace, [one for one in chosen if one.capability in (named or [one.capability])])
    elif named and not digests:
        raise UsageError("usage", "A consent holds for one skill.", "Name it with --skill REF.")
    else:
        consents.remember(workspace, [Consent(scope, digest, one) for digest in digests for one in named])
    held = []
    for _, digest, capability in consents.given(home, scope):
        name = next((version.name for version in catalogue.with_digest(home, digest)), "(not approved)")
        held.append(Held(name, digest, capability))
    return Consents(scope, held)


def _canonical(capability: str, scope: str) -> str:
    kind, _, target = capability.partition(":")
    if kind not in _KINDS or target in ("", UNKNOWN) or ANY in target:
        fix = f"Write KIND:TARGET with one target, such as net.connect:example.com. The kinds are {', '.join(_KINDS)}."
        raise UsageError("bad_capability", f"{capability!r} cannot be consented to.", fix)
    if kind == "fs.write":
        return f"{kind}:{paths.grant(target, scope)}"
    return f"{kind}:{str(parse_endpoint(target)).removesuffix(':443')}" if kind == "net.connect" else capability
