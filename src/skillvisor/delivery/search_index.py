"""Keeping the search index level with the registry. The index is a cache: it holds nothing that cannot be rebuilt."""

import os
from _thread import RLock
from collections.abc import Iterator
from itertools import takewhile

from skillvisor.errors import Refusal
from skillvisor.registry import catalogue, store
from skillvisor.router.index import FORMAT, Index, is_index_failure
from skillvisor.router.profile import Removal, Skill
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.state.database import StorageError
from skillvisor.state.files import remove_tree
from skillvisor.state.home import Home
from skillvisor.state.locks import exclusive
from skillvisor.trust.channels import CANDIDATE, REMOVED

_LARGE_BATCH = 2000

_open: dict[str, Index] = {}
_turn = RLock()


def current(home: Home) -> Index:
    """The index, with every change that the registry has committed."""
    mark = _mark(home)
    if (index := _open.get(home.path)) and index.mark == mark:
        return index
    with _turn:
        index = _read(home)
        if index is None or index.mark != mark:
            index = _write(home, from_nothing=False)
        _open[home.path] = index
    return index


def rebuild(home: Home) -> Index:
    with _turn:
        index = _open[home.path] = _write(home, from_nothing=True)
    return index


def _folder(home: Home) -> str:
    return os.path.join(home.folder("search"), FORMAT)


def _read(home: Home) -> Index | None:
    try:
        return Index.open(_folder(home))
    except BaseException as error:
        if not is_index_failure(error):
            raise
        return None


def _write(home: Home, *, from_nothing: bool) -> Index:
    folder = _folder(home)
    try:
        with exclusive(home, "the search index"):
            # Whoever held the lock may have done the work.
            mark, index = _mark(home), None if from_nothing else _read(home)
            if index and index.mark == mark:
                return index
            if index is None or not _is_in_history(home, index.mark):
                remove_tree(folder)
                index = Index(home.folder("search", FORMAT))
            start, end = _position(index.mark), _position(mark)
            index.update(_changes(home, start, end), mark, threads=2 if end - start > _LARGE_BATCH else 1)
            return index
    except BaseException as error:
        if not is_index_failure(error):
            raise
        fix = "Check that the disk has room and that you may write there, then run `skillvisor search --rebuild`."
        raise StorageError("index_failed", f"The search index {folder} cannot be written: {error}", fix) from error


def _mark(home: Home) -> str:
    """Names the registry's last change."""
    rows = home.db.query("SELECT changed, digest FROM versions ORDER BY changed DESC LIMIT 1")
    return f"{rows[0][0]} {rows[0][1]}" if rows else "0"


def _position(mark: str) -> int:
    return int(mark.partition(" ")[0] or 0)


def _is_in_history(home: Home, mark: str) -> bool:
    """False after the database was replaced, or put back from an older backup, and for a mark that was damaged."""
    if not mark.partition(" ")[0].isdecimal():
        return False
    position, digest = _position(mark), mark.partition(" ")[2]
    return not position or any(version.changed >= position for version in catalogue.with_digest(home, digest))


def _changes(home: Home, start: int, end: int) -> Iterator[Skill | Removal]:
    # A row that changes meanwhile moves past `end`, and is left for next time.
    for version in takewhile(lambda version: version.changed <= end, catalogue.changed_since(home, start)):
        if version.standing == REMOVED:
            yield Removal(version.key, version.digest)
        else:
            identity = version.changed, version.key, version.digest, version.name, version.description
            text = text_of(home, version.digest) or version.description
            yield Skill(*identity, text, version.standing == CANDIDATE, version.manual_only)


def text_of(home: Home, digest: str) -> str:
    """SKILL.md, or nothing if its bytes are not here: a search never downloads, and never stops for one skill."""
    if store.is_paged_out(home, digest):
        return ""
    try:
        return store.read_files(home, digest, (SKILL_FILE,))[SKILL_FILE].decode("utf-8-sig")
    except Refusal:
        return ""
