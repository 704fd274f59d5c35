"""What nodes call, the event stream, and the work that keeps the published tree and its listeners current."""

import asyncio
import json
import logging
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated, NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from skillvisor.audit import reading, retention
from skillvisor.audit.settings import LogSettings
from skillvisor.clock import parse_duration
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.fleet import following, forwarding, ledger, nodes, otlp, publishing
from skillvisor.fleet.joining import ENROL_PATH
from skillvisor.fleet.syncing import ACKNOWLEDGE_PATH
from skillvisor.fleet.watching import NOTICES_PATH
from skillvisor.registry.mirror.remote import HEARTBEAT_SECONDS
from skillvisor.server.access import Caller, Unauthenticated
from skillvisor.server.feed import Feed
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.server.app import Server

router = Router()
_POLL_SECONDS = 0.05
_EVENT_POLL_SECONDS = 0.25
# A stream ends after about this long, so that its credential is checked again.
_STREAM_SECONDS = 600
_CHORE_SECONDS = 5
_MOST_TYPES = 50
_UNBUFFERED = {"X-Accel-Buffering": "no"}
_Number = Annotated[int, Meta(ge=0, le=2**62)]
_log = logging.getLogger("skillvisor.server")


class Enrolment(Struct):
    token: Text
    name: Text
    public_key: Text
    credential_hash: Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]


class Signed(Struct):
    envelope: Text


class Batch(Struct):
    events: Annotated[list[forwarding.Forwarded], Meta(max_length=forwarding.BATCH)]


class File(Struct):
    name: Text


class After(Struct):
    after: _Number = 0


class Subscription(Struct):
    after: _Number = 0
    type: list[Text] = []
    follow: bool = False


class Taken(NamedTuple):
    stored: int


_feeds: "WeakKeyDictionary[Server, Feed]" = WeakKeyDictionary()


@router.authenticator("Node")
def recognise(home: Home, credential: str, request: Request) -> Caller:
    if (node := nodes.authenticate(home, credential)) is None:
        fix = "Ask the registry's owner for an invitation, and run `skillvisor join URL TOKEN`."
        raise Unauthenticated("unauthenticated", "This machine is not enrolled, or was removed.", fix)
    return Caller(f"node:{node.id}", "node")


@router.post(ENROL_PATH, "public")
def enrol(call: Call, given: Enrolment) -> nodes.Enrolled:
    """Enrol a machine with a one-time invitation. From then on it sends `Authorization: Node <credential>`."""
    try:
        return nodes.enrol(call.home, given.token, given.name, given.public_key, given.credential_hash)
    except Refusal as refusal:
        if refusal.code != "denied":
            raise
        raise Unauthenticated("unauthenticated", refusal.message, refusal.fix) from None


@router.post(ACKNOWLEDGE_PATH, "sync")
async def acknowledge(call: Call, given: Signed) -> Taken:
    """A node's signed word that every withdrawal up to a publication is in force there."""
    await _feed(call.server).acknowledge(_node(call), given.envelope)
    return Taken(1)


@router.post(forwarding.PATH, "sync", cost=5, body_bytes=4 << 20)
def take_events(call: Call, given: Batch) -> Taken:
    """A node's security events. One that was sent before is not stored again."""
    return Taken(forwarding.receive(call.home, _node(call), given.events))


@router.get(NOTICES_PATH, "sync")
async def listen(call: Call, given: After) -> Response:
    """A signed notice on a line for each publication, with the withdrawals since the one before."""
    return StreamingResponse(_notices(call.server, given.after), headers=_UNBUFFERED, media_type="application/jsonl")


@router.get("/v1/registry/metadata/{name}", "read")
def read_metadata(call: Call, given: File) -> Response:
    """TUF metadata."""
    is_heartbeat = given.name == "timestamp.json"
    return _file(publishing.heartbeat(call.home) if is_heartbeat else ledger.read(call.home, f"metadata/{given.name}"))


@router.get("/v1/registry/targets/{name}", "read")
def read_target(call: Call, given: File) -> Response:
    """The issuers, policy and offline limits."""
    return _file(ledger.read(call.home, f"targets/{given.name}"))


@router.get("/v1/registry/targets/pages/{name}", "read")
def read_page(call: Call, given: File) -> Response:
    """A page of the catalogue."""
    return _file(ledger.read(call.home, f"targets/pages/{given.name}"))


