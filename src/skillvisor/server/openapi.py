"""The OpenAPI description, made from the routes' own declarations, so it cannot drift from them."""

import inspect
import re
from collections.abc import Sequence
from functools import cache, reduce
from importlib.metadata import version
from operator import or_
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import msgspec
from starlette.responses import Response

from skillvisor.errors import SkillvisorError
from skillvisor.server import inputs
from skillvisor.server.routing import Call, Route, Router

router = Router()
_REFERENCE = "#/components/schemas/{name}"
_JSON = "application/json"
_FAILURES = {
    "400": "The request has no meaning.",
    "401": "The caller is not signed in.",
    "403": "Trust or policy refuses. A partial result keeps its fields beside `error`.",
    "404": "There is no such thing.",
    "413": "The body is too large.",
    "422": "It could not be done.",
    "429": "Too many requests; see Retry-After.",
    "503": "The database or the configuration cannot be used.",
}


class Error(NamedTuple):
    """`message` gives the cause, and `fix` what to do next."""

    code: str
    message: str
    fix: str


class Failed(NamedTuple):
    error: Error


@router.get("/openapi.json", "read", cost=20)
def description(call: Call) -> dict[str, Any]:
    """This description."""
    return describe(call.server.routes, call.server.url)


def describe(routes: Sequence[Route], url: str) -> dict[str, Any]:
    routes = [route for route in routes if not route.is_page]
    kinds = list(dict.fromkeys([Failed, *(kind for route in routes for kind in (route.takes, _record(route)) if kind)]))
    found, components = msgspec.json.schema_components([_as_struct(kind) for kind in kinds], ref_template=_REFERENCE)
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        text = inspect.getdoc(route.handler) or route.handler.__name__
        paths.setdefault(re.sub(r":\w+}", "}", route.path), {})[route.method.lower()] = {
            "operationId": f"{route.handler.__module__.rpartition('.')[2]}_{route.handler.__name__}",
            "description": text,
            "tags": [route.permission],
            "security": []
            if route.permission == "public"
            else [{"node" if route.permission == "sync" else "bearer": []}],
            **_request(route, components[schemas[route.takes]["$ref"].rpartition("/")[2]] if route.takes else {}),
            "responses": _responses(route, schemas),
        }
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer", "description": "An API key, or a service's OIDC token."},
        "node": {"type": "http", "scheme": "Node", "description": "What an enrolled node sends."},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Skillvisor registry", "version": version("skillvisor")},
        "servers": [{"url": url}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": schemes},
    }


def _request(route: Route, takes: dict[str, Any]) -> dict[str, Any]:
    fields, required = dict(takes.get("properties", {})), takes.get("required", [])
    in_path = re.findall(r"{(\w+)", route.path)
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": fields.pop(name, {"type": "string"})}
        for name in in_path
    ]
    whole = {"type": "object"} if route.accepts in (_JSON, inputs.FORM) else {"type": "string", "format": "binary"}
    body: dict[str, Any] = {route.accepts: {"schema": whole}} if route.accepts else {}
    if inputs.is_in_query(route):
        parameters += [
            {"name": name, "in": "query", "required": name in required, "schema": schema}
            for name, schema in fields.items()
        ]
    elif fields:
        rest = takes | {"properties": fields, "required": [name for name in required if name in fields]}
        body = {route.accepts or _JSON: {"schema": rest}}
    return {"parameters": parameters} | ({"requestBody": {"required": True, "content": body}} if body else {})


def _responses(route: Route, schemas: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    failures = {status: {"description": why, "content": _json(schemas[Failed])} for status, why in _FAILURES.items()}
    # A handler that reads its own body speaks another protocol, with errors of its own.
    if route.accepts and not route.takes:
        failures["400"] = failures["404"] = {"description": "An error in the terms of this route's protocol."}
    return {"200": {"description": "Done.", "content": _content(route, schemas)}, **failures}


def _content(route: Route, schemas: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    if record := _record(route):
        return _json(schemas[record])
    return {get_args(route.returns)[1] if get_origin(route.returns) is Annotated else "*/*": {}}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {_JSON: {"schema": schema}}


def _record(route: Route) -> Any:
    """What the handler returns when it leaves the response to us."""
    origin = get_origin(route.returns)
    choices = get_args(route.returns) if origin in (Union, UnionType) else [route.returns]
    records = (one for one in choices if not (inspect.isclass(one) and issubclass(one, Response)))
    return None if origin is Annotated else next(records, None)


@cache
def _as_struct(kind: Any) -> Any:
    """`kind` as `to_plain` writes it: msgspec would describe a named tuple as an array."""
    if kind is SkillvisorError:
        return _as_struct(Error)
    if origin := get_origin(kind):
        parts = tuple(part if part is ... else _as_struct(part) for part in get_args(kind))
        return reduce(or_, parts) if origin in (Union, UnionType) else origin[parts]
    if not hasattr(kind, "_fields"):
        return kind
    fields = [(name, _as_struct(hint)) for name, hint in get_type_hints(kind).items()]
    text = None if kind.__doc__.startswith(f"{kind.__name__}(") else kind.__doc__
    return msgspec.defstruct(kind.__name__, fields, module=kind.__module__, namespace={"__doc__": text})
