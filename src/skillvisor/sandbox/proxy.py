"""The sandbox's only way out: a proxy that listens inside its empty network and runs outside it.

Most programs find it through `$HTTPS_PROXY`. For the others, each allowed name has a loopback address in `/etc/hosts`,
and a connection to that is a tunnel to the name.
"""

import socket
import threading
from contextlib import suppress

from skillvisor.policy.addresses import is_loopback
from skillvisor.policy.capabilities import UNKNOWN
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.layout import Layout
from skillvisor.sandbox.network import WEB_PORTS, Endpoint, parse_endpoint
from skillvisor.sandbox.spec import OWN_FOLDER, Spec

PORT = 3128
MAX_CONNECTIONS = 128
_MAX_NAMES = 100
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")


class Proxy:
    def __init__(self, spec: Spec) -> None:
        self.egress = Egress(spec)
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        rules = [parse_endpoint(host) for host in spec.hosts if host != UNKNOWN]
        self._allows_loopback = any(is_loopback(parse_endpoint(text).host) for text in spec.private_addresses)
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
        # Unless this machine's loopback was named, `localhost` is the sandbox's own.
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
        # Many runs that may connect never do, and h11 is slow to import.
        from skillvisor.sandbox.relay import Relay

        relay = Relay(self.egress, self.authority)
        try:
            with connection, suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                address, port = connection.getsockname()
                if address in self._names:
                    relay.serve_direct(connection, Endpoint(self._names[address], port))
                elif port == PORT:
                    relay.serve_proxy_client(connection)
        finally:
            self._slots.release()


def _is_plain_name(host: str) -> bool:
    """No pattern, and no address: the last label of a name does not begin with a digit."""
    return host != "localhost" and not set(host) & set("*:") and not host.rpartition(".")[2][:1].isdigit()
