from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Organisation", "leave")
def command(as_json: bool) -> int:
    """Leave the registry: drop its skills, issuers and policy. What it has revoked stays revoked."""
    from skillvisor.fleet import joining, services

    with output.open_workspace(is_global=True) as workspace:
        url = joining.leave(workspace).url
        services.uninstall(workspace.home)
        workspace.has_changed = True
    return output.finish({"url": url}, as_json, lambda _: output.lines([f"left {url}"]))
