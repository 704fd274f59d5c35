"""What keeps a browser's session its own: the cookie, the Host and Origin checks, and the token in every form."""

from hmac import compare_digest
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.addresses import is_loopback
from skillvisor.server import credentials
from skillvisor.server.inputs import form_of
from skillvisor.server.settings import ServerSettings

# The console has no script at all, so nothing in a skill's text can run even if it escaped being escaped.
_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


class Site:
    """The address at which this server is reached."""

    def __init__(self, settings: ServerSettings) -> None:
        url = urlsplit(settings.address)
        self._address, self._is_secure = settings.address, url.scheme == "https"
        self._hosts = {url.hostname, "localhost", "127.0.0.1", "::1"}
        # Cookies do not tell ports apart, and two registries may share a machine.
        self._cookie = f"{'__Host-' * self._is_secure}skillvisor{url.port or ''}-"
        headers = {
            "content-security-policy": _POLICY,
            "x-content-type-options": "nosniff",
            "referrer-policy": "same-origin",
            "cross-origin-resource-policy": "same-origin",
        }
        if self._is_secure and not is_loopback(url.hostname or ""):
            headers["strict-transport-security"] = "max-age=31536000"
        self._headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    def check_host(self, request: Request) -> None:
        """A page whose own name was pointed at this address must not be able to talk to it."""
        given = request.headers.get("host", "").lower()
        host = given[1:].partition("]")[0] if given.startswith("[") else given.partition(":")[0]
        if host not in self._hosts:
            fix = f"Use {self._address}, or set `url` under [server] in config.toml."
            raise SkillvisorError("wrong_host", "This server does not answer to that host name.", fix)

    def check_origin(self, request: Request) -> None:
        own = (self._address, f"{request.scope['scheme']}://{request.headers['host']}")
        if request.headers.get("origin", self._address) not in own:
            raise _forged()

    def check_form(self, request: Request, body: bytes) -> None:
        given = dict(form_of(body)).get("csrf", "")
        if not compare_digest(given.encode(errors="replace"), self.form_token(request).encode()):
            raise _forged()

    def form_token(self, request: Request) -> str:
        return credentials.derive(self.cookie(request, credentials.SESSION), "form")

    def cookie(self, request: Request, name: str) -> str:
        return request.cookies.get(self._cookie + name, "")

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        response.set_cookie(self._cookie + name, value, seconds, secure=self._is_secure, httponly=True, samesite="lax")

    def protect(self, response: Response) -> None:
        response.headers.setdefault("cache-control", "no-store")
        response.raw_headers += self._headers


def _forged() -> Refusal:
    return Refusal("denied", "This form did not come from the console.", "Go back, reload the page and try again.")
