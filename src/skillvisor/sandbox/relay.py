"""What the proxy does with one connection: forward its requests, or tunnel it."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import h11

from skillvisor.errors import SkillvisorError
from skillvisor.sandbox import leaks
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.exchange import CHUNK, Peer, forward, parse_target, split_url
from skillvisor.sandbox.network import Endpoint

if TYPE_CHECKING:
    from skillvisor.sandbox.certificates import Authority

_TLS_HANDSHAKE = b"\x16\x03"


class Relay:
    """A side that talks nonsense loses its connection and nothing else."""

    def __init__(self, egress: Egress, authority: "Authority | None") -> None:
        self._egress, self._authority = egress, authority

    def serve_proxy_client(self, connection: socket.socket) -> None:
        with suppress(h11.ProtocolError):
            self._serve(Peer(connection, h11.SERVER))

    def serve_direct(self, connection: socket.socket, target: Endpoint) -> None:
        """A connection to the address that stands for `target`."""
        with suppress(h11.ProtocolError):
            try:
                self._tunnel(connection, target, confirm=lambda: None)
            except SkillvisorError as error:
                self._egress.refused(target, error)

    def _serve(self, client: Peer, tunnel: Endpoint | None = None, secure: bool = False) -> None:
        """Answer the requests of one connection. Inside a tunnel, they all go to its endpoint."""
        while isinstance(request := client.receive(), h11.Request):
            target = tunnel or Endpoint("")
            try:
                if tunnel:
                    path = request.target if request.target.startswith(b"/") else split_url(request.target)[1]
                elif request.method == b"CONNECT":
                    target = parse_target(request.target, 443)
                    client.receive()
                    self._tunnel(client.socket, target, client.confirm_tunnel, client.http.trailing_data[0])
                    return
                else:
                    target, path, secure = split_url(request.target)
                forward(client, request, path, target, secure, self._egress)
            except SkillvisorError as error:
                self._egress.refused(target, error)
                client.refuse(error)
                return
            client.http.start_next_cycle()

    def _tunnel(self, client: socket.socket, target: Endpoint, confirm: Callable[[], None], early: bytes = b"") -> None:
        if not (self._authority and self._egress.credentials_for(target)):
            with self._egress.connect(target) as server:
                self._egress.allowed(target)
                confirm()
                self._splice(client, server, early)
            return
        self._egress.addresses(target)
        confirm()
        if client.recv(2, socket.MSG_PEEK | socket.MSG_WAITALL) != _TLS_HANDSHAKE:
            self._serve(Peer(client, h11.SERVER), target)
            return
        with self._authority.context_for(target.host).wrap_socket(client.dup(), server_side=True) as inner:
            self._serve(Peer(inner, h11.SERVER), target, secure=True)

    def _splice(self, client: socket.socket, server: socket.socket, early: bytes) -> None:
        """Pass bytes both ways. What goes out is checked for secrets, which finds them unless it is encrypted."""
        server.settimeout(None)
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=self._pass_answers, args=(server, client), daemon=True)
        answers.start()
        try:
            seen, piece = b"", early or client.recv(CHUNK)
            while piece:
                seen = seen[-leaks.OVERLAP :] + piece
                self._egress.inspect(seen)
                self._egress.count(sent=len(piece))
                server.sendall(piece)
                piece = client.recv(CHUNK)
            server.shutdown(socket.SHUT_WR)
            # The answer may still be on its way. This waits until it has ended or the proxy is closed.
            hangup = select.poll()
            hangup.register(client, select.POLLHUP)
            hangup.poll()
        finally:
            for side in (server, client):
                with suppress(OSError):
                    side.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _pass_answers(self, server: socket.socket, client: socket.socket) -> None:
        with suppress(OSError, SkillvisorError):
            while piece := server.recv(CHUNK):
                self._egress.count(received=len(piece))
                client.sendall(piece)
        with suppress(OSError):
            client.shutdown(socket.SHUT_WR)
