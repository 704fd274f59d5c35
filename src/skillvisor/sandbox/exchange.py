"""One HTTP request that the proxy can read: checked for secrets, given its credentials, and its answer cleaned."""

import socket
from collections.abc import Iterator

import h11

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.addresses import is_loopback
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.network import Endpoint, dial, parse_endpoint
from skillvisor.sandbox.spec import Credential

CHUNK = 64 * 1024
_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"trailer", b"upgrade"}
)
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})
# A compressed or partial answer could carry the key past the redactor.
_DEFEATS_REDACTION = frozenset({b"accept-encoding", b"range"})


class Peer:
    """A socket that speaks HTTP/1.1."""

    def __init__(self, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(role)

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.socket.recv(CHUNK))
        return event

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self.receive(), h11.Data):
            yield bytes(event.data)

    def send(self, *events: h11.Event) -> None:
        self.socket.sendall(b"".join(self.http.send(event) or b"" for event in events))

    def confirm_tunnel(self) -> None:
        self.send(h11.Response(status_code=200, reason="Connection established", headers=[]))

    def refuse(self, error: SkillvisorError) -> None:
        if self.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            status, reason = (403, "Forbidden") if isinstance(error, Refusal) else (502, "Bad Gateway")
            text = f"skillvisor: {error}\n".encode()
            headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text))), ("Connection", "close")]
            self.send(h11.Response(status_code=status, reason=reason, headers=headers), h11.Data(text))


def forward(
    client: Peer,
    request: h11.Request,
    path: bytes,
    target: Endpoint,
    secure: bool,
    egress: Egress,
    timeout: float | None = None,
) -> None:
    """`timeout` bounds each wait for the server. A run needs none, since its end closes every connection."""
    addresses = egress.addresses(target)
    credentials = egress.credentials_for(target)
    if credentials and not secure and not all(map(is_loopback, addresses)):
        raise Refusal("insecure_credential", f"A credential is not sent to {target} unencrypted.", "Use https://.")
    body = _read_checked(client, request, path, egress)
    headers = _outgoing_headers(request, target, secure, credentials, len(body))
    with egress.track(_open(addresses, target, secure)) as connection:
        connection.settimeout(timeout)
        egress.allowed(target, tuple(credential.name for credential in credentials))
        server = Peer(connection, h11.CLIENT)
        server.send(
            h11.Request(method=request.method, target=path, headers=headers), h11.Data(body), h11.EndOfMessage()
        )
        _relay_answer(server, client, egress, redact=bool(credentials))


def _read_checked(client: Peer, request: h11.Request, path: bytes, egress: Egress) -> bytes:
    """The whole body, so that nothing has left by the time a secret is found in it."""
    head = b"\n".join([request.method, path, *(b"%s: %s" % header for header in request.headers.raw_items())])
    egress.count(sent=len(head))
    if client.http.they_are_waiting_for_100_continue:
        client.send(h11.InformationalResponse(status_code=100, headers=[]))
    pieces = []
    for piece in client.body():
        egress.count(sent=len(piece))
        pieces.append(piece)
    body = b"".join(pieces)
    egress.inspect(head)
    egress.inspect(body)
    return body


def _outgoing_headers(
    request: h11.Request, target: Endpoint, secure: bool, credentials: list[Credential], length: int
) -> list[tuple[bytes, bytes]]:
    # The Host header is ours: a server that hosts many sites would follow the command's to another one.
    host = Endpoint(target.host) if target.port == (443 if secure else 80) else target
    added = [(b"Host", str(host).encode()), (b"Connection", b"close")]
    added += [(each.header.encode(), (each.prefix + each.value).encode()) for each in credentials]
    if length or any(name in _FRAMING for name, _ in request.headers):
        added.append((b"Content-Length", b"%d" % length))
    dropped = {b"expect", *_HOP_BY_HOP, *_FRAMING, *(name.lower() for name, _ in added)}
    if credentials:
        added.append((b"Accept-Encoding", b"identity"))
        dropped |= _DEFEATS_REDACTION
    return added + [(name, value) for name, value in request.headers.raw_items() if name.lower() not in dropped]


def _open(addresses: list[str], target: Endpoint, secure: bool) -> socket.socket:
    connection = dial(addresses, target.port)
    if secure:
        import ssl

        import truststore

        try:
            connection = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
                connection, server_hostname=target.host
            )
        except OSError as error:
            raise SkillvisorError(
                "unreachable",
                f"No trusted connection to {target} could be made: {error}.",
                "If it has a private authority, add that to this machine's certificates.",
            ) from None
    return connection


def _relay_answer(server: Peer, client: Peer, egress: Egress, redact: bool) -> None:
    while not isinstance(response := server.receive(), h11.Response):
        if not isinstance(response, h11.InformationalResponse):
            raise ConnectionError("The server gave no answer.")
    if redact and any(name == b"content-encoding" and value != b"identity" for name, value in response.headers):
        raise Refusal(
            "unreadable_answer",
            "The server compressed its answer unasked, so it cannot be checked for the credential.",
            "Have the server honour `Accept-Encoding: identity`.",
        )
    redactor = egress.redactor()
    # Redaction changes the length.
    headers = [
        (name, redactor.whole(value))
        for name, value in response.headers.raw_items()
        if name.lower() not in _HOP_BY_HOP and not (redact and name.lower() in _FRAMING)
    ]
    egress.count(received=sum(len(name) + len(value) for name, value in headers))
    client.send(h11.Response(status_code=response.status_code, reason=redactor.whole(response.reason), headers=headers))
    for piece in server.body():
        egress.count(received=len(piece))
        # An empty chunk would end the answer.
        if clean := redactor.feed(piece) if redact else piece:
            client.send(h11.Data(clean))
    if rest := redactor.finish():
        client.send(h11.Data(rest))
    client.send(h11.EndOfMessage())


def split_url(url: bytes) -> tuple[Endpoint, bytes, bool]:
    """The endpoint, path and use of TLS of the absolute URL that a client sends to a proxy."""
    scheme, _, rest = url.partition(b"://")
    if scheme not in (b"http", b"https"):
        raise Refusal("bad_request", "Only http:// and https:// URLs pass the proxy.", "Use CONNECT for others.")
    authority = rest.partition(b"/")[0].partition(b"?")[0]
    path = rest[len(authority) :]
    secure = scheme == b"https"
    return parse_target(authority, 443 if secure else 80), path if path.startswith(b"/") else b"/" + path, secure


def parse_target(authority: bytes, default_port: int) -> Endpoint:
    try:
        if len(authority) <= 260:
            return parse_endpoint(authority.decode("latin-1"), default_port)
    except SkillvisorError:
        pass
    # The text is left out, because it would go into the log and may hold a password.
    raise Refusal("bad_request", "The request names no valid host.", "Use a URL without a user name or password.")
