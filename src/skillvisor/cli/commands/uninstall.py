from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command


@cli_command("Use skills", "uninstall")
@options.ref
@options.is_global
def command(ref: str, is_global: bool, as_json: bool) -> int:
    """Stop a skill being resident, or a slash command. It still loads on demand.

    \b
    skillvisor uninstall pdf
    """
    from skillvisor.agents.commands import uninstall

    with output.open_workspace(is_global=is_global) as workspace:
        result = uninstall(workspace, ref)
    return output.finish(
        result, as_json, lambda _: output.lines(f"no longer resident: {one}" for one in result.removed)
    )
