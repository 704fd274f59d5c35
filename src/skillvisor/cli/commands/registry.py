import os
from typing import TYPE_CHECKING

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command, group
from skillvisor.errors import UsageError
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.fleet.following import Followed
    from skillvisor.fleet.roots import Summary

_keys = click.option("--key", "keys", multiple=True, metavar="FILE", help="A root key to sign with.")


@cli_command(name="status")
def status(as_json: bool) -> int:
    """Show the root and its keys, the partners, and whether the policy can be published."""
    from skillvisor.fleet import federation, publishing, roots, rules

    with output.open_workspace(is_global=True) as workspace:
        home = workspace.home
        root = roots.summarise(roots.newest_file(home)[1])
        rules.adopt_edits(home)
        publication, partners = publishing.publish(home), {one.name: one.url for one in federation.partners(home)}
    lines = [f"publication {publication}", *(f"partner {name} at {url}" for name, url in partners.items())]
    if os.path.exists(path := roots.default_key_path(home)):
        lines.append(f"A root key is still at {path}. Serving does not need it: move it offline.")
    facts = {"root": root, "publication": publication, "partners": partners}
    return output.finish(facts, as_json, lambda _: _render_root(root) + output.lines(lines))


@cli_command(name="nodes")
@click.option("--remove", default="", metavar="NODE", help="Shut out a lost or retired machine, by name or id.")
def list_nodes(remove: str, as_json: bool) -> int:
    """List the machines that have joined."""
    from skillvisor.fleet import nodes

    with output.open_workspace(is_global=True) as workspace:
        found = [nodes.remove(workspace, remove)] if remove else nodes.list_nodes(workspace.home)
    rows = ((one.id, one.name, one.person, "removed" if one.removed_at else one.seen_at) for one in found)
    table = output.table(("ID", "NAME", "PERSON", "LAST SEEN"), rows) or "No machine has joined.\n"
    return output.finish({"nodes": found}, as_json, lambda _: table)


@cli_command(name="publish")
@click.argument("folder", default="")
@click.option("--valid", default="7d", metavar="TERM", help="How long nodes accept the folder. Default: 7d.")
@click.option(
    "--all", "everything", is_flag=True, help="Sign everything afresh, as is needed after restoring a backup."
)
def publish(folder: str, valid: str, everything: bool, as_json: bool) -> int:
    """Publish now, and with FOLDER write the tree there, for a static web server or a disk."""
    from skillvisor.fleet import publishing, roots, rules, static

    with output.open_workspace(is_global=True) as workspace:
        home = workspace.home
        facts = {"publication": publishing.publish(home, everything=everything), "root": roots.newest_file(home)[0]}
        lines = [f"publication {facts['publication']}"]
        if folder:
            facts |= static.write_tree(home, folder, valid)._asdict()
            lines += [f"good until {facts['expires_at']}: skillvisor join {facts['folder']} {facts['root']}"]
        rules.adopt_edits(home)
    return output.finish(facts, as_json, lambda _: output.lines(lines))


@cli_command(name="follow")
def follow(as_json: bool) -> int:
    """Look at upstream sources, catalogues and partners now. What is new becomes a candidate."""
    from skillvisor.fleet import following

    with output.open_workspace(is_global=True) as workspace:
        return output.finish(following.follow(workspace), as_json, _render_followed)


@cli_command(name="federate")
@click.argument("name")
@click.argument("url")
@click.argument("token")
@click.option(
    "--source", "sources", multiple=True, metavar="SOURCE", help="Only its skills from here, such as gh:acme."
)
def federate(name: str, url: str, token: str, sources: tuple[str, ...], as_json: bool) -> int:
    """Take another organisation's approvals in as candidates, and follow its revocations of them."""
    from skillvisor.fleet import federation, following

    with output.open_workspace(is_global=True) as workspace:
        result, partner = following.Followed([], []), federation.add_partner(workspace, name, url, token, sources)
        result.skills.extend(federation.pull(workspace, partner, result.failed))
    return output.finish(result, as_json, _render_followed)


