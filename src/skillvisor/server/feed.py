"""One replica's line to its nodes: a notice is signed once for all of them, and their answers are stored together."""

import asyncio

from starlette.concurrency import run_in_threadpool

from skillvisor.errors import Refusal
from skillvisor.fleet import nodes, publishing
from skillvisor.state.home import Home

_MOST_NOTICES = 256
_LARGEST_BATCH = 500


class Feed:
    def __init__(self, home: Home) -> None:
        self.publication = 0
        self.moved = asyncio.Event()
        self._home = home
        self._signing, self._storing = asyncio.Lock(), asyncio.Lock()
        self._notices: dict[tuple[int, int], str] = {}
        self._waiting: list[tuple[str, str, asyncio.Future[Exception | None]]] = []

    def announce(self, publication: int) -> None:
        self.publication, self._notices = publication, {}
        self.moved.set()
        self.moved = asyncio.Event()

    async def notice(self, since: int, publication: int) -> str:
        async with self._signing:
            if len(signed := self._notices) > _MOST_NOTICES:
                signed.clear()
            if (since, publication) not in signed:
                signed[since, publication] = await run_in_threadpool(publishing.notice, self._home, since, publication)
            return signed[since, publication]

    async def acknowledge(self, node: str, envelope: str) -> None:
        """Return once it is committed. Whoever gets the turn stores all that are waiting."""
        outcome: asyncio.Future[Exception | None] = asyncio.Future()
        self._waiting.append((node, envelope, outcome))
        async with self._storing:
            while not outcome.done():
                await self._store_batch()
        if error := outcome.result():
            raise error

    async def _store_batch(self) -> None:
        batch = self._waiting[:_LARGEST_BATCH]
        errors: list[Refusal | None] | list[Exception]
        try:
            errors = await run_in_threadpool(nodes.acknowledge, self._home, [one[:2] for one in batch])
        except Exception as fault:
            errors = [fault] * len(batch)
        del self._waiting[: len(batch)]
        for (_, _, outcome), error in zip(batch, errors, strict=True):
            outcome.set_result(error)
