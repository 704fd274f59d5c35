import json
import sys
from typing import TYPE_CHECKING

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command, group
from skillvisor.errors import Refusal

if TYPE_CHECKING:
    from skillvisor.runtime.approvals import ActionRequest


@cli_command(name="list")
def list_pending(as_json: bool) -> int:
    """List the actions that wait for a person."""
    from skillvisor.runtime import approvals

    with output.open_workspace() as workspace:
        waiting = approvals.pending(workspace.home)
    rows = ((one.id, one.tool, one.effect, one.resource, one.task, one.expires_at) for one in waiting)
    table = output.table(("ID", "TOOL", "EFFECT", "ON", "TASK", "EXPIRES"), rows)
    return output.finish({"actions": waiting}, as_json, lambda _: table or "No action is waiting.\n")


@cli_command(name="show")
@click.argument("action")
def show(action: str, as_json: bool) -> int:
    """Print one action with all of its parameters."""
    from skillvisor.runtime import approvals

    with output.open_workspace() as workspace:
        return output.finish(approvals.get(workspace.home, action), as_json, _render)


@cli_command(name="approve")
@click.argument("action")
@options.yes
def approve(action: str, yes: bool, as_json: bool) -> int:
    """Allow one action, once, with exactly these parameters."""
    from skillvisor.cli import terminal
    from skillvisor.runtime import approvals

    with output.open_workspace() as workspace:
        request = approvals.get(workspace.home, action)
        if not yes and request.state == approvals.PENDING:
            output.write(_render(request), sys.stderr)
            if not (terminal.can_ask() and terminal.ask("Allow it once? [y/N]: ").lower() in ("y", "yes")):
                raise Refusal(
                    "not_approved", "Nobody confirmed it, so it still waits.", "Without a terminal, add --yes."
                )
        approved = approvals.approve(workspace, action)
    return output.finish(approved, as_json, lambda _: f"{approved.id} may run once, until {approved.expires_at}.\n")


@cli_command(name="deny")
@click.argument("action")
def deny(action: str, as_json: bool) -> int:
    """Refuse one action, or take back an approval that has not been used."""
    from skillvisor.runtime import approvals

    with output.open_workspace() as workspace:
        denied = approvals.deny(workspace, action)
    return output.finish(denied, as_json, lambda _: f"{denied.id} is denied.\n")


def _render(request: "ActionRequest") -> str:
    head = [
        f"{request.id} ({request.state}): {request.tool} would {request.effect} {request.resource}",
        f"asked by {request.workload} for {request.task}; expires at {request.expires_at}",
    ]
    return output.lines([*head, *json.dumps(request.parameters, indent=2, ensure_ascii=False).split("\n")])


command = group(
    "Agents",
    "actions",
    "List, approve and deny agents' actions that wait for a person.",
    [list_pending, show, approve, deny],
)