@cli_command(name="unfederate")
@click.argument("name")
def unfederate(name: str, as_json: bool) -> int:
    """Stop following a partner. What you approved from it stays approved."""
    from skillvisor.fleet.federation import remove_partner

    with output.open_workspace(is_global=True) as workspace:
        remove_partner(workspace, name)
    return output.finish({"removed": name}, as_json, lambda _: f"no longer following {name}\n")


@cli_command(name="keygen")
@click.argument("file")
def keygen(file: str, as_json: bool) -> int:
    """Make a root key, on any machine, and print its public key."""
    from skillvisor.fleet.roots import generate_key

    return output.finish({"public_key": generate_key(file)}, as_json, lambda made: f"{made['public_key']}\n")


@cli_command(name="rotate")
@_keys
@click.option("--add-key", multiple=True, metavar="PUBLIC_KEY", help="Make this a root key.")
@click.option("--remove-key", multiple=True, metavar="PUBLIC_KEY", help="End this root key.")
@click.option("--threshold", type=click.IntRange(min=1), help="How many root keys must sign the next root.")
@click.option("--valid", default="10y", metavar="TERM", help="How long the root lasts. Default: 10y.")
@click.option("--draft", default="", metavar="FILE", help="Only write the root there, for `sign` and then `accept`.")
def rotate(
    keys: tuple[str, ...],
    add_key: tuple[str, ...],
    remove_key: tuple[str, ...],
    threshold: int | None,
    valid: str,
    draft: str,
    as_json: bool,
) -> int:
    """Replace the online key, and change the root keys or their threshold. Nodes follow by themselves."""
    from skillvisor.fleet import roots

    with output.open_workspace(is_global=True) as workspace:
        home = workspace.home
        if draft and os.path.lexists(draft):
            raise UsageError("exists", f"{draft} is already there.", "Name a new file.")
        at_hand = [*keys, *filter(os.path.exists, [roots.default_key_path(home)])]
        signers = {key.dsse.keyid: key for key in map(roots.read_key, at_hand)}
        root = roots.draft(home, roots.Change(add_key, remove_key, threshold or 0, valid))
        root = roots.sign(root, list(signers.values()))
        if not draft:
            return _accept(home, root, workspace.actor, as_json)
    write_atomically(os.path.abspath(draft), root)
    return output.finish(roots.summarise(root), as_json, _render_root)


@cli_command(name="sign")
@click.argument("file")
@_keys
def sign(file: str, keys: tuple[str, ...], as_json: bool) -> int:
    """Show a drafted root, and add the signature of each --key. This needs no home and no network."""
    from skillvisor.fleet import roots

    root = roots.sign((read_text(file) or "").encode(), [roots.read_key(path) for path in keys])
    write_atomically(os.path.abspath(file), root)
    return output.finish(roots.summarise(root), as_json, _render_root)


@cli_command(name="accept")
@click.argument("file")
def accept(file: str, as_json: bool) -> int:
    """Publish a drafted root that enough keys have signed."""
    with output.open_workspace(is_global=True) as workspace:
        return _accept(workspace.home, (read_text(file) or "").encode(), workspace.actor, as_json)


def _accept(home: Home, root: bytes, actor: str, as_json: bool) -> int:
    from skillvisor.fleet import publishing, roots

    # Together, so that no node meets the new root with the old key's signatures.
    with home.db.transaction():
        roots.accept(home, root, actor)
        publishing.publish(home)
    return output.finish(roots.summarise(roots.newest_file(home)[1]), as_json, _render_root)


def _render_root(root: "Summary") -> str:
    lines = [f"root {root.fingerprint}", f"expires {root.expires_at}", f"online key {root.online_key}"]
    return output.lines(
        [*lines, f"{root.threshold} of these root keys must sign:", *(f"  {key}" for key in root.root_keys)]
    )


def _render_followed(followed: "Followed") -> str:
    rows = ((one.id, one.risk, one.verdict) for one in followed.skills)
    return output.table(("NEW CANDIDATE", "RISK", "VERDICT"), rows) or "Nothing is new.\n"


command = group(
    "Organisation",
    "registry",
    "Run this home's registry: nodes, root keys, static copies and partners.",
    [status, list_nodes, publish, follow, federate, unfederate, keygen, rotate, sign, accept],
)
