import json

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command, group
from skillvisor.records import to_plain


@cli_command(name="list")
def list_workloads(as_json: bool) -> int:
    """List the workloads that may act now."""
    from skillvisor.runtime import workloads

    with output.open_workspace() as workspace:
        found = workloads.active(workspace.home)
    rows = (
        (one.id, one.agent_type, one.task_id, one.owner, " ".join(one.rights.effects), one.expires_at) for one in found
    )
    table = output.table(("ID", "AGENT", "TASK", "FOR", "MAY", "EXPIRES"), rows)
    return output.finish({"workloads": found}, as_json, lambda _: table or "No workload is running.\n")


@cli_command(name="revoke")
@click.argument("workload")
def revoke(workload: str, as_json: bool) -> int:
    """Stop a workload, its workers, their sandboxes and their tokens."""
    from skillvisor.runtime import workloads

    with output.open_workspace() as workspace:
        stopped = workloads.revoke(workspace, workload)
    return output.finish({"revoked": stopped}, as_json, lambda _: output.lines(f"revoked {one}" for one in stopped))


@cli_command(name="contract")
@click.argument("workload")
def show_contract(workload: str, as_json: bool) -> int:
    """Print a workload's output contract, as the log has it."""
    from skillvisor.runtime import contract

    with output.open_workspace() as workspace:
        found = contract.from_log(workspace.home, workload)
    return output.finish(found, as_json, lambda _: json.dumps(to_plain(found), indent=2) + "\n")


@cli_command(name="schema")
def schema(as_json: bool) -> int:
    """Print the JSON Schema of the output contract."""
    from skillvisor.runtime import contract

    return output.finish(contract.schema(), as_json, lambda found: json.dumps(found, indent=2) + "\n")


command = group(
    "Agents",
    "workload",
    "List and revoke running agents, and see what one did.",
    [list_workloads, revoke, show_contract, schema],
)
