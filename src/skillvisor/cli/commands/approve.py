from typing import TYPE_CHECKING

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command

if TYPE_CHECKING:
    from skillvisor.delivery.terms import Consent


@cli_command("Keep them current", "approve")
@click.argument("refs", nargs=-1, required=True, metavar="REF...", shell_complete=options.complete_reference)
@options.take_all
@options.save
@options.install
@options.is_global
@options.with_consent
def command(
    refs: tuple[str, ...], take_all: bool, save: bool, install: bool, is_global: bool, consent: "Consent", as_json: bool
) -> int:
    """Review and approve a candidate from `update` or `submit`.

    It takes the version that was submitted last. Add @sha256:... to name the one that you read.

    \b
    skillvisor approve pdf
    skillvisor approve gh:owner/repo --all
    skillvisor approve pdf --waive RULE --reason "a documented example"
    """
    from skillvisor.cli.terminal import Terminal, render_added
    from skillvisor.delivery.add import Selection, approve

    with output.open_workspace(is_global=is_global) as workspace:
        selection = Selection(take_all, "", save, install)
        approved = approve(workspace, refs, selection, consent, Terminal(workspace, as_json))
    return output.finish(approved, as_json, render_added)
