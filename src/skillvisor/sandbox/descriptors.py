"""Handing data and open files to a program that is about to start."""

import fcntl
import os
from collections.abc import Iterable, Sequence

_FIRST_FREE = 10
_PAGE = 4096


def holding(content: bytes) -> int:
    """A descriptor from which `content` can be read once. It never touches a disk."""
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        if len(content) > _PAGE:
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, len(content))
        file.write(content)
    return reader


def out_of_the_way(descriptor: int) -> int:
    """A copy whose number `arrange` will not need."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE)


def arrange(numbered: Sequence[int], kept: Iterable[int]) -> None:
    """Leave open only `numbered`, as 0, 1, 2 and so on, and `kept`. bubblewrap would pass on anything else."""
    for number, descriptor in enumerate([out_of_the_way(each) for each in numbered]):
        os.dup2(descriptor, number)
    first = len(numbered)
    for descriptor in sorted(kept):
        os.closerange(first, descriptor)
        os.set_inheritable(descriptor, True)
        first = descriptor + 1
    os.closerange(first, os.sysconf("SC_OPEN_MAX"))
