"""A folder on this machine. Links are read as links, so what lies outside the folder is never opened."""

import os
from collections.abc import Mapping

from skillvisor.errors import SkillvisorError
from skillvisor.sources.tree import Kind, Tree


class FolderTree(Tree):
    def __init__(self, root: str) -> None:
        self._root = root
        self._children: dict[str, dict[str, Kind]] = {}

    def children(self, folder: str) -> Mapping[str, Kind]:
        if folder not in self._children:
            try:
                with os.scandir(os.path.join(self._root, folder)) as entries:
                    self._children[folder] = dict(sorted((entry.name, _kind(entry)) for entry in entries))
            except OSError as error:
                raise unreadable(error) from None
        return self._children[folder]

    def size(self, path: str) -> int:
        try:
            return os.lstat(os.path.join(self._root, path)).st_size
        except OSError as error:
            raise unreadable(error) from None

    def read(self, path: str) -> bytes:
        try:
            with open(os.path.join(self._root, path), "rb", buffering=0, opener=_open_no_link) as file:
                return file.read()
        except OSError as error:
            raise unreadable(error) from None

    def link_target(self, path: str) -> str:
        link = os.path.join(self._root, path)
        target = os.readlink(link)
        # An absolute link that lands inside the folder is as good as a relative one.
        if os.path.isabs(target) and target.startswith(os.path.join(self._root, "")):
            target = os.path.relpath(target, os.path.dirname(link))
        return target.replace(os.sep, "/")


def unreadable(error: OSError) -> SkillvisorError:
    code = "not_found" if isinstance(error, FileNotFoundError | NotADirectoryError) else "unreadable"
    message = f"Cannot read {os.path.normpath(error.filename or '')}: {error.strerror}."
    return SkillvisorError(code, message, "Check the path and its permissions.")


def _open_no_link(path: str, flags: int) -> int:
    """In case a file was swapped for a link or a pipe since it was listed."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))


def _kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_symlink():
        return "link"
    if entry.is_dir():
        return "folder"
    if not entry.is_file():
        return "special file"
    return "executable" if os.name == "posix" and entry.stat().st_mode & 0o100 else "file"
