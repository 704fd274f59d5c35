from typing import TYPE_CHECKING

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command

if TYPE_CHECKING:
    from skillvisor.delivery.terms import Consent


@cli_command("Keep them current", "rollback")
@options.ref
@options.is_global
@options.with_consent
def command(ref: str, is_global: bool, consent: "Consent", as_json: bool) -> int:
    """Go back to the version that was approved before, or to the one named by @sha256:...

    \b
    skillvisor rollback pdf
    """
    from skillvisor.cli.terminal import render_added
    from skillvisor.delivery.add import rollback

    with output.open_workspace(is_global=is_global) as workspace:
        return output.finish(rollback(workspace, ref, consent), as_json, render_added)
