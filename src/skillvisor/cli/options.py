"""What the click commands share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from skillvisor.cli import output

Action = Callable[..., int]
SECTIONS = ("Use skills", "Keep them current", "Stop them", "Agents", "Check and govern", "Organisation")


def cli_command(section: str = "", name: str | None = None, **settings: Any) -> Callable[[Action], click.Command]:
    """A command with --json, which arrives as `as_json`. It returns its exit status, and may raise our errors."""

    def decorate(action: Action) -> click.Command:
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
        @functools.wraps(action)
        def run(**arguments: Any) -> int:
            return output.guarded(lambda: action(**arguments), arguments["as_json"])

        made: click.Command = click.command(name, **settings)(run)
        made.params.sort(key=lambda parameter: parameter.name == "as_json")
        return _in_section(section, made)

    return decorate


def group(section: str, name: str, summary: str, commands: Sequence[click.Command]) -> click.Command:
    """A command with subcommands. Given none, it runs the first."""

    @click.option("--json", "as_json", is_flag=True, hidden=True)
    @click.pass_context
    def start(context: click.Context, as_json: bool) -> int | None:
        if context.invoked_subcommand:
            context.default_map = {context.invoked_subcommand: {"as_json": as_json}}
            return None
        status: int = commands[0].main(["--json"] * as_json, context.command_path, standalone_mode=False)
        return status

    return _in_section(section, click.group(name, help=summary, commands=commands, invoke_without_command=True)(start))


def _in_section(section: str, command: click.Command) -> click.Command:
    """Say under which heading `skillvisor --help` lists a command."""
    vars(command)["section"] = section
    return command


def complete_reference(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from skillvisor.delivery.listing import completions

    with output.open_workspace() as workspace:
        return completions(workspace, start)


ref = click.argument("ref", shell_complete=complete_reference)
is_global = click.option("--global", "-g", "is_global", is_flag=True, help="Ignore the project and its lock.")
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
take_all = click.option("--all", "take_all", is_flag=True, help="Take every skill of a collection, however many.")
rev = click.option("--rev", default="", metavar="R", help="The branch, tag or commit to fetch.")
save = click.option("--save", is_flag=True, help="Keep a copy in .atskills/.")
install = click.option("--install", is_flag=True, help="Make it resident, through .autotrigger.")

_CONSENT = (
    click.option("--yes", "-y", is_flag=True, help="Approve without asking, if the verdict is `pass`."),
    click.option("--accept-findings", is_flag=True, help="Approve in spite of high findings."),
    click.option("--waive", multiple=True, metavar="RULE", help="Waive the critical findings of a rule."),
    click.option("--reason", default="", metavar="TEXT", help="Why the waiver is safe. It is signed."),
    click.option("--allow", multiple=True, metavar="CAPABILITY", help="Also admit, say, net.connect:example.com."),
    click.option("--deny", multiple=True, metavar="CAPABILITY", help="Do not admit a capability, or a whole kind."),
    click.option("--expires", default="", metavar="TERM", help="End the approval after 12h, 90d or the like."),
)


def with_consent(action: Action) -> Action:
    """Add the approver's options, which arrive as one `consent`."""

    @functools.wraps(action)
    def run(**arguments: Any) -> int:
        from skillvisor.delivery.terms import Consent

        consent = Consent(*(arguments.pop(name) for name in Consent._fields))
        return action(consent=consent, **arguments)

    return functools.reduce(lambda decorated, option: option(decorated), reversed(_CONSENT), run)
