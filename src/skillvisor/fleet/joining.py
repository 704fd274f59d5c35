"""Joining a registry, and leaving it."""

import os
import socket
from contextlib import closing

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.registry.mirror import intake, progress, refresh, tree
from skillvisor.registry.mirror.client import Anchor, fetch_anchor
from skillvisor.registry.mirror.remote import NodeKey, Remote, parse_location
from skillvisor.skill.digest import hash_bytes
from skillvisor.state import keyring, membership
from skillvisor.state.files import remove_tree
from skillvisor.state.home import Home
from skillvisor.state.locks import exclusive
from skillvisor.state.membership import Membership

ENROL_PATH = "/v1/node/enrol"


def connect(home: Home, url: str, token: tree.Token, name: str, pinned: str = "") -> tuple[NodeKey | None, Anchor]:
    """Enrol, unless the tree is static, and fetch the pinned root. Gives this machine's key there, and the root."""
    key = NodeKey.of(home, url) if token.secret and not os.path.isabs(url) else None
    with closing(Remote(url, key)) as remote:
        if key:
            secrets = {"public_key": key.signer.public_key, "credential_hash": hash_bytes(key.credential.encode())}
            remote.post(ENROL_PATH, {"token": str(token), "name": name or socket.gethostname(), **secrets})
        return key, fetch_anchor(remote, pinned or token.root)


def join(workspace: Workspace, location: str, token_text: str, name: str = "") -> None:
    """Trust the registry that the token pins. A sync has to follow. Joining the same one again changes its address."""
    home, token = workspace.home, tree.parse_token(token_text)
    url = parse_location(location, workspace.cwd)
    home.folder()
    with exclusive(home, refresh.LOCK):
        before = membership.read(home.path)
        if before and token.root not in before.fingerprints and url != before.url:
            fix = "Run `skillvisor leave` first; the invitation has not been used."
            raise UsageError("already_joined", f"This machine has joined {before.url}.", fix)
        pinned = workspace.config.pinned_root
        key, anchor = connect(home, url, token, name, pinned and tree.parse_token(pinned).root)
        node = key.id if key else ""
        if before and anchor.fingerprints[0] in before.fingerprints:
            member = before._replace(url=url, node=node)
        else:
            _forget(home)
            member = Membership(url, node, *anchor)
            # What happened here before is not the registry's to know.
            progress.update(home, forwarded=home.db.value("SELECT MAX(seq) FROM events") or 0)
        workspace.record("registry.joined", url, root=anchor.fingerprints[0], node=node)
        membership.write(home.path, member)


def leave(workspace: Workspace) -> Membership:
    """Drop the registry's skills, issuers and policy. What it has revoked stays revoked."""
    home = workspace.home
    if workspace.config.pinned_root:
        fix = "Whoever set `root` under [registry] in config.toml can take it out."
        raise Refusal("denied", "This machine is pinned to its registry.", fix)
    with exclusive(home, refresh.LOCK):
        member = refresh.joined(home)
        _forget(home)
        workspace.record("registry.left", member.url)
        os.unlink(membership.path_in(home.path))
    return member


def _forget(home: Home) -> None:
    with home.db.transaction():
        for number in tree.PAGES:
            intake.take_page(home, number, tree.Page({}, []), publication=2**62)
        keyring.put_issuers(home, keyring.REGISTRY, [], replace=True)
        for table in ("mirror", "mirrored_files"):
            home.db.query(f"DELETE FROM {table}")
    remove_tree(os.path.join(home.path, refresh.CACHE))
