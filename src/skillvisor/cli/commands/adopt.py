from typing import TYPE_CHECKING

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command
from skillvisor.errors import UsageError

if TYPE_CHECKING:
    from skillvisor.agents.adoption.plan import Wishes
    from skillvisor.delivery.terms import Consent


@cli_command("Agents", "adopt")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--dry-run", is_flag=True, help="Show the plan, and stop.")
@click.option("--keep", multiple=True, metavar="NAME", help="Keep this skill resident.")
@click.option("--commands", is_flag=True, help="Keep a slash command for every skill, not only for those in use.")
@click.option("--tracked", is_flag=True, help="Also move skills that git tracks.")
@click.option("--plugins", is_flag=True, help="Also move the skills of plugins.")
@click.option("--offline", is_flag=True, help="Do not compare skills with their upstreams.")
@click.option("--undo", is_flag=True, help="Put everything back as it was.")
@options.with_consent
def command(
    names: tuple[str, ...],
    dry_run: bool,
    keep: tuple[str, ...],
    commands: bool,
    tracked: bool,
    plugins: bool,
    offline: bool,
    undo: bool,
    consent: "Consent",
    as_json: bool,
) -> int:
    """Review the skills that your agents have, and load them on demand.

    It shows the plan first and keeps every original. What you do not approve stays where it is.

    \b
    skillvisor adopt --dry-run
    skillvisor adopt --keep commit-style
    skillvisor adopt --undo
    """
    from skillvisor.agents.adoption.plan import Wishes

    wishes = Wishes(names, keep, commands, tracked, plugins, offline)
    if not undo:
        return _adopt(wishes, dry_run, consent, as_json)
    if dry_run or any(wishes):
        raise UsageError("usage", "--undo puts back all that was adopted.", "Give it no name or other option.")
    return _undo(as_json)


def _adopt(wishes: "Wishes", dry_run: bool, consent: "Consent", as_json: bool) -> int:
    import sys

    from skillvisor.agents.adoption.adopt import adopt, unconfirmed
    from skillvisor.agents.adoption.plan import make_plan
    from skillvisor.cli.adoption_screen import Planned, render_adopted, render_plan
    from skillvisor.cli.terminal import Terminal, can_ask

    consent.check()
    with output.open_workspace() as workspace:
        plan = make_plan(workspace, wishes)
        if dry_run or (plan.steps and not consent.yes and not can_ask()):
            planned = Planned(plan.steps, plan.left_out, None if dry_run else unconfirmed())
            status = output.finish(planned, as_json, lambda _: render_plan(plan.steps))
            return output.fail(planned.error, False) if planned.error and not as_json else status
        if not as_json or can_ask():
            output.write(render_plan(plan.steps) * bool(plan.steps), sys.stderr)
        adopted = adopt(workspace, plan, consent, Terminal(workspace, as_json), offline=wishes.offline)
    return output.finish(adopted, as_json, render_adopted)


def _undo(as_json: bool) -> int:
    from skillvisor.agents.adoption.undo import undo

    with output.open_workspace() as workspace:
        undone = undo(workspace)
    return output.finish(undone, as_json, lambda _: output.lines(f"restored {path}" for path in undone.restored))
