import click

from skillvisor.agents.folders import AGENTS
from skillvisor.cli import output
from skillvisor.cli.options import cli_command
from skillvisor.skill.text import one_line

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@cli_command("Agents", "doctor")
@click.argument("agents", nargs=-1, type=click.Choice(list(AGENTS)), metavar="[AGENT...]")
def command(agents: tuple[str, ...], as_json: bool) -> int:
    """Try out each agent's wiring, and say how to fix what is wrong.

    It starts the MCP server and the hook as the agent would, and also checks the configuration, the sandbox and, in
    a repository, that CODEOWNERS covers .atskills/.
    """
    from skillvisor.agents.wiring.doctor import doctor

    with output.open_workspace() as workspace:
        diagnosis = doctor(workspace, agents)
    text = ""
    for check in diagnosis.checks:
        text += f"{output.paint(check.status.ljust(8), _COLOURS[check.status])}{check.name}: {one_line(check.detail)}\n"
        text += f"{'':8}fix: {one_line(check.fix)}\n" if check.fix else ""
    return output.finish(diagnosis, as_json, lambda _: text)
