import sys
from contextlib import closing

import click

from skillvisor.cli import output
from skillvisor.cli.commands._synced import native_refresher, render_synced
from skillvisor.cli.options import cli_command


@cli_command("Organisation", "join")
@click.argument("url")
@click.argument("token")
@click.option("--name", default="", help="What the registry calls this machine. Default: its host name.")
@click.option("--service/--no-service", default=None, help="Keep it fresh with a user service. Default: ask.")
def command(url: str, token: str, name: str, service: bool | None, as_json: bool) -> int:
    """Join an organisation's registry. Its skills then load here, and its revocations and policy apply.

    For a static site or a disk, give its address or folder and the root's fingerprint.

    \b
    skillvisor join https://skills.example.com svi_...
    """
    from skillvisor.fleet import joining, services, syncing
    from skillvisor.registry.mirror.refresh import joined
    from skillvisor.registry.mirror.remote import Remote
    from skillvisor.trust.freshness import in_words

    with output.open_workspace(is_global=True) as workspace:
        home = workspace.home
        joining.join(workspace, url, token, name)
        with closing(Remote.of(home, joined(home))) as remote:
            synced = syncing.sync(home, remote, native_refresher(home))
    if service:
        synced.notes.append(services.install(home))
    limits = ", ".join(f"{tier} {in_words(seconds)}" for tier, seconds in synced.offline_limits.items())
    told = [f"Without news from it, skills load for: {limits}. A stale load tries to sync first."]
    if synced.node and home.config().registry.forward:
        told.append("It is told which skills load here and what is refused, never prompts, paths or searches.")
    status = output.finish(synced, as_json, lambda _: render_synced(synced) + output.lines(told))
    if service is None and not as_json:
        if sys.stdin.isatty() and click.confirm("Install a user service, so that revocations arrive at once?", True):
            output.say(services.install(home))
        else:
            output.say("For revocations that arrive at once, run `skillvisor sync --install-service`.")
    return status
