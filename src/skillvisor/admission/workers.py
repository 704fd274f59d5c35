"""Runs a function over many items on all cores, in order and with bounded memory.

The workers are fresh interpreters that are started here. `multiprocessing` would either fork, which is unsafe in a
threaded server, or import the caller's main script again, which runs it again if it has no `__main__` guard.
"""

import gc
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough to keep the other workers busy while one has a very large item.
_ITEMS_AHEAD = 256
_BYTES_AHEAD = 32 * 1024 * 1024
# -P keeps the current folder, which may be the very skill under review, off the import path.
_COMMAND = (
    "-P",
    "-c",
    f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as w; w.serve()",
)


class _Worker:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._process: subprocess.Popen[bytes] | None = None

    def apply(self, item: object) -> Any:
        messages = [item]
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, *_COMMAND], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            messages[:0] = [path for path in sys.path if path], self._function
        assert self._process.stdin and self._process.stdout
        for message in messages:
            pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:
                pass


def serve() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    function = pickle.load(source)
    # Analysis makes many short-lived tuples and few cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(function(pickle.load(source)), sink, pickle.HIGHEST_PROTOCOL)
            sink.flush()


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], count: int, size_of: Callable[[Item], int]
) -> Iterator[tuple[Item, Result | None]]:
    """Each item with its result, or with None if its worker died."""
    workers = [_Worker(function) for _ in range(count)]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def apply(item: Item) -> Any:
        worker = idle.get()
        try:
            return worker.apply(item)
        except (EOFError, OSError, pickle.UnpicklingError):
            return worker.stop()
        finally:
            idle.put(worker)

    pending: deque[tuple[Item, Future[Result | None]]] = deque()
    threads, held = ThreadPoolExecutor(count), 0
    try:
        for item in items:
            pending.append((item, threads.submit(apply, item)))
            held += size_of(item)
            while len(pending) > _ITEMS_AHEAD or held > _BYTES_AHEAD:
                first, result = pending.popleft()
                held -= size_of(first)
                yield first, result.result()
        for first, result in pending:
            yield first, result.result()
    finally:
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()
