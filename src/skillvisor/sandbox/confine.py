"""One run from start to finish: build the sandbox, supervise the command, take the diff, destroy everything."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from skillvisor.sandbox import host, seccomp
from skillvisor.sandbox.channels import Channels
from skillvisor.sandbox.launch import NotBuilt, Process
from skillvisor.sandbox.layout import Layout
from skillvisor.sandbox.spec import Outcome, Spec
from skillvisor.sandbox.usage import Meter

if TYPE_CHECKING:
    from skillvisor.sandbox.proxy import Proxy
    from skillvisor.sandbox.staging import Stage

_TICK = 0.1
# Trying is the only sure test: besides bubblewrap 0.11, an overlay needs a file system that allows one.
OVERLAY_ATTEMPTS = (True, False)


@contextmanager
def confined(spec: Spec) -> Iterator[Outcome]:
    """Run the command to its end. The project is untouched; the changes can be applied until the block is left."""
    bwrap = host.check_possible(spec)
    os.makedirs(spec.state, mode=0o700, exist_ok=True)
    for overlay in OVERLAY_ATTEMPTS:
        with ExitStack() as cleanup:
            try:
                outcome = _Run(spec, cleanup, overlay).to_its_end(bwrap)
            except NotBuilt as failure:
                if overlay != OVERLAY_ATTEMPTS[-1]:
                    continue
                raise host.explain(str(failure)) from None
            yield outcome
            return


class _Run:
    def __init__(self, spec: Spec, cleanup: ExitStack, overlay: bool) -> None:
        self._spec, self._cleanup, self._overlay = spec, cleanup, overlay
        self._stage: Stage | None = None
        self._proxy: Proxy | None = None
        self._each_tick: Callable[[], None] = lambda: None

    def to_its_end(self, bwrap: str) -> Outcome:
        spec, layout = self._spec, self._lay_out()
        began = time.monotonic()
        with ExitStack() as running:
            channels = Channels(spec.streams, spec.quotas.output_bytes, layout.user)
            running.callback(channels.close)
            if spec.streams.interactive and spec.streams.stdin is not None:
                from skillvisor.sandbox.terminal import mirrored

                self._each_tick = running.enter_context(mirrored(spec.streams.stdin, channels.terminal))
            process = Process(bwrap, layout, channels.stdio, self._proxy.ports if self._proxy else ())
            running.callback(process.end)
            if self._proxy:
                running.callback(self._proxy.egress.close)
                self._proxy.start(process.listeners)
            interrupted = self._supervise(process, channels, began + spec.quotas.seconds)
            status = process.end()
        outcome = Outcome(
            status, interrupted, channels.stdout.result(), channels.stderr.result(), time.monotonic() - began
        )
        return self._complete(outcome)

    def _lay_out(self) -> Layout:
        spec = self._spec
        layout = Layout(spec, host.stand_in())
        self._cleanup.callback(layout.close)
        layout.add_system()
        layout.add_project(self._overlay)
        if spec.writable:
            from skillvisor.sandbox import staging

            self._stage = staging.Stage(spec, self._overlay)
            self._cleanup.callback(self._stage.destroy)
            self._stage.mount(layout)
        masked = layout.add_masks()
        layout.add_readable()
        layout.add_environment()
        if spec.hosts:
            from skillvisor.sandbox import proxy

            self._proxy = proxy.Proxy(spec)
            self._proxy.announce(layout)
        # Without an overlay, a socket that appears in the project would lead to a process outside.
        layout.add("--seccomp", layout.pass_descriptor(seccomp.open_filter(spec.state, unix_sockets=self._overlay)))
        layout.finish(masked)
        return layout

    def _supervise(self, process: Process, channels: Channels, deadline: float) -> str:
        """Why the run was cut short, or nothing."""
        # Passing on output blocks when our own reader stalls. That must not hold up the checks, so it has a thread.
        channels.start(process.complaints)
        meter = Meter(process.pid, self._spec.quotas)
        interrupted, pause = "", _TICK
        try:
            while not interrupted and not channels.wait(pause):
                began = time.monotonic()
                self._each_tick()
                if process.is_alive():
                    interrupted = "seconds" if began > deadline else self._reason_to_stop(meter)
                # Measuring a large tree is slow, and should not take a core for itself.
                pause = min(max(_TICK, 4 * (time.monotonic() - began)), 1.0)
        finally:
            process.kill()
            channels.wait()
        return interrupted or ("output_bytes" if channels.overflowed else "")

    def _reason_to_stop(self, meter: Meter) -> str:
        if self._spec.should_stop and self._spec.should_stop():
            return "stopped"
        if self._proxy and self._proxy.egress.exhausted:
            return self._proxy.egress.exhausted
        if self._stage and self._stage.is_over_quota():
            return "write_bytes"
        try:
            return meter.exceeded()
        except (FileNotFoundError, ProcessLookupError):
            return ""  # It has just ended.

    def _complete(self, outcome: Outcome) -> Outcome:
        if self._proxy:
            egress = self._proxy.egress
            outcome = outcome._replace(
                interrupted=outcome.interrupted or egress.exhausted,
                connections=egress.connections,
                sent_bytes=egress.sent,
                received_bytes=egress.received,
            )
        if self._stage and not outcome.interrupted:
            if self._stage.is_over_quota(finished=True):
                return outcome._replace(interrupted="write_bytes")
            return outcome._replace(changes=self._stage.changes(), started_ns=self._stage.started_ns)
        return outcome
