"""The record of what was written to agents' own folders, and its withdrawal.

A record outlives its files, so that an agent which still remembers a withdrawn skill can be told why it is gone.
"""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import digest_listing, hash_bytes
from skillvisor.skill.ids import is_within
from skillvisor.state.files import TEMPORARY_PREFIX, remove_tree, write_tree
from skillvisor.state.home import Home


class Placed(NamedTuple):
    """A folder or a single file. `content` is the digest of what was written, where a single file has the path ""."""

    path: str
    project: str
    name: str
    id: str
    digest: str
    content: str


def everything(home: Home) -> list[Placed]:
    return _select(home, "1 = 1")


def at(home: Home, path: str) -> Placed | None:
    return next(iter(_select(home, "path = ?", path)), None)


def named(home: Home, name: str) -> list[Placed]:
    return _select(home, "name = ?", name)


def content_of(files: Mapping[str, bytes]) -> str:
    return digest_listing({path: hash_bytes(content) for path, content in files.items()})


def is_intact(placed: Placed, *, scrub: bool = True) -> bool:
    """Whether the files are exactly what was written. `scrub` deletes bytecode, which would run unreviewed."""
    hashes, pending = {}, [("", placed.path)]
    while pending:
        name, path = pending.pop()
        if os.path.basename(name) == "__pycache__":
            if scrub:
                remove_tree(path)
        elif os.path.islink(path):
            return False
        elif os.path.isdir(path):
            children = (child for child in os.listdir(path) if child != ".DS_Store")
            pending += [(f"{name}/{child}".lstrip("/"), os.path.join(path, child)) for child in children]
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                hashes[name] = hash_bytes(file.read())
        else:
            return False
    return digest_listing(hashes) == placed.content


def write(home: Home, placed: Placed, files: Mapping[str, bytes], executables: Collection[str] = ()) -> None:
    """Put the files where nothing is. The record comes first, so that a kill leaves no copy that cannot be found."""
    folder = os.path.dirname(placed.path)
    os.makedirs(folder, exist_ok=True)
    with home.db.transaction():
        forget(home, placed)
        home.db.query("INSERT INTO placed VALUES (?, ?, ?, ?, ?, ?)", *placed)
    staging, _ = _out_of_sight(placed.path)
    name = os.path.basename(placed.path)
    inside = {f"{name}/{path}".rstrip("/"): content for path, content in files.items()}
    programs = {f"{name}/{path}" for path in executables}
    try:
        write_tree(staging, inside, programs)
        for path in inside:
            os.chmod(os.path.join(staging, path), 0o555 if path in programs else 0o444)
        os.rename(os.path.join(staging, name), placed.path)
    finally:
        remove_tree(staging)


def withdraw(home: Home, digest: str, scopes: Collection[str] = ("*",)) -> None:
    """Take a digest out of every agent's folder. One copy that cannot be removed does not keep the others there."""
    stuck = []
    for placed in _select(home, "digest = ?", digest):
        if any(is_within(placed.id, scope) for scope in scopes):
            try:
                take_away(home, placed)
            except OSError as error:
                stuck.append(SkillvisorError.from_os(error).message)
    if stuck:
        # The stop must hold all the same, so this is no error. Hooks deny the copy, and the next refresh names it.
        from skillvisor.audit.log import Event, append

        append(home, Event("skill.failed", "", digest, {"code": "not_withdrawn", "causes": stuck}))


def take_away(home: Home, placed: Placed) -> str:
    """Remove the files. If somebody has edited them they are kept in the home, and that path is given."""
    if not os.path.lexists(placed.path):
        return ""
    if not is_intact(placed):
        import shutil

        kept = os.path.join(home.folder("set-aside", os.urandom(4).hex()), os.path.basename(placed.path))
        shutil.move(placed.path, kept)
        return kept
    _, aside = _out_of_sight(placed.path)
    remove_tree(aside)
    os.rename(placed.path, aside)
    remove_tree(aside)
    return ""


def forget(home: Home, placed: Placed) -> None:
    for leftover in _out_of_sight(placed.path):
        remove_tree(leftover)
    home.db.query("DELETE FROM placed WHERE path = ?", placed.path)


def _out_of_sight(path: str) -> tuple[str, str]:
    """Where a copy is on its way in and out: on the same disk, but where no agent takes half of one for a skill."""
    above = os.path.dirname(os.path.realpath(os.path.dirname(path)))
    name = os.path.join(above, TEMPORARY_PREFIX + hash_bytes(os.fsencode(path))[:16])
    return name + "-in", name + "-out"


def _select(home: Home, condition: str, *values: str) -> list[Placed]:
    return [Placed(*row) for row in home.db.query(f"SELECT * FROM placed WHERE {condition} ORDER BY path", *values)]
