"""An OpenID Connect provider on loopback: discovery, a JWKS, and RS256 tokens signed by another library than ours."""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa


@contextmanager
def listening(answer):
    """A loopback server, as its URL. `answer(request)` gives (status, body) or (status, body, headers)."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **dict(*headers)}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = respond  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Provider:
    def __init__(self):
        self.key = rsa.generate_private_key(65537, 2048)
        self.issuer = ""
        self.requests = []

    @property
    def jwks(self):
        return {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True) | {"kid": "one"}]}

    def token(self, **claims):
        now = int(time.time())
        usual = {"iss": self.issuer, "aud": "skillvisor", "sub": "repo:acme/app:ref:refs/heads/main"}
        claims = usual | {"iat": now, "exp": now + 300, "jti": str(uuid.uuid4())} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, self.key, "RS256", {"kid": "one", "x5t": "AAAA"})

    def answer(self, request):
        self.requests.append(request.path)
        if request.path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.issuer, "jwks_uri": f"{self.issuer}/jwks"}
        return (200, self.jwks) if request.path == "/jwks" else (404, {})


@contextmanager
def provider():
    made = Provider()
    with listening(made.answer) as made.issuer:
        yield made
