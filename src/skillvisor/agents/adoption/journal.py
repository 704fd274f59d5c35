"""What an adoption is about to do, written down before it does any of it. The originals lie beside it.

Undoing compares this with the disk and so needs no record of progress.
"""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from skillvisor.errors import SkillvisorError
from skillvisor.state.files import write_atomically
from skillvisor.state.home import Home

LOCK = "the adoption of skills"
_FOLDER, _FILE = "adoptions", "journal.json"


class Move(Struct):
    """`backup` is relative to the journal's folder."""

    path: str
    backup: str
    digest: str


class Taken(Struct):
    """A skill that is taken over. `editable` is the folder that is made for it, which has `fingerprint`."""

    id: str
    digest: str
    project: str
    was_approved: bool
    is_native: bool
    editable: str = ""
    fingerprint: str = ""


class Edit(Struct):
    """A file that may be changed: its bytes before and after, or None where it is not there."""

    path: str
    before: bytes | None
    after: bytes | None = None


class Journal(Struct):
    number: int
    moves: list[Move]
    taken: list[Taken]
    edits: list[Edit]
    # Folders that were not there, innermost first.
    absent: list[str]


def folder_of(home: Home, number: int) -> str:
    return os.path.join(home.path, _FOLDER, str(number))


def write(home: Home, journal: Journal) -> None:
    folder = home.folder(_FOLDER, str(journal.number))
    write_atomically(os.path.join(folder, _FILE), msgspec.json.format(msgspec.json.encode(journal)), 0o600)


def read_all(home: Home) -> list[Journal]:
    """Oldest first."""
    journals = []
    for number in _numbers(home):
        if os.path.exists(path := os.path.join(folder_of(home, number), _FILE)):
            with open(path, "rb") as file:
                try:
                    journals.append(msgspec.json.decode(file.read(), type=Journal))
                except msgspec.DecodeError as error:
                    fix = "The original folders lie beside it. Put them back by hand, and delete it."
                    raise SkillvisorError("bad_file", f"{path} is damaged: {error}.", fix) from None
    return journals


def content_of(path: str) -> bytes | None:
    return Path(path).read_bytes() if os.path.isfile(path) else None


def next_number(home: Home) -> int:
    return max(_numbers(home), default=0) + 1


def _numbers(home: Home) -> list[int]:
    folder = os.path.join(home.path, _FOLDER)
    return sorted(int(name) for name in os.listdir(folder) if name.isdecimal()) if os.path.isdir(folder) else []
