import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command
from skillvisor.errors import UsageError


@cli_command("Use skills", "install")
@options.ref
@click.option("--command", "as_command", is_flag=True, help="Make it a slash command only, which costs no tokens.")
@options.save
@options.is_global
def command(ref: str, as_command: bool, save: bool, is_global: bool, as_json: bool) -> int:
    """Make an approved skill resident, so that agents always know of it.

    It is written to the folders of the agents that you have set up or adopted from.

    \b
    skillvisor install pdf
    skillvisor install deploy --command --global
    """
    from skillvisor.agents.commands import install_command
    from skillvisor.cli.terminal import render_added
    from skillvisor.delivery.add import install

    if as_command and save:
        raise UsageError("usage", "A command is yours alone, and --save is for a project.", "Leave out one of them.")
    with output.open_workspace(is_global=is_global) as workspace:
        added = install_command(workspace, ref) if as_command else install(workspace, ref, save=save)
    return output.finish(added, as_json, render_added)
