import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Agents", "consent")
@click.argument("capabilities", nargs=-1, metavar="[CAPABILITY...]")
@click.option("--skill", "refs", multiple=True, metavar="REF", help="The skill that it holds for, or its digest.")
@click.option("--forget", is_flag=True, help="Withdraw these consents; with none named, all in this project.")
def command(capabilities: tuple[str, ...], refs: tuple[str, ...], forget: bool, as_json: bool) -> int:
    """Let agents go beyond what a skill was admitted for, in this project.

    A consent lapses when the skill changes. With no arguments, list those that hold here.

    \b
    skillvisor consent net.connect:docs.python.org --skill style-guide
    skillvisor consent --forget --skill style-guide
    """
    from skillvisor.agents.guard.consenting import change

    with output.open_workspace() as workspace:
        held = change(workspace, capabilities, refs, forget=forget)
    rows = [(one.name, one.digest[:19], one.capability) for one in held.consents]
    listing = output.table(("SKILL", "DIGEST", "CAPABILITY"), rows) or "No consent holds in this project.\n"
    return output.finish(held, as_json, lambda _: listing)
