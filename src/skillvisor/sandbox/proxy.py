"""The sandbox's only way out: an HTTP proxy that listens inside its empty network and runs outside it."""

import select
import socket
import threading
from contextlib import suppress

import h11

from skillvisor.errors import SkillvisorError
from skillvisor.policy.addresses import is_loopback
from skillvisor.sandbox import leaks
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.exchange import CHUNK, Peer, forward, parse_target, split_url
from skillvisor.sandbox.layout import OWN_FOLDER, Layout
from skillvisor.sandbox.network import Endpoint, parse_endpoint
from skillvisor.sandbox.spec import Spec

MAX_CONNECTIONS = 128
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
_TLS_HANDSHAKE = b"\x16\x03"


class Proxy:
    port = 3128

    def __init__(self, spec: Spec) -> None:
        self.egress = Egress(spec)
        self._spec = spec
        self._open: set[socket.socket] = set()
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self.authority = None
        if spec.credentials:
            from skillvisor.sandbox.certificates import Authority

            self.authority = Authority()

    def announce(self, layout: Layout) -> None:
        """Tell the command's programs where the proxy is, and whom to trust."""
        variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{self.port}")
        # Unless this machine's loopback was allowed, `localhost` is the sandbox's own.
        if not any(is_loopback(parse_endpoint(host).host) for host in self._spec.hosts):
            variables["no_proxy"] = "localhost,127.0.0.1,::1"
        variables |= {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}
        if self.authority:
            bundle = f"{OWN_FOLDER}/certificates.pem"
            layout.add_file(bundle, self.authority.with_system_authorities())
            variables |= dict.fromkeys(_BUNDLE_VARIABLES, bundle)
        layout.add_variables(variables)

    def start(self, listener: socket.socket) -> None:
        self._open.add(listener)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def close(self) -> None:
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while self._slots.acquire():
                threading.Thread(target=self._handle, args=(listener.accept()[0],), daemon=True).start()

    def _handle(self, connection: socket.socket) -> None:
        self._open.add(connection)
        try:
            # A side that hangs up or talks nonsense loses its connection and nothing else.
            with connection, suppress(OSError, h11.ProtocolError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(Peer(connection, h11.SERVER))
        finally:
            self._open.discard(connection)
            self._slots.release()

    def _serve(self, client: Peer, tunnel: Endpoint | None = None, secure: bool = False) -> None:
        """Answer the requests of one connection. Inside a tunnel, they all go to its endpoint."""
        while isinstance(request := client.receive(), h11.Request):
            target = tunnel or Endpoint("")
            try:
                if tunnel:
                    path = request.target if request.target.startswith(b"/") else split_url(request.target)[1]
                elif request.method == b"CONNECT":
                    target = parse_target(request.target, 443)
                    self._tunnel(client, target)
                    return
                else:
                    target, path, secure = split_url(request.target)
                forward(client, request, path, target, secure, self.egress)
            except SkillvisorError as error:
                self.egress.refused(target, error)
                client.refuse(error)
                return
            client.http.start_next_cycle()

    def _tunnel(self, client: Peer, target: Endpoint) -> None:
        client.receive()
        established = h11.Response(status_code=200, reason="Connection established", headers=[])
        if not (self.authority and self.egress.credentials_for(target)):
            with self.egress.connect(target) as server:
                self.egress.allowed(target)
                client.send(established)
                self._splice(client.socket, server, client.http.trailing_data[0])
            return
        self.egress.addresses(target)
        client.send(established)
        if client.socket.recv(2, socket.MSG_PEEK | socket.MSG_WAITALL) != _TLS_HANDSHAKE:
            self._serve(Peer(client.socket, h11.SERVER), target)
            return
        with self.authority.context_for(target.host).wrap_socket(client.socket.dup(), server_side=True) as inner:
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
                self.egress.inspect(seen)
                self.egress.count(sent=len(piece))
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
                self.egress.count(received=len(piece))
                client.sendall(piece)
        with suppress(OSError):
            client.shutdown(socket.SHUT_WR)
