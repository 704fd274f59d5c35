"""What a sandbox's processes use together. The kernel's own limits count each process alone."""

import os
from collections.abc import Iterator
from contextlib import suppress

from skillvisor.sandbox.spec import Quotas

_RESIDENT = (b"RssAnon:", b"RssShmem:", b"VmSwap:", b"VmPTE:")
_PROPORTIONAL = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")


class Meter:
    def __init__(self, pid: int, quotas: Quotas) -> None:
        self._proc = f"/proc/{pid}/root/proc"
        self._quotas = quotas
        # By process and start time. One that has ended keeps its last reading.
        self._ticks: dict[tuple[str, bytes], int] = {}

    def exceeded(self) -> str:
        """The name of a quota that is used up, or nothing."""
        processes = [name for name in os.listdir(self._proc) if name.isdigit()]
        reaped = 0
        for name in processes:
            if fields := self._read(f"{name}/stat").rpartition(b")")[2].split():
                self._ticks[name, fields[19]] = own = int(fields[11]) + int(fields[12])
                reaped += own + int(fields[13]) + int(fields[14])
        # The first sum misses processes too short to be seen, the second those that nobody waited for.
        if max(sum(self._ticks.values()), reaped) > self._quotas.cpu_seconds * os.sysconf("SC_CLK_TCK"):
            return "cpu_seconds"
        resident = dict(self._resident(processes))
        if sum(resident.values()) > self._quotas.memory_bytes:
            # Pages that forked processes share were counted once for each. The exact figure is slower to get.
            exact = (
                _total(self._read(f"{task}/smaps_rollup"), _PROPORTIONAL) or size for task, size in resident.items()
            )
            if sum(exact) > self._quotas.memory_bytes:
                return "memory_bytes"
        return ""

    def _resident(self, processes: list[str]) -> Iterator[tuple[str, int]]:
        for name in processes:
            with suppress(OSError):
                # The first thread may have ended, and then shows no memory.
                for thread in os.listdir(f"{self._proc}/{name}/task"):
                    if size := _total(self._read(f"{name}/task/{thread}/status"), _RESIDENT):
                        yield f"{name}/task/{thread}", size
                        break

    def _read(self, path: str) -> bytes:
        with suppress(OSError), open(f"{self._proc}/{path}", "rb") as file:
            return file.read()
        return b""


def _total(listing: bytes, names: tuple[bytes, ...]) -> int:
    return sum(int(line.split()[1]) * 1024 for line in listing.split(b"\n") if line.startswith(names))
