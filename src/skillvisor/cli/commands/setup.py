import click

from skillvisor.agents.folders import AGENTS, shorten
from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Agents", "setup")
@click.argument("agent", type=click.Choice(list(AGENTS)), metavar="AGENT")
@click.option("--project", "in_project", is_flag=True, help="Use the project's files, to share them with a team.")
@click.option("--undo", is_flag=True, help="Take it all out again.")
@click.option("--dry-run", is_flag=True, help="Only say which files would change.")
def command(agent: str, in_project: bool, undo: bool, dry_run: bool, as_json: bool) -> int:
    """Give an agent the MCP server and the hooks, keeping its other settings.

    AGENT is claude-code, codex, gemini, cursor, copilot or opencode.

    \b
    skillvisor setup claude-code
    skillvisor setup claude-code --undo
    """
    from skillvisor.agents.wiring.setup import setup

    with output.open_workspace() as workspace:
        done = setup(workspace, agent, in_project=in_project, undo=undo, dry_run=dry_run)
    return output.finish(
        done, as_json, lambda _: output.lines(f"{one.action} {shorten(one.path)}" for one in done.files)
    )
