from contextlib import closing, suppress

import click
import msgspec

from skillvisor.cli import output
from skillvisor.cli.commands._synced import native_refresher, render_synced, render_withdrawals
from skillvisor.cli.options import cli_command
from skillvisor.errors import SkillvisorError
from skillvisor.state.home import Home


@cli_command("Organisation", "sync")
@click.option("--watch", is_flag=True, help="Stay connected, and enforce revocations as they are made.")
@click.option("--all", "fetch_all", is_flag=True, help="Fetch every skill now, not on its first use.")
@click.option("--from", "copy", default="", metavar="TREE", help="This once, read a static site or a disk.")
@click.option("--repair", is_flag=True, help="Bring back the registry's skills that were removed or replaced here.")
@click.option("--install-service", is_flag=True, help="Have this user's service manager run `sync --watch`.")
def command(watch: bool, fetch_all: bool, copy: str, repair: bool, install_service: bool, as_json: bool) -> int:
    """Take in the registry's approvals, revocations and policy, and report to it.

    \b
    skillvisor sync
    skillvisor sync --from /media/disk/skills
    """
    from skillvisor.fleet import services, syncing
    from skillvisor.registry.mirror.refresh import joined
    from skillvisor.registry.mirror.remote import Remote, parse_location

    if watch + bool(copy) + install_service > 1:
        raise click.UsageError("Give only one of --watch, --from and --install-service.")
    with output.open_workspace(is_global=True) as workspace:
        home, member = workspace.home, joined(workspace.home)
        if install_service:
            return output.finish({"service": services.install(home)}, as_json, lambda done: f"{done['service']}\n")
        if repair:
            syncing.start_over(home)
        if watch:
            return _watch(home, fetch_all, as_json)
        with closing(Remote(parse_location(copy, workspace.cwd)) if copy else Remote.of(home, member)) as remote:
            synced = syncing.sync(home, remote, native_refresher(home), fetch_all=fetch_all)
    return output.finish(synced, as_json, render_synced)


def _watch(home: Home, fetch_all: bool, as_json: bool) -> int:
    from skillvisor.fleet.watching import Report, Watch

    def report(news: Report) -> None:
        if isinstance(news, SkillvisorError):
            output.fail(news, as_json)
        elif isinstance(news, list):
            output.finish({"withdrawals": msgspec.to_builtins(news)}, as_json, lambda _: render_withdrawals(news))
        else:
            output.finish(news, as_json, render_synced)

    with suppress(KeyboardInterrupt):
        Watch(home, native_refresher(home), report, fetch_all=fetch_all).run()
    return 0
