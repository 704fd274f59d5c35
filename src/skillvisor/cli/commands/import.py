# ruff: noqa: N999 (a command is named after its module)
import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Organisation", "import")
@click.argument("file")
@click.option(
    "--signer", default="", metavar="KEY_ID", help="Refuse it unless this key signed it, as `export` printed."
)
@click.option("--database", default="", metavar="URL", help="Restore into PostgreSQL, which this home then uses.")
def command(file: str, signer: str, database: str, as_json: bool) -> int:
    """Verify an export and restore it into an empty home.

    \b
    skillvisor import registry.tar --database postgresql://skillvisor@db/skillvisor
    """
    from skillvisor.fleet.importing import restore
    from skillvisor.fleet.relocation import use_database

    with output.open_workspace(is_global=True) as workspace:
        for note in use_database(workspace.home, database):
            output.say(note)
        done = restore(workspace.home, file, signer)
    return output.finish(done, as_json, lambda _: f"restored {done.versions:,} version(s), {done.records:,} records\n")
