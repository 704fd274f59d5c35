"""Whose signatures count here. Every change is logged."""

from collections.abc import Sequence

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.skill.locators import parse_locator
from skillvisor.state import keyring
from skillvisor.state.keyring import TrustedKey
from skillvisor.trust.keys import Issuer, keyid_of

_SHORTEST_PREFIX = 8


def list_issuers(workspace: Workspace) -> list[TrustedKey]:
    keyring.identity(workspace.home)
    return keyring.list_keys(workspace.home)


def add(workspace: Workspace, name: str, public_key: str, sources: Sequence[str]) -> Issuer:
    """Trust a key for the given sources, or for all. This also ends an earlier distrust of it."""
    if not name.strip() or not name.isprintable():
        raise UsageError("usage", f"{name!r} is not a name.", "Give the issuer's name, then the key.")
    issuer = Issuer(keyid_of(public_key), name.strip(), public_key, scopes_of(workspace, sources) or ("*",))
    with workspace.home.db.transaction():
        keyring.put_issuers(workspace.home, keyring.USER, [issuer])
        keyring.set_distrusted(workspace.home, issuer.keyid, False)
        workspace.record("issuer.trusted", issuer.name, keys=[issuer.keyid], scopes=issuer.scopes)
    return issuer


def remove(workspace: Workspace, who: str) -> list[TrustedKey]:
    """Distrust an issuer, by name or by the start of a key's id. All that it signed stops loading at once."""
    home, keys = workspace.home, list_issuers(workspace)
    found = [key for key in keys if who in (key.name, key.public_key)]
    found = found or [key for key in keys if len(who) >= _SHORTEST_PREFIX and key.keyid.startswith(who)]
    if not found:
        raise SkillvisorError("not_found", f"No issuer goes by {who!r}.", "`skillvisor trust list` shows them.")
    keyids = sorted({key.keyid for key in found})
    if keyring.identity(home).signer.keyid in keyids:
        rotate(workspace)
    with home.db.transaction():
        for keyid in keyids:
            keyring.set_distrusted(home, keyid, True)
        workspace.record("issuer.distrusted", found[0].name, keys=keyids)
    return [key._replace(trusted=False) for key in found]


def rotate(workspace: Workspace) -> Issuer:
    name, signer = keyring.rotate(workspace.home)
    workspace.record("issuer.rotated", name, keys=[signer.keyid])
    return Issuer(signer.keyid, name, signer.public_key, ("*",))


def scopes_of(workspace: Workspace, sources: Sequence[str]) -> tuple[str, ...]:
    return tuple(_scope(workspace, source.strip().removesuffix("/*")) for source in sources)


def _scope(workspace: Workspace, source: str) -> str:
    """An owner, which is no reference by itself, or any reference to a source."""
    if source == "*":
        return source
    if source.startswith(("gh:", "hub:")) and "/" not in source.rstrip("/") and "*" not in source:
        return parse_locator(f"{source.rstrip('/')}/any", workspace.cwd).id.removesuffix("/any")
    reference = workspace.parse(source)
    if reference.is_bare or reference.is_identity or "*" in reference.id:
        raise UsageError("usage", f"{source!r} is not a source.", "Write it like gh:acme, gh:acme/skills or ./folder.")
    return reference.id
