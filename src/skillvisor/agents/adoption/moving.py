"""Copying and moving folders exactly as they are, so that a kill at any point loses nothing."""

import errno
import os
import shutil
import stat
from hashlib import file_digest

from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.files import TEMPORARY_PREFIX, remove_tree


def copy(source: str, target: str) -> None:
    """Make `target` appear whole, with links, modes and times as in `source`."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    partial = leftover_of(target)
    remove_tree(partial)
    if os.path.islink(source):
        os.symlink(os.readlink(source), partial)
    else:
        shutil.copytree(source, partial, symlinks=True)
    os.rename(partial, target)


def move(source: str, target: str) -> None:
    """Also finishes a move that was cut short. `source` is deleted only when `target` is known to be the same."""
    if not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        try:
            os.rename(source, target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        copy(source, target)
        _flush(target)
    if not is_same(source, target):
        fix = "Move that out of the way, and run the command again."
        raise SkillvisorError("conflict", f"Something else is at {target} now, so {source} was kept.", fix)
    discard(source)


def discard(path: str) -> None:
    aside = leftover_of(path)
    remove_tree(aside)
    os.rename(path, aside)
    remove_tree(aside)


def leftover_of(path: str) -> str:
    """Where half a copy of `path` would be. The name is fixed, so that the next run can clear it away."""
    return os.path.join(os.path.dirname(path), TEMPORARY_PREFIX + hash_bytes(os.fsencode(path))[:16])


def is_same(one: str, other: str) -> bool:
    return fingerprint(one) == fingerprint(other)


def fingerprint(path: str) -> str:
    """Covers all that a folder holds, also what is no part of a skill's digest."""
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return "link " + hash_bytes(os.fsencode(os.readlink(path)))
    if stat.S_ISDIR(status.st_mode):
        listing = [(name, fingerprint(os.path.join(path, name))) for name in sorted(os.listdir(path))]
        return "folder " + hash_bytes(ascii(listing).encode())
    if not stat.S_ISREG(status.st_mode):
        return "special"
    with open(path, "rb") as file:
        return f"{status.st_mode & stat.S_IXUSR} {file_digest(file, 'sha256').hexdigest()}"


def _flush(root: str) -> None:
    """The original is about to be deleted from another disk."""
    for folder, _, names in os.walk(root) if os.name == "posix" and not os.path.islink(root) else ():
        for path in (folder, *(os.path.join(folder, name) for name in names)):
            if not os.path.islink(path):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
