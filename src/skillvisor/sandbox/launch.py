"""Starts bubblewrap, and holds the command back until its limits and its network are in place."""

import json
import os
import resource
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from skillvisor.sandbox import descriptors
from skillvisor.sandbox.layout import SHELF, Layout
from skillvisor.sandbox.spec import Quotas

if TYPE_CHECKING:
    import socket

# The command's stderr arrives as 3, which keeps bubblewrap's complaints apart from it. The line written to 4 proves
# that the sandbox stands, and cannot be written once nobody is left to supervise it.
_START = 'echo >&4 && exec "$@" 2>&3 3>&- 4>&-'


class NotBuilt(Exception):
    """The sandbox could not be set up, so the command did not run."""


class Process:
    """A sandbox. Whatever it started ends with it."""

    def __init__(self, bwrap: str, layout: Layout, stdio: tuple[int, int, int], ports: Sequence[int]) -> None:
        """`listeners` accept the connections that the command makes to `ports`."""
        self.listeners: list[socket.socket] = []
        # The first process inside, by its number outside.
        self.pid = 0
        self._status: int | None = None
        with ExitStack() as own:
            with ExitStack() as handed_over:
                self.complaints, complain = os.pipe()
                started, start = os.pipe()
                reports, report = os.pipe()
                hold, release = os.pipe()
                for stack, ends in ((own, (started, reports, release)), (handed_over, (complain, start))):
                    for end in ends:
                        stack.callback(os.close, end)
                handed_over.callback(layout.close)
                layout.add("--info-fd", layout.pass_descriptor(report), "--block-fd", layout.pass_descriptor(hold))
                self._monitor = _start(bwrap, layout, (stdio[0], stdio[1], complain, stdio[2], start))
            try:
                self._release(layout, reports, release, ports)
                if not os.read(started, 1):
                    raise NotBuilt
            except (NotBuilt, OSError) as error:
                self.kill()
                complaint = os.read(self.complaints, 4096).decode(errors="replace")
                self.end()
                raise NotBuilt(complaint or str(error)) from None
            except BaseException:
                self.end()
                raise

    def _release(self, layout: Layout, reports: int, release: int, ports: Sequence[int]) -> None:
        report = b""
        while b"}" not in report:
            if not (piece := os.read(reports, 4096)):
                raise NotBuilt
            report += piece
        self.pid = json.loads(report)["child-pid"]
        if layout.user is None and not ports:
            _limit(self.pid, layout.spec.quotas)
        else:
            self.listeners = _prepare_from_inside(self.pid, layout.spec.quotas, ports)
        os.write(release, b"\n")

    def kill(self) -> None:
        # The monitor is not reaped yet, so its number is still ours. The first process inside is in its group.
        with suppress(ProcessLookupError):
            os.killpg(self._monitor, signal.SIGKILL)

    def end(self) -> int:
        """Returns the status, once no process is left that could still change a file."""
        if self._status is None:
            self.kill()
            status = os.waitstatus_to_exitcode(os.waitpid(self._monitor, 0)[1])
            self._status = status if status >= 0 else 128 - status
            os.close(self.complaints)
            while self.pid and self.is_alive():
                time.sleep(0.0005)
        return self._status

    def is_alive(self) -> bool:
        """The first process outlives all the others."""
        try:
            with open(f"/proc/{self.pid}/stat", "rb") as file:
                state, _, group = file.read().rpartition(b")")[2].split()[:3]
        except (OSError, ValueError):
            return False
        return state not in b"ZX" and int(group) == self._monitor


def _start(bwrap: str, layout: Layout, numbered: tuple[int, ...]) -> int:
    options = layout.pass_data(b"".join(os.fsencode(argument) + b"\0" for argument in layout.arguments))
    # A session of its own inside, so that Ctrl-C reaches the command and not bubblewrap.
    session = ("setsid", "--ctty", "--wait") if layout.spec.streams.interactive else ()
    command = [bwrap, "--args", options, "/bin/sh", "-c", _START, "sandbox", *session, *layout.spec.command]
    if layout.user is not None:
        from skillvisor.sandbox import kernel

    def become_bubblewrap() -> None:
        os.setsid()
        if layout.user is not None:
            kernel.leave_root(layout.user, layout.sources, SHELF, layout.must_own)
        # Python ignores these two, and a program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.chdir("/")
        descriptors.arrange(numbered, layout.descriptors)
        os.execve(bwrap, command, {})

    return _fork(become_bubblewrap, complaints=numbered[2])


def _fork(work: Callable[[], None], complaints: int) -> int:
    """`work` must import nothing and take no lock, since another thread may have held it."""
    if pid := os.fork():
        return pid
    try:
        os.dup2(complaints, 2)
        work()
        os._exit(0)
    except BaseException as error:
        os.write(2, str(error).encode(errors="replace"))
    finally:
        os._exit(1)


def _limit(pid: int, quotas: Quotas) -> None:
    """Set from outside after the user namespace exists, the process limit counts this sandbox alone."""
    for which, amount in (
        (resource.RLIMIT_NPROC, quotas.processes + 1),
        (resource.RLIMIT_DATA, quotas.memory_bytes),
        # A second late, so that the supervisor, which can name the cause, usually comes first.
        (resource.RLIMIT_CPU, quotas.cpu_seconds + 1),
        (resource.RLIMIT_FSIZE, max(quotas.write_bytes, quotas.scratch_bytes)),
        (resource.RLIMIT_CORE, 0),
    ):
        ceiling = resource.getrlimit(which)[1]
        limit = amount if ceiling == resource.RLIM_INFINITY else min(amount, ceiling)
        resource.prlimit(pid, which, (limit, limit))


def _prepare_from_inside(pid: int, quotas: Quotas, ports: Sequence[int]) -> "list[socket.socket]":
    """A child joins the sandbox's namespaces, where it may limit another user's process and open listeners."""
    from skillvisor.sandbox import kernel

    if ports:
        import socket

        ours, theirs = socket.socketpair()
    failures, fail = os.pipe()

    def prepare() -> None:
        kernel.join_network(pid)
        _limit(pid, quotas)
        for port in ports:
            inside = socket.create_server(("", port))
            socket.send_fds(theirs, [b"\n"], [inside.fileno()])

    child = _fork(prepare, fail)
    os.close(fail)
    with open(failures, "rb") as file:
        if os.waitpid(child, 0)[1]:
            raise NotBuilt(file.read1().decode())
    if not ports:
        return []
    with ours, theirs:
        listeners = [socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) for _ in ports]
    for listener in listeners:
        listener.set_inheritable(False)
    return listeners
