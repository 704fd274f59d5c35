import json

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command, group


@cli_command(name="jwks")
def jwks(as_json: bool) -> int:
    """Print the public keys that a resource server checks tokens against."""
    from skillvisor.runtime.tokens import issuing, keys

    with output.open_workspace() as workspace:
        found = {"issuer": issuing.issuer_of(workspace), **keys.jwks(workspace.home)}
    return output.finish(found, as_json, lambda _: json.dumps(found, indent=2) + "\n")


@cli_command(name="rotate")
@click.option("--compromised", is_flag=True, help="Also end every token that was signed so far.")
def rotate(compromised: bool, as_json: bool) -> int:
    """Sign tokens with a new key from now on."""
    from skillvisor.runtime.tokens import keys

    with output.open_workspace() as workspace:
        kid = keys.rotate(workspace, compromised=compromised)
    return output.finish({"kid": kid}, as_json, lambda _: f"Tokens are now signed with {kid}.\n")


@cli_command(name="revoke")
@click.argument("token_id")
def revoke(token_id: str, as_json: bool) -> int:
    """Revoke one token, by the id that `skillvisor log --type token.issued` shows."""
    from skillvisor.runtime.tokens import issuing

    with output.open_workspace() as workspace:
        revoked = issuing.revoke(workspace, token_id)
    return output.finish({"revoked": revoked}, as_json, lambda _: f"revoked {revoked}\n")


command = group("Agents", "token", "Publish and rotate the token keys, and revoke a token.", [jwks, rotate, revoke])
