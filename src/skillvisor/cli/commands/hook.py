import click

from skillvisor.agents.guard.dialects import DIALECTS
from skillvisor.cli.options import cli_command


@cli_command("Agents", "hook")
@click.argument("agent", type=click.Choice(list(DIALECTS)), metavar="AGENT")
@click.option("--home", default="", metavar="PATH", help="Use this home, whatever SKILLVISOR_HOME says.")
def command(agent: str, home: str, as_json: bool) -> int:
    """Answer one event of an agent: a start, a prompt or a tool call.

    The event is JSON on stdin. An agent runs this itself, once `skillvisor setup AGENT` has told it to. AGENT is
    claude-code, codex, gemini or cursor.
    """
    from skillvisor.cli.lean.hook import main

    return main(agent, home, as_json)
