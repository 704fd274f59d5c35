"""The rules and the record of one run's traffic, shared by all of its connections."""

import socket
import threading
import weakref
from contextlib import suppress

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.sandbox import leaks, network
from skillvisor.sandbox.network import Endpoint
from skillvisor.sandbox.spec import Connection, Credential, Spec

# Distinct decisions. A command that invents host names cannot fill the log with them.
MAX_RECORDED = 200


class Egress:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._lock = threading.Lock()
        self._known = {credential.name: credential.value for credential in spec.credentials}
        self._decisions: dict[Connection, None] = {}
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._closed = False
        self.sent = self.received = 0
        # The name of the quota that ran out.
        self.exhausted = ""

    @property
    def connections(self) -> tuple[Connection, ...]:
        with self._lock:
            return tuple(self._decisions)

    def track(self, connection: socket.socket) -> socket.socket:
        """Have `close` end this connection. After that, no new one is used."""
        with self._lock:
            if self._closed:
                connection.close()
                raise ConnectionAbortedError
            self._sockets.add(connection)
        return connection

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for connection in self._sockets:
                # Below any TLS, whose state belongs to another thread.
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def addresses(self, target: Endpoint) -> list[str]:
        # Under a wildcard rule the name itself is free text, and the resolver would pass it on.
        self.inspect(target.host.encode())
        self.count(sent=len(target.host))
        return network.permitted_addresses(target, self._spec.hosts, self._spec.private_addresses, network.resolve)

    def connect(self, target: Endpoint) -> socket.socket:
        return self.track(network.dial(self.addresses(target), target.port))

    def credentials_for(self, target: Endpoint) -> list[Credential]:
        return [credential for credential in self._spec.credentials if network.matches(target, credential.hosts)]

    def redactor(self) -> leaks.Redactor:
        return leaks.Redactor(self._known.values())

    def inspect(self, outgoing: bytes) -> None:
        if kind := leaks.find_secret(outgoing, self._known):
            raise Refusal(
                "secret_in_request",
                f"The request holds {kind}.",
                "Keep keys out of the sandbox: name them under [sandbox.credentials] in config.toml.",
            )

    def count(self, sent: int = 0, received: int = 0) -> None:
        """Called before the bytes are passed on, so that none past a quota is."""
        quotas = self._spec.quotas
        with self._lock:
            if self.sent + sent > quotas.upload_bytes:
                self.exhausted = "upload_bytes"
            elif self.received + received > quotas.download_bytes:
                self.exhausted = "download_bytes"
            if self.exhausted:
                raise Refusal(
                    "limit_exceeded",
                    f"The run used up its {self.exhausted}.",
                    f"Raise `{self.exhausted}` under [sandbox.quotas] in config.toml.",
                )
            self.sent += sent
            self.received += received

    def allowed(self, target: Endpoint, credentials: tuple[str, ...] = ()) -> None:
        self._record(Connection(*target, credentials=credentials))

    def refused(self, target: Endpoint, error: SkillvisorError) -> None:
        host = "(withheld)" if leaks.find_secret(target.host.encode(), self._known) else target.host
        self._record(Connection(host, target.port, error.code, str(error)))

    def _record(self, decision: Connection) -> None:
        with self._lock:
            # Counted apart, so that a flood of one kind cannot hide the other.
            alike = sum(bool(other.refusal) == bool(decision.refusal) for other in self._decisions)
            if alike < MAX_RECORDED:
                self._decisions[decision] = None
