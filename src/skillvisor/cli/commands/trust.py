import click

from skillvisor.cli import output
from skillvisor.cli.commands import _trust_roots
from skillvisor.cli.options import cli_command, group
from skillvisor.delivery import issuers, team
from skillvisor.state import keyring


@cli_command(name="list")
def list_issuers(as_json: bool) -> int:
    """List the keys whose signatures count here."""
    with output.open_workspace() as workspace:
        keys = issuers.list_issuers(workspace)
    rows = (
        (key.name, key.keyid[:16], ", ".join(key.scopes) if key.trusted else "distrusted", key.origin) for key in keys
    )
    return output.finish(
        {"issuers": keys}, as_json, lambda _: output.table(("NAME", "KEY", "TRUSTED FOR", "ON THE WORD OF"), rows)
    )


@cli_command(name="key")
def key(as_json: bool) -> int:
    """Print your name and public key, for somebody else's `trust add`."""
    with output.open_workspace() as workspace:
        name, signer = keyring.identity(workspace.home)
    own = {"name": name, "keyid": signer.keyid, "public_key": signer.public_key}
    return output.finish(own, as_json, lambda _: f"{name} {signer.public_key}\n")


@cli_command(name="add")
@click.argument("name")
@click.argument("public_key")
@_trust_roots.source
def add(name: str, public_key: str, sources: tuple[str, ...], as_json: bool) -> int:
    """Trust an issuer's approvals and revocations.

    \b
    skillvisor trust add platform ed25519:... --source gh:acme
    """
    with output.open_workspace() as workspace:
        issuer = issuers.add(workspace, name, public_key, sources)
    return output.finish(
        issuer, as_json, lambda _: output.lines([f"{issuer.name} is trusted for {', '.join(issuer.scopes)}"])
    )


@cli_command(name="remove")
@click.argument("issuer")
def remove(issuer: str, as_json: bool) -> int:
    """Distrust an issuer, by name or key id. All that it signed stops loading."""
    with output.open_workspace() as workspace:
        keys = issuers.remove(workspace, issuer)
    return output.finish(
        {"issuers": keys}, as_json, lambda _: output.lines(f"distrusted {key.name} {key.keyid[:16]}" for key in keys)
    )


@cli_command(name="rotate")
def rotate(as_json: bool) -> int:
    """Sign with a new key from now on. What the old one signed still counts, until you `trust remove` it."""
    with output.open_workspace() as workspace:
        issuer = issuers.rotate(workspace)
    return output.finish(issuer, as_json, lambda _: f"{issuer.name} {issuer.public_key}\n")


@cli_command(name="team")
@click.argument("fingerprint", default="")
@_trust_roots.source
def trust_team(fingerprint: str, sources: tuple[str, ...], as_json: bool) -> int:
    """Trust the project's signers file, by the fingerprint that a teammate gave you.

    Without a fingerprint it prints the file's, and trusts nothing.

    \b
    skillvisor trust team
    skillvisor trust team sha256:...
    """
    with output.open_workspace() as workspace:
        found = (
            team.trust(workspace, fingerprint, issuers.scopes_of(workspace, sources))
            if fingerprint
            else team.show(workspace)
        )
    advice = (
        "These signers are trusted here."
        if found.trusted
        else "Ask a teammate for the fingerprint, then run `skillvisor trust team FINGERPRINT`."
    )
    signers = (f"  {one.name} {one.keyid[:16]}" for one in found.signers)
    return output.finish(found, as_json, lambda _: output.lines([found.fingerprint, *signers, advice]))


command = group(
    "Check and govern",
    "trust",
    "List, add, remove and rotate the issuers whose signatures count.",
    [list_issuers, key, add, remove, rotate, trust_team, *_trust_roots.COMMANDS],
)
