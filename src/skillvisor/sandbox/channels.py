"""The command's input and output. It never holds the caller's files or terminal, which it could reopen."""

import _thread
import os
import select
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256

from skillvisor.sandbox.spec import MIB, Output, Streams

_CHUNK = 64 * 1024
_FOREGROUND_CHECK_MS = 200


class Recorder:
    def __init__(self, listener: Callable[[bytes], None] | None) -> None:
        self._listener = listener
        self._head = bytearray()
        self._hash = sha256()
        self.size = 0

    def add(self, piece: bytes) -> None:
        self._head += piece[: MIB - len(self._head)]
        self._hash.update(piece)
        self.size += len(piece)
        if self._listener:
            self._listener(piece)

    def result(self) -> Output:
        return Output(bytes(self._head), self.size, "sha256:" + self._hash.hexdigest())


class Channels:
    """Pipes, or a terminal of the command's own."""

    def __init__(self, streams: Streams, quota: int, owner: int | None) -> None:
        self.stdout, self.stderr = Recorder(streams.stdout), Recorder(streams.stderr)
        self.overflowed = False
        self._quota = quota
        self._source = streams.stdin
        self._waiting = b""
        self._busy = _thread.allocate_lock()
        self._failure: Exception | None = None
        if streams.interactive:
            self.terminal, inner = os.openpty()
            self._input = os.dup(self.terminal)
            self._outputs = {os.dup(self.terminal): self.stdout}
            self.stdio = (inner, os.dup(inner), os.dup(inner))
        else:
            (stdin, self._input), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
            self._outputs = {out: self.stdout, err: self.stderr}
            self.stdio = (stdin, stdout, stderr)
        self._open = {self._input, *self._outputs, *self.stdio, *([self.terminal] if streams.interactive else [])}
        os.set_blocking(self._input, False)
        if owner is not None:
            # Or the command could not open /dev/stdout.
            for end in self.stdio:
                os.fchown(end, owner, owner)
        if self._source is None:
            self._close(self._input)

    def start(self, lifeline: int) -> None:
        """Pass data on in a thread, until all output has ended and nobody holds the other end of `lifeline`."""

        def pump() -> None:
            try:
                while not self.overflowed and self._pump(lifeline):
                    pass
            except Exception as error:
                self._failure = error
            finally:
                self._busy.release()

        self._close(*self.stdio)
        self._busy.acquire()
        # `threading` takes longer to import than a short command takes to run.
        _thread.start_new_thread(pump, ())

    def wait(self, seconds: float = -1) -> bool:
        """Whether the thread has ended within that time."""
        if ended := self._busy.acquire(timeout=seconds):
            self._busy.release()
            if failure := self._failure:
                self._failure = None
                raise failure
        return ended

    def close(self) -> None:
        self._close(*self._open)

    def _pump(self, lifeline: int) -> bool:
        poll = select.poll()
        for descriptor in self._outputs or [lifeline]:
            poll.register(descriptor, select.POLLIN)
        if self._waiting:
            poll.register(self._input, select.POLLOUT)
        elif self._source is not None and _is_ours_to_read(self._source):
            poll.register(self._source, select.POLLIN)
        for descriptor, _ in poll.poll(_FOREGROUND_CHECK_MS):
            if descriptor == lifeline:
                return bool(os.read(lifeline, _CHUNK))
            if descriptor in self._outputs:
                self._record(descriptor)
            else:
                self._feed()
        return True

    def _record(self, descriptor: int) -> None:
        piece = _read(descriptor)
        room = self._quota - self.stdout.size - self.stderr.size
        self.overflowed |= len(piece) > room
        try:
            self._outputs[descriptor].add(piece[:room])
        except BrokenPipeError:
            piece = b""  # Our reader left, as `head` does. The command finds out in the usual way.
        if not piece:
            del self._outputs[descriptor]
            self._close(descriptor)

    def _feed(self) -> None:
        if self._source is not None and not self._waiting:
            self._waiting = _read(self._source)
        try:
            if self._waiting:
                self._waiting = self._waiting[os.write(self._input, self._waiting) :]
                return
        except BlockingIOError:
            return
        except OSError:
            self._waiting = b""
        self._source = None
        self._close(self._input)

    def _close(self, *descriptors: int) -> None:
        for descriptor in self._open.intersection(descriptors):
            self._open.remove(descriptor)
            os.close(descriptor)


def _read(descriptor: int) -> bytes:
    # A terminal reports its end as an error.
    with suppress(OSError):
        return os.read(descriptor, _CHUNK)
    return b""


def _is_ours_to_read(descriptor: int) -> bool:
    """Reading the terminal from the background would stop this process, and with it the supervision."""
    with suppress(OSError):
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    return True
