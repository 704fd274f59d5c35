"""Signing in with a one-time link, and signing out."""

from importlib.resources import files
from typing import Literal

import msgspec
from starlette.responses import RedirectResponse, Response

from skillvisor.clock import parse_duration
from skillvisor.server import credentials
from skillvisor.server.console.rendering import go, render
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.server.workspace import ServerWorkspace

router = Router(is_page=True)
_ASSETS = {"console.css": "text/css", "icon.svg": "image/svg+xml"}


class Arrival(msgspec.Struct):
    link: Text = ""
    next: Text = "/"


class Asset(msgspec.Struct):
    name: Literal["console.css", "icon.svg"]


@router.get("/signin", "public")
def offer(call: Call, given: Arrival) -> Response:
    """A link is spent by the button and not by this visit, which a chat program's preview would make first."""
    return render("signin", given=given, has_provider=bool(call.server.settings.oidc))


@router.post("/signin", "public", cost=5)
def with_link(call: Call, given: Arrival) -> Response:
    with call.home.db.transaction():
        return enter(call, credentials.spend_link(call.home, given.link), "link", given.next)


@router.post("/signout", "account")
def leave(call: Call) -> Response:
    site, response = call.server.site, go("/signin")
    credentials.end_session(call.workspace, site.cookie(call.request, credentials.SESSION))
    site.set_cookie(response, credentials.SESSION, "", 0)
    return response


@router.get("/static/{name}", "public")
def asset(call: Call, given: Asset) -> Response:
    """The sign-in page needs these too."""
    content = (files(__package__) / "static" / given.name).read_bytes()
    return Response(content, media_type=_ASSETS[given.name], headers={"Cache-Control": "max-age=600"})


def enter(call: Call, name: str, method: str, target: str, from_groups: list[str] | None = None) -> Response:
    term = call.server.settings.session_term
    secret = credentials.start_session(ServerWorkspace(call.home, name), term, method, from_groups)
    # Browsers take `//host` and `/\host` for another site, and drop tabs and line ends before they look.
    is_here = target.startswith("/") and target[1:2] not in ("/", "\\") and target.isprintable()
    response = RedirectResponse(target if is_here else "/", 303)
    call.server.site.set_cookie(response, credentials.SESSION, secret, parse_duration(term))
    return response
