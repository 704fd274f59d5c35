from contextlib import closing
from typing import NamedTuple

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command
from skillvisor.errors import SkillvisorError
from skillvisor.state.home import Home


class Serving(NamedTuple):
    """`sign_in` is a one-time link, given until somebody has signed in."""

    url: str
    sign_in: str
    notes: list[str]


@cli_command("Organisation", "serve")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8750. With 0, any that is free.")
@click.option("--host", metavar="ADDRESS", help="Default: 127.0.0.1. Any other needs TLS.")
@click.option("--url", metavar="URL", help="The address that people and nodes use.")
@click.option("--database", default="", metavar="URL", help="postgresql://..., which replicas share.")
@click.option("--tls-certificate", metavar="FILE", help="The certificate chain, in PEM.")
@click.option("--tls-key", metavar="FILE", help="Its key, in PEM.")
def command(database: str, as_json: bool, **options: str | int | None) -> int:
    """Run the organisation's registry: its API, MCP and console.

    It serves what this home has approved. The options outrank [server] in config.toml.

    \b
    skillvisor serve
    skillvisor serve --database postgresql://skillvisor@db/skillvisor
    """
    try:
        from skillvisor.server.listening import prepare
    except ModuleNotFoundError as error:
        fix = 'Install Skillvisor with its `server` extra, as in `pip install ".[server]"`.'
        raise SkillvisorError("not_installed", f"The server needs {error.name}.", fix) from None
    from skillvisor.fleet.relocation import use_database
    from skillvisor.server.credentials import first_link
    from skillvisor.server.settings import read_settings

    with closing(Home()) as home:
        settings = read_settings(home.config(), **{name: value for name, value in options.items() if value is not None})
        with prepare(home, settings) as listener:
            url, notes = listener.server.url, use_database(home, database)
            serving = Serving(url, first_link(home, url), notes)
            listener.run_until_stopped(lambda: output.finish(serving, as_json, _render))
    return 0


def _render(serving: Serving) -> str:
    link = [f"Sign in with this link, once and within an hour:\n  {serving.sign_in}\n"] if serving.sign_in else []
    return "".join([f"Serving at {serving.url}\n", *link])
