from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command


@cli_command("Stop them", "remove")
@options.ref
@options.is_global
def command(ref: str, is_global: bool, as_json: bool) -> int:
    """Unpin a skill or collection and withdraw its approval. Your edits are never deleted.

    \b
    skillvisor remove pdf
    """
    from skillvisor.delivery.removal import remove

    with output.open_workspace(is_global=is_global) as workspace:
        result = remove(workspace, ref)
    return output.finish(result, as_json, lambda _: output.lines(f"removed {one}" for one in result.removed))
