import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Organisation", "export")
@click.argument("file", default="skillvisor-export.tar")
@click.option("--force", is_flag=True, help="Replace FILE if it is there.")
def command(file: str, force: bool, as_json: bool) -> int:
    """Write the skills, statements, history, policies and log to a tar file. It holds no private key.

    The same state always gives the same bytes.

    \b
    skillvisor export registry.tar
    """
    from skillvisor.fleet.exporting import export

    with output.open_workspace(is_global=True) as workspace:
        done = export(workspace.home, file, replace=force)
    lines = [
        f"{done.path}: {done.versions:,} version(s), {done.records:,} records",
        done.digest,
        f"signer {done.signer}",
    ]
    return output.finish(done, as_json, lambda _: output.lines(lines))
