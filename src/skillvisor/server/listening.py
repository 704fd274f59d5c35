"""Binding the port and running a replica on it, with TLS if it has a certificate."""

import gc
import logging
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillvisor.errors import SkillvisorError
from skillvisor.server.app import Server
from skillvisor.server.settings import ServerSettings
from skillvisor.state.home import Home

_DRAIN_SECONDS = 5
# Longer than the minute for which load balancers commonly keep an idle connection.
_KEEP_ALIVE_SECONDS = 75
_HEADER_BYTES = 64 * 1024
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


@contextmanager
def prepare(home: Home, settings: ServerSettings) -> Iterator["Listener"]:
    """Take the port and read the certificate, so that a start that is going to fail has changed nothing."""
    with _bind(settings) as listening:
        yield Listener(Server(home, settings._replace(port=listening.getsockname()[1])), listening)


def _bind(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        message = f"Cannot listen on {settings.host}, port {settings.port}: {error}."
        raise SkillvisorError("port_unavailable", message, "Choose another with --port.") from None


class _BoundedHeaders(HttpToolsProtocol):
    """httptools keeps headers and trailers of any size in memory, before anybody has been asked who they are."""

    _held = 0

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > _HEADER_BYTES and not self.transport.is_closing():
            self.transport.write(_TOO_LARGE)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)


class Listener(uvicorn.Server):
    def __init__(self, server: Server, listening: socket.socket) -> None:
        self.server, self.socket, settings = server, listening, server.settings
        config = uvicorn.Config(
            server,
            lifespan="on",
            http=_BoundedHeaders,
            ws="none",
            log_level="warning",
            # An address can hold a search query or a one-time link.
            access_log=False,
            server_header=False,
            proxy_headers=bool(settings.proxies),
            forwarded_allow_ips=list(settings.proxies),
            ssl_certfile=settings.tls_certificate or None,
            ssl_keyfile=settings.tls_key or None,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        try:
            config.load()
        except OSError as error:
            message = f"{settings.tls_certificate} and {settings.tls_key} cannot be used for TLS: {error}."
            fix = "Give the certificate chain and its unencrypted key, both in PEM, readable by this user."
            raise SkillvisorError("bad_config", message, fix) from None
        super().__init__(config)

    def run_until_stopped(self, announce: Callable[[], object]) -> None:
        """SIGTERM and Ctrl-C both let running requests finish, and are an ordinary way to end."""
        logging.basicConfig(format="%(levelname)s: %(message)s")
        # What was imported never becomes garbage, and a batch of decisions is many short-lived objects.
        gc.freeze()
        gc.set_threshold(20_000)
        # Once it has drained, uvicorn raises the signal again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            announce()
            self.run([self.socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.server.stopping.set()
        await super().shutdown(sockets)
