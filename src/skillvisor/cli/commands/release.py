from skillvisor.cli import options, output
from skillvisor.cli.commands._stopped import render_stopped, whole_source
from skillvisor.cli.options import cli_command


@cli_command("Stop them", "release")
@options.ref
@whole_source
def command(ref: str, source: bool, as_json: bool) -> int:
    """End a quarantine. This approves nothing.

    \b
    skillvisor release pdf
    """
    from skillvisor.delivery.stopping import release, stop_source

    with output.open_workspace() as workspace:
        stopped = stop_source(workspace, ref, "release") if source else release(workspace, ref)
        return output.finish(stopped, as_json, render_stopped)
