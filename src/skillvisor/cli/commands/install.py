from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command


@cli_command("Use skills", "install")
@options.ref
@options.save
@options.is_global
def command(ref: str, save: bool, is_global: bool, as_json: bool) -> int:
    """Make an approved skill resident, so that agents always know of it.

    \b
    skillvisor install pdf
    """
    from skillvisor.cli.terminal import render_added
    from skillvisor.delivery.add import install

    with output.open_workspace(is_global=is_global) as workspace:
        return output.finish(install(workspace, ref, save=save), as_json, render_added)
