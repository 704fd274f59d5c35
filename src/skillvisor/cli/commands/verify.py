import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Check and govern", "verify")
@click.option("--repair", is_flag=True, help="Lay out store folders that were changed again.")
def command(repair: bool, as_json: bool) -> int:
    """Check the lock, the project's copies, the store and the log. Any drift fails.

    \b
    skillvisor verify
    """
    from skillvisor.delivery.verify import verify

    with output.open_workspace() as workspace:
        found = verify(workspace, repair=repair)
    checked = f"{found.pins:,} pins, {found.stored:,} stored versions and {found.records:,} log records"
    return output.finish(found, as_json, lambda _: f"{'Verified' if found.ok else 'Faults among'} {checked}.\n")
