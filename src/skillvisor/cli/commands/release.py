from skillvisor.cli import options, output
from skillvisor.cli.commands._stopped import render_stopped
from skillvisor.cli.options import cli_command


@cli_command("Stop them", "release")
@options.ref
def command(ref: str, as_json: bool) -> int:
    """End a quarantine. This approves nothing.

    \b
    skillvisor release pdf
    """
    from skillvisor.delivery.stopping import release

    with output.open_workspace() as workspace:
        return output.finish(release(workspace, ref), as_json, render_stopped)
