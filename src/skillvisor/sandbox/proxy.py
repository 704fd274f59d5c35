"""The sandbox's only way out: a proxy that listens inside its empty network and runs outside it.

Most programs find it through `$HTTPS_PROXY`. For the others, each allowed name has a loopback address in `/etc/hosts`,
and a connection to that is a tunnel to the name.
"""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import h11

from skillvisor.errors import SkillvisorError
from skillvisor.policy.addresses import is_loopback
from skillvisor.policy.capabilities import UNKNOWN
from skillvisor.sandbox import leaks
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.exchange import CHUNK, Peer, forward, parse_target, split_url
from skillvisor.sandbox.layout import Layout
from skillvisor.sandbox.network import WEB_PORTS, Endpoint, parse_endpoint
from skillvisor.sandbox.spec import OWN_FOLDER, Spec

PORT = 3128
MAX_CONNECTIONS = 128
_MAX_NAMES = 100
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
_TLS_HANDSHAKE = b"\x16\x03"


class Proxy:
    def __init__(self, spec: Spec) -> None:
        self.egress = Egress(spec)
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        rules = [parse_endpoint(host) for host in spec.hosts if host != UNKNOWN]
        self._allows_loopback = any(is_loopback(rule.host) for rule in rules)
        named = [rule for rule in rules if _is_plain_name(rule.host)][:_MAX_NAMES]
        self._names = {f"127.0.1.{n}": name for n, name in enumerate(sorted({rule.host for rule in named}), 1)}
        self.ports = sorted({PORT, *(port for rule in named for port in ([rule.port] if rule.port else WEB_PORTS))})
        self.authority = None
        if spec.credentials:
            from skillvisor.sandbox.certificates import Authority

            self.authority = Authority()

    def announce(self, layout: Layout) -> None:
        """Tell the command's programs where the proxy is, and whom to trust."""
        variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{PORT}")
        # Unless this machine's loopback was allowed, `localhost` is the sandbox's own.
        if not self._allows_loopback:
            variables["no_proxy"] = "localhost,127.0.0.1,::1"
        variables |= {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}
        if self.authority:
            bundle = f"{OWN_FOLDER}/certificates.pem"
            layout.add_file(bundle, self.authority.with_system_authorities())
            variables |= dict.fromkeys(_BUNDLE_VARIABLES, bundle)
        layout.add_variables(variables)
        layout.names |= self._names

    def start(self, listeners: list[socket.socket]) -> None:
        for listener in listeners:
            threading.Thread(target=self._accept, args=(self.egress.track(listener),), daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                connection = self.egress.track(listener.accept()[0])
                self._slots.acquire()
                threading.Thread(target=self._handle, args=(connection,), daemon=True).start()

    def _handle(self, connection: socket.socket) -> None:
        try:
            # A side that hangs up or talks nonsense loses its connection and nothing else.
            with connection, suppress(OSError, h11.ProtocolError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                address, port = connection.getsockname()
                if address in self._names:
                    self._serve_direct(connection, Endpoint(self._names[address], port))
                elif port == PORT:
                    self._serve(Peer(connection, h11.SERVER))
        finally:
            self._slots.release()

    def _serve_direct(self, connection: socket.socket, target: Endpoint) -> None:
        try:
            self._tunnel(connection, target, confirm=lambda: None)
        except SkillvisorError as error:
            self.egress.refused(target, error)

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
                forward(client, request, path, target, secure, self.egress)
            except SkillvisorError as error:
                self.egress.refused(target, error)
                client.refuse(error)
                return
            client.http.start_next_cycle()

    def _tunnel(self, client: socket.socket, target: Endpoint, confirm: Callable[[], None], early: bytes = b"") -> None:
        if not (self.authority and self.egress.credentials_for(target)):
            with self.egress.connect(target) as server:
                self.egress.allowed(target)
                confirm()
                self._splice(client, server, early)
            return
        self.egress.addresses(target)
        confirm()
        if client.recv(2, socket.MSG_PEEK | socket.MSG_WAITALL) != _TLS_HANDSHAKE:
            self._serve(Peer(client, h11.SERVER), target)
            return
        with self.authority.context_for(target.host).wrap_socket(client.dup(), server_side=True) as inner:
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


def _is_plain_name(host: str) -> bool:
    """No pattern, and no address: the last label of a name does not begin with a digit."""
    return host != "localhost" and not set(host) & set("*:") and not host.rpartition(".")[2][:1].isdigit()
