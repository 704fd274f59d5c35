import click

from skillvisor.cli import options
from skillvisor.cli.options import cli_command


@cli_command("Use skills", "run")
@click.argument("words", nargs=-1, metavar="REF -- CMD...", shell_complete=options.complete_reference)
@click.option("--write", multiple=True, metavar="PATH", help="Let it change this file or folder of the project.")
@click.option("--allow-host", "allow_hosts", multiple=True, metavar="H[:PORT]", help="Let it reach this host.")
@click.option("--credential", "credentials", multiple=True, metavar="NAME", help="Add this key to its requests.")
@click.option("--script", default="", metavar="PATH", help="Run this script of the skill, as an agent's call does.")
@click.option("--session", default="", metavar="ID", help="The agent session that asks.")
@click.option("--no-packages", is_flag=True, help="Leave out the skill's Python and Node packages.")
@click.option("--agent", is_flag=True, help="Confine a whole agent. It takes no REF.")
@click.option("--skill", "skills", multiple=True, metavar="REF", help="With --agent: show it this skill.")
def command(**arguments: object) -> int:
    """Run a command in the sandbox, with a skill and what was admitted for it.

    The skill is at $SKILL_DIR. Unless more was admitted or is given here, the project is read-only and there is no
    network. The exit status is the command's.

    \b
    skillvisor run pdf -- python '$SKILL_DIR/scripts/check.py' form.pdf
    skillvisor run pdf --write out --script scripts/to_images.py -- form.pdf out
    skillvisor run --agent --write . --credential ANTHROPIC_API_KEY --skill pdf -- claude
    """
    from skillvisor.cli.lean.run import Arguments, main

    return main(Arguments(**arguments))  # type: ignore[arg-type]
