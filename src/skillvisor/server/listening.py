"""Binding the port and running a replica on it."""

import socket

import uvicorn

from skillvisor.errors import SkillvisorError
from skillvisor.server.app import Server
from skillvisor.server.settings import ServerSettings

_DRAIN_SECONDS = 5


def bind(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        message = f"Cannot listen on {settings.host}, port {settings.port}: {error}."
        raise SkillvisorError("port_unavailable", message, "Choose another with --port.") from None


class Listener(uvicorn.Server):
    def __init__(self, server: Server) -> None:
        self._server = server
        super().__init__(
            uvicorn.Config(
                server,
                lifespan="on",
                ws="none",
                log_level="warning",
                access_log=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._server.stopping.set()
        await super().shutdown(sockets)
