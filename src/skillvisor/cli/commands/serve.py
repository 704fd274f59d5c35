import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Organisation", "serve")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8750. With 0, any that is free.")
@click.option("--database", default="", metavar="URL", help="postgresql://..., which replicas share.")
def command(port: int | None, database: str, as_json: bool) -> int:
    """Run the organisation's registry."""
    from skillvisor.server.app import Server
    from skillvisor.server.listening import Listener, bind
    from skillvisor.server.settings import ServerSettings
    from skillvisor.state.home import Home

    home = Home()
    settings = home.config().section("server", ServerSettings)
    listening = bind(settings if port is None else settings._replace(port=port))
    server = Server(home, settings._replace(port=listening.getsockname()[1]))
    output.finish({"url": server.url}, as_json, lambda _: f"Serving at {server.url}\n")
    Listener(server).run([listening])
    return 0
