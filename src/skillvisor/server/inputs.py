"""Reading what a request holds, within the limits."""

import asyncio
import codecs
from typing import Annotated, Any, get_origin
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import ClientDisconnect, Request

from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.server.routing import Route

# PostgreSQL cannot store a NUL.
Text = Annotated[str, msgspec.Meta(max_length=2000, pattern=r"^[^\x00]*$")]
Texts = Annotated[list[Text], msgspec.Meta(max_length=200)]
FORM = "application/x-www-form-urlencoded"
_BODY_SECONDS = 120


def check_declared_size(request: Request, limit: int) -> None:
    _check_size(int(request.headers.get("content-length") or 0), limit)


async def read_body(request: Request, limit: int) -> bytes:
    if request.method in ("GET", "HEAD"):
        return b""
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body), limit)
    except (TimeoutError, ClientDisconnect):
        raise SkillvisorError("timeout", "The request's body did not arrive.", "Send it again.") from None
    return bytes(body)


def form_of(body: bytes) -> list[tuple[str, str]]:
    return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)


def is_in_query(route: Route) -> bool:
    return route.method in ("GET", "DELETE") or route.accepts not in ("", FORM)


def parse(route: Route, request: Request, body: bytes) -> Any:
    """The handler's `given`."""
    # Windows tools start a file with a byte order mark.
    body = b"" if is_in_query(route) else body.removeprefix(codecs.BOM_UTF8)
    try:
        if is_in_query(route):
            fields = _by_name(route.takes, request.query_params.multi_items())
        elif route.is_page or route.accepts:
            fields = _by_name(route.takes, form_of(body))
        elif request.path_params:
            fields = msgspec.json.decode(body or b"{}", type=dict[str, Any])
        else:
            return msgspec.json.decode(body or b"{}", type=route.takes)
        is_text = route.is_page or route.accepts or is_in_query(route)
        return msgspec.convert(fields | request.path_params, route.takes, strict=not is_text)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise UsageError("usage", f"The request cannot be used: {error}.", "/openapi.json describes it.") from None


def _by_name(kind: Any, pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A query or a form gives a list by repeating its name."""
    lists = {field.encode_name for field in msgspec.structs.fields(kind) if get_origin(field.type) in (list, tuple)}
    return dict(pairs) | {name: [value for key, value in pairs if key == name] for name in lists & dict(pairs).keys()}


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SkillvisorError("too_large", f"The request's body is over {limit:,} bytes.", "Send less at a time.")
