import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command, group


@cli_command(name="show")
def show(as_json: bool) -> int:
    """Say what is kept here, for how long, and what leaves."""
    from skillvisor.audit.settings import LogSettings

    with output.open_workspace(is_global=True) as workspace:
        config = workspace.config
        log, member = config.section("log", LogSettings), config.membership
        forwards_to = member.url if member and member.node and config.registry.forward else ""
    lines = [
        f"events are kept: {dict(log.retention) or 'for ever'}",
        f"prompts and tool arguments: {f'kept for {log.keep_traces}, redacted' if log.traces else 'not kept'}",
        f"security events go to: {', '.join(filter(None, (forwards_to, log.otlp))) or 'nobody'}",
    ]
    return output.finish(log._asdict() | {"forwards_to": forwards_to}, as_json, lambda _: output.lines(lines))


@cli_command(name="erase")
@click.argument("person")
@click.option("--yes", "-y", is_flag=True, help="Erase. This cannot be undone.")
def erase(person: str, yes: bool, as_json: bool) -> int:
    """Erase a person's data from the log and the traces. The log can still be verified.

    \b
    skillvisor privacy erase dana@example.com --yes
    """
    from skillvisor.fleet import privacy

    if not yes:
        raise click.UsageError("An erasure cannot be undone, so it needs --yes.")
    with output.open_workspace(is_global=True) as workspace:
        done = privacy.erase(workspace, person)
    summary = f"erased {done.records:,} record(s), {done.traces:,} trace(s) and the names of {done.nodes} node(s)\n"
    return output.finish(done, as_json, lambda _: summary)


@cli_command(name="prune")
def prune(as_json: bool) -> int:
    """Erase what has outlived its retention. A server and `sync --watch` do this by themselves."""
    from skillvisor.audit import retention

    with output.open_workspace(is_global=True) as workspace:
        done = retention.prune(workspace.home)
    return output.finish(done, as_json, lambda _: f"erased {done.records:,} record(s) and {done.traces:,} trace(s)\n")


@cli_command(name="traces")
@click.option("--session", default="", metavar="ID", help="Only those of this session or workload.")
def traces(session: str, as_json: bool) -> int:
    """Print the redacted prompts and tool arguments, if policy permits you. Reading them is logged."""
    from skillvisor.fleet.privacy import read_traces

    with output.open_workspace(is_global=True) as workspace:
        found = read_traces(workspace, session)
    return output.finish({"traces": found}, as_json, lambda _: output.lines(" ".join(trace) for trace in found))


command = group(
    "Check and govern",
    "privacy",
    "See what is kept, prune it, and erase a person's data.",
    [show, erase, prune, traces],
)
