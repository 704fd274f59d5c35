"""HTTP requests, sent by the same code as a sandbox's: resolve, check, dial, add the credential, clean the answer."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import h11

from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.runtime import actions, sandbox_settings, urls
from skillvisor.runtime.actions import Action
from skillvisor.runtime.rights import READ, WRITE
from skillvisor.runtime.tools import secrets
from skillvisor.runtime.tools.registry import Context, Output, Tool, parameters, text, with_any
from skillvisor.runtime.urls import Url
from skillvisor.sandbox import exchange, network
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.spec import Credential, Spec

_NAME = "http_request"
_SAFE_METHODS = ("GET", "HEAD")
# Servers let these replace the method or the path that was judged.
_OVERRIDES = re.compile(r"x-(?:http-)?method(?:-override)?|x-(?:original|rewrite|forwarded)-.*", re.IGNORECASE)
_METHOD_IN_QUERY = re.compile(r"(?:^|[&;])(?:_|%5f)method=", re.IGNORECASE)
_SHOWN_HEADERS = (b"content-type", b"location", b"link", b"retry-after", b"etag", b"www-authenticate")
_CHECK_SECONDS = 0.1


class _Caller(exchange.Peer):
    """Stands where a sandboxed program's connection would."""

    def __init__(self, context: Context, body: bytes) -> None:
        self.http = h11.Connection(h11.SERVER)
        self.status, self.headers, self.content = 0, dict[str, str](), bytearray()
        self._context, self._body = context, body
        self._checked = time.monotonic()
        self._deadline = self._checked + context.settings.tool_seconds

    def body(self) -> Iterator[bytes]:
        yield self._body

    def send(self, *events: h11.Event) -> None:
        for event in events:
            if isinstance(event, h11.Response):
                self.status = event.status_code
                shown = ((name, value) for name, value in event.headers if name in _SHOWN_HEADERS)
                self.headers = {name.decode(): value.decode("latin-1") for name, value in shown}
            elif isinstance(event, h11.Data):
                self.content += event.data
        if len(self.content) > (most := self._context.settings.result_bytes):
            message = f"The answer is larger than {most:,} bytes."
            raise SkillvisorError("limit_exceeded", message, "Ask for less, or raise `result_bytes` under [runtime].")
        if (now := time.monotonic()) > self._deadline:
            raise TimeoutError("timed out")
        if now - self._checked > _CHECK_SECONDS:
            self._checked = now
            self._context.check()


def _prepare(context: Context, given: Mapping[str, Any]) -> Action:
    url, method = urls.parse(given["url"]), given.get("method", "GET")
    headers = {name.lower(): value for name, value in given.get("headers", {}).items()}
    _request(method, url, headers)
    if any(map(_OVERRIDES.fullmatch, headers)) or _METHOD_IN_QUERY.search(url.query):
        raise UsageError("bad_parameters", "The request overrides its own method or path.", "Give them plainly.")
    if method in _SAFE_METHODS and given.get("body"):
        raise UsageError("bad_parameters", f"A {method} request has no body.", "Use POST.")
    keys = [
        f"secret.read:{credential.name}"
        for credential in secrets.available(context.workspace, context.rights)
        if network.matches(url.endpoint, credential.hosts)
    ]
    needs = [f"net.connect:{url.endpoint}", *(key for key in keys if not context.rights.lacking(key))]
    canonical = {"method": method, "url": str(url), "headers": headers, "body": given.get("body", "")}
    return actions.describe(_NAME, READ if method in _SAFE_METHODS else WRITE, needs, canonical, method, url.path)


def _run(context: Context, action: Action) -> Output:
    url, settings = urls.parse(action.parameters["url"]), sandbox_settings.read(context.workspace.config)
    credentials = [sandbox_settings.credential(settings, need.partition(":")[2]) for need in action.needs[1:]]
    spec = Spec(
        (),
        context.project,
        "",
        hosts=(str(url.endpoint),),
        private_addresses=settings.private_addresses,
        credentials=(*credentials, *_token_for(context, action, url, credentials)),
        quotas=sandbox_settings.quotas(settings, for_agent=False),
    )
    caller = _Caller(context, action.parameters["body"].encode())
    request = _request(action.operation, url, action.parameters["headers"])
    try:
        with closing(Egress(spec)) as egress:
            seconds = context.settings.tool_seconds
            exchange.forward(caller, request, request.target, url.endpoint, url.secure, egress, seconds)
    except (OSError, h11.ProtocolError) as error:
        cause = error if isinstance(error, OSError) else "it does not speak HTTP"
        raise SkillvisorError("unreachable", f"{url.endpoint} gave no answer: {cause}.", "Try again later.") from None
    # A redirect is only reported. Following it is a new action.
    return Output({"status": caller.status, "headers": caller.headers, "body": caller.content.decode(errors="replace")})


def _token_for(context: Context, action: Action, url: Url, keys: list[Credential]) -> list[Credential]:
    """For a server that takes the broker's tokens: one for this request's side effect, with its proof."""
    if not context.settings.resources or any(key.header.lower() == "authorization" for key in keys):
        return []
    from skillvisor.runtime.tokens import dpop, issuing

    found = issuing.resource_for(context.workspace, url)
    if not (found and (scopes := getattr(found[1], action.effect))):
        return []
    key, hosts = dpop.ProofKey(context.workspace.home.clock), (str(url.endpoint),)
    token = issuing.mint(context.workspace, context.workload.id, context.decision_id, found[0], scopes, key.thumbprint)
    proof = key.prove(action.operation, str(url), token.value)
    return [Credential("token", token.value, hosts, prefix="DPoP "), Credential("proof", proof, hosts, "DPoP", "")]


def _request(method: str, url: Url, headers: Mapping[str, str]) -> h11.Request:
    sent = {"user-agent": "skillvisor", **headers, "host": str(url.endpoint), "accept-encoding": "identity"}
    try:
        return h11.Request(method=method, target=url.target, headers=list(sent.items()))
    except (h11.LocalProtocolError, UnicodeError):
        raise UsageError("bad_parameters", "A header is not valid HTTP.", "Use one line of ASCII for each.") from None


HTTP_REQUEST = Tool(
    _NAME,
    "Send one HTTP request. Credentials are added for you; never put one in. Redirects are not followed.",
    parameters(
        {"url": text("An http:// or https:// URL.")},
        {
            "method": {"enum": [*_SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE"], "description": "GET by default."},
            "headers": {"type": "object", "additionalProperties": text("", 8192), "maxProperties": 32},
            "body": text("The request's body.", 16 * 1024 * 1024),
        },
    ),
    (READ, WRITE),
    _prepare,
    _run,
    with_any("net.connect"),
)
