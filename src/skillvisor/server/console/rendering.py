"""Templates to responses. Every value is escaped, and what would hide or reorder text is shown as its escape."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from skillvisor.errors import SkillvisorError
from skillvisor.server import access, answers, people
from skillvisor.server.routing import Call
from skillvisor.skill.ids import as_reference
from skillvisor.skill.text import printable

if TYPE_CHECKING:
    from skillvisor.server.app import Server

_SPANS = ((86400, "d"), (3600, "h"), (60, "min"))


class MenuItem(NamedTuple):
    title: str
    path: str
    badge: int


def page(call: Call, template: str, status: int = 200, **values: Any) -> Response:
    policy, caller = call.workspace.policy, call.caller
    menu = [
        MenuItem(route.menu, route.path, route.badge(call) if route.badge else 0)
        for route in call.server.routes
        if route.menu and access.is_allowed(policy, caller, route.permission, route.method, route.path)
    ]
    frame = {
        "menu": menu,
        "me": caller,
        "my_roles": people.ordered(caller.roles),
        "may": call.may,
        "here": call.request.url.path,
        "csrf": call.server.site.form_token(call.request),
        "now": call.home.clock(),
    }
    return render(template, status, **frame, **values)


def render(template: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(f"{template}.html").render(values), status)


def error_page(server: "Server", request: Request, error: SkillvisorError) -> Response:
    status = answers.status_of(error)
    if status == 401 and request.method == "GET" and not request.scope["path"].startswith("/signin"):
        target = f"{request.scope['path']}?{request.scope['query_string'].decode('latin-1')}".rstrip("?")
        return go("/signin", next=target)
    is_signed_in = "caller" in request.scope and request.scope["caller"].browser
    response = render("error", status, error=error, csrf=server.site.form_token(request) if is_signed_in else "")
    return answers.with_advice(response, error)


def go(path: str, /, **query: object) -> Response:
    return RedirectResponse(link(path, **query), 303)


def link(path: str, /, **query: object) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value}, safe=':/@')}".rstrip("?")


def ref_of(version: Any) -> str:
    """The reference to exactly this id and digest."""
    return f"{as_reference(version.id)}@{version.digest}"


@jinja2.pass_context
def _ago(context: jinja2.runtime.Context, moment: str) -> Markup:
    if not moment:
        return Markup("never")
    seconds = context["now"] - datetime.fromisoformat(moment).timestamp()
    span = next((f"{round(abs(seconds) / size)} {unit}" for size, unit in _SPANS if abs(seconds) >= size), "")
    text = "just now" if not span else f"{span} ago" if seconds > 0 else f"in {span}"
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(moment, text)


def _visible(value: Any) -> Any:
    return printable(value) if type(value) is str else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["link"] = link
_templates.filters.update(
    ago=_ago, ref=ref_of, short=lambda digest: digest.removeprefix("sha256:")[:12], number="{:,}".format
)
