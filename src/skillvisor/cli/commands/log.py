import json
import time
from itertools import islice
from typing import Any

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command
from skillvisor.clock import parse_since
from skillvisor.skill.digest import short


@cli_command("Check and govern", "log")
@click.argument("ref", default="", shell_complete=options.complete_reference)
@click.option("--type", "types", multiple=True, metavar="TYPE", help="Such as loaded, failed or skill.revoked.")
@click.option("--since", default="", metavar="WHEN", help="A duration such as 2h, or a UTC date such as 2027-01-31.")
@click.option("--limit", "-n", type=click.IntRange(min=0), help="Only the last so many.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing events as they happen.")
@click.option("--otlp", default="", metavar="URL", help="Print nothing, but send a collector the events that it lacks.")
def command(
    ref: str, types: tuple[str, ...], since: str, limit: int | None, follow: bool, otlp: str, as_json: bool
) -> int:
    """Print the events, oldest first. With --json, one CloudEvent a line.

    \b
    skillvisor log pdf --type loaded --since 7d
    skillvisor log --follow --json
    """
    from skillvisor.audit import reading
    from skillvisor.delivery.impact import digests_of

    if otlp and (ref or types or since or limit is not None):
        raise click.UsageError("--otlp sends the whole log; filter it in the collector.")
    if otlp:
        return _export(otlp, follow, as_json)
    with output.open_workspace() as workspace:
        home = workspace.home
        wanted = reading.Filter(types, digests_of(workspace, ref)[1] if ref else (), parse_since(since, home.clock()))
        after = 0 if limit is None else reading.start_of_last(home, wanted, limit)
        source = reading.source_of(home)
        records = (reading.follow if follow else reading.records)(home, wanted, after)
        events = (reading.cloud_event(record, source) for record in records)
        texts = (json.dumps(event) + "\n" if as_json else _line(event) for event in events)
        while batch := "".join(islice(texts, 1 if follow else 500)):
            output.write(batch)
    return 0


def _export(endpoint: str, follow: bool, as_json: bool) -> int:
    from skillvisor.fleet.otlp import export

    with output.open_workspace() as workspace:
        sent = export(workspace.home, endpoint)
        while follow:
            time.sleep(2)
            export(workspace.home, endpoint)
    return output.finish({"sent": sent}, as_json, lambda _: f"sent {sent:,} event(s)\n")


def _line(event: dict[str, Any]) -> str:
    data = event["data"]
    details = (str(data[name]) for name in ("code", "reason") if data.get(name))
    kind = event["type"].removeprefix("skillvisor.")
    return output.lines(
        [" ".join([event["time"], f"{kind:18}", short(data.get("digest", "")), event.get("subject", ""), *details])]
    )