@router.get("/v1/registry/skills/{name}", "read")
def read_bundle(call: Call, given: File) -> Response:
    """An approved skill's files, as `<hex digest>.zip`."""
    return _file(publishing.bundle(call.home, "sha256:" + given.name.removesuffix(".zip")))


@router.get("/v1/events", "audit", cost=10)
async def stream_events(call: Call, given: Subscription) -> Response:
    """The log as CloudEvents in server-sent events. Resume with `after` or Last-Event-ID; `follow` waits for more."""
    if len(given.type) > _MOST_TYPES:
        raise UsageError("usage", f"More than {_MOST_TYPES} types were asked for.", "Leave `type` out to get all.")
    last = call.request.headers.get("last-event-id", "")
    after = int(last) if last.isascii() and last.isdecimal() and len(last) < 19 else given.after
    events = _events(call.server, reading.Filter(given.type), after, given.follow)
    return StreamingResponse(events, headers=_UNBUFFERED, media_type="text/event-stream")


@router.background
async def publish(server: "Server") -> None:
    feed = _feed(server)
    await run_in_threadpool(ledger.remember, server.home, "url", server.url)
    last = None
    while not server.stopping.is_set():
        # The second is part of it, so that an edited policy is noticed too.
        if (pulse := (await run_in_threadpool(publishing.pulse, server.home), int(time.monotonic()))) != last:
            last, publication = pulse, await run_in_threadpool(publishing.publish, server.home)
            if publication != feed.publication:
                feed.announce(publication)
        await asyncio.sleep(_POLL_SECONDS)
    feed.announce(feed.publication)


@router.background
async def follow_upstream(server: "Server") -> None:
    def follow(home: Home) -> None:
        every = home.config().registry.follow_every
        if every and ledger.claim_turn(home, "follow", parse_duration(every)):
            for failure in following.follow(Workspace(home, is_global=True, door="follow")).failed:
                _log.warning("%s", failure.error)

    await _repeat(server, follow)


@router.background
async def tend_log(server: "Server") -> None:
    def tend(home: Home) -> None:
        if ledger.claim_turn(home, "prune", 3600):
            retention.prune(home)
        if (endpoint := home.config().section("log", LogSettings).otlp) and ledger.claim_turn(home, "otlp", 4):
            otlp.export(home, endpoint)

    await _repeat(server, tend)


async def _repeat(server: "Server", chore: Callable[[Home], None]) -> None:
    while True:
        await asyncio.sleep(_CHORE_SECONDS)
        await run_in_threadpool(chore, server.home)


async def _notices(server: "Server", since: int) -> AsyncIterator[str]:
    feed, told = _feed(server), 0
    end = time.monotonic() + _STREAM_SECONDS * random.uniform(0.5, 1.5)
    while not server.stopping.is_set() and time.monotonic() < end:
        if (publication := feed.publication) != told:
            try:
                yield await feed.notice(min(since, publication), publication) + "\n"
            except SkillvisorError:
                return
            since = told = publication
            continue
        try:
            async with asyncio.timeout(HEARTBEAT_SECONDS):
                await feed.moved.wait()
        except TimeoutError:
            yield "\n"


async def _events(server: "Server", wanted: reading.Filter, after: int, follow: bool) -> AsyncIterator[str]:
    def next_page() -> tuple[str, int]:
        newest, source = server.home.db.value("SELECT MAX(seq) FROM events") or 0, reading.source_of(server.home)
        records = list(islice(reading.records(server.home, wanted, after), 2000))
        text = "".join(f"id: {one.seq}\ndata: {json.dumps(reading.cloud_event(one, source))}\n\n" for one in records)
        return text, records[-1].seq if records else max(after, newest)

    end = time.monotonic() + _STREAM_SECONDS
    with suppress(SkillvisorError):
        while not (server.stopping.is_set() or (follow and time.monotonic() > end)):
            text, after = await run_in_threadpool(next_page)
            if text:
                yield text
            elif follow:
                await asyncio.sleep(_EVENT_POLL_SECONDS)
            else:
                return


def _feed(server: "Server") -> Feed:
    return _feeds.get(server) or _feeds.setdefault(server, Feed(server.home))


def _node(call: Call) -> str:
    return call.caller.name.removeprefix("node:")


def _file(content: bytes | None) -> Response:
    if content is None:
        raise SkillvisorError("not_found", "The published tree has no such file.", "Run `skillvisor sync`.")
    return Response(content, media_type="application/octet-stream")
