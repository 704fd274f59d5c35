from contextlib import closing

from skillvisor.cli.options import cli_command


@cli_command("Agents", "mcp")
def command(as_json: bool) -> int:
    """Serve approved skills to an agent, over MCP on stdin and stdout.

    An agent starts this itself, once `skillvisor setup AGENT` has told it to.
    """
    from skillvisor.delivery.workspace import Workspace
    from skillvisor.mcp.server import build_server, serve_stdio
    from skillvisor.state.home import Home

    with closing(Home()) as home:
        serve_stdio(build_server(lambda _: Workspace(home, door="mcp")))
    return 0
