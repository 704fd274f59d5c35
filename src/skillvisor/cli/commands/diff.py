from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command


@cli_command("Keep them current", "diff")
@options.ref
def command(ref: str, as_json: bool) -> int:
    """Show how a candidate, or your edited copy, differs from the version in use.

    \b
    skillvisor diff pdf
    """
    from skillvisor.cli.review_screen import render_diff
    from skillvisor.delivery.diff import diff

    with output.open_workspace() as workspace:
        found = diff(workspace, ref)
    return output.finish(found, as_json, lambda _: render_diff(found.files) or "No differences.\n")
