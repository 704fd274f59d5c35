"""Where publications go: a folder, or a branch of a git repository. Neither overwrites what was not published here."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Protocol

from skillvisor.assurance.settings import Destination
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.sources.git_program import Scratch
from skillvisor.state.files import write_atomically

_GIT_SECONDS = 300


class Outlet(Protocol):
    def location(self, name: str) -> str: ...

    def read(self, name: str) -> bytes | None:
        """What is there now under this name."""

    def deliver(self, files: Mapping[str, bytes], message: str, last_look: Callable[[], None]) -> None:
        """`last_look` is called just before anything becomes visible, and stops that by raising."""


def open_outlet(destination: Destination, cleanup: ExitStack) -> Outlet:
    return _Branch(destination, cleanup) if destination.branch else _Folder(destination.folder)


class _Folder:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(os.path.expanduser(folder))

    def location(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def read(self, name: str) -> bytes | None:
        if not os.path.lexists(path := self.location(name)):
            return None
        if os.path.islink(path) or not os.path.isfile(path):
            raise Refusal("would_overwrite", f"{path} is a link or a folder.", "Move it, or publish elsewhere.")
        with open(path, "rb") as file:
            return file.read()

    def deliver(self, files: Mapping[str, bytes], message: str, last_look: Callable[[], None]) -> None:
        last_look()
        os.makedirs(self._folder, exist_ok=True)
        for name, content in files.items():
            write_atomically(self.location(name), content)


class _Branch:
    """The commit is made in a scratch repository and pushed, so no work tree, hook or filter has a part in it."""

    def __init__(self, destination: Destination, cleanup: ExitStack) -> None:
        self._destination, self._ref = destination, f"refs/heads/{destination.branch}"
        self._scratch = Scratch(os.path.expanduser(destination.repository), _GIT_SECONDS, cleanup)
        self._git("check-ref-format", self._ref)
        listed = (line.split("\t") for line in self._git("ls-remote", "origin", self._ref).splitlines())
        self._parent = next((commit for commit, ref in listed if ref == self._ref), "")
        if self._parent:
            self._git("fetch", "--quiet", "--no-tags", "--depth=1", "origin", self._ref)
            self._parent = self._git("rev-parse", "FETCH_HEAD")

    def location(self, name: str) -> str:
        repository = re.sub(r"(?<=://)[^/]*@", "", self._destination.repository)
        return f"{repository}#{self._destination.branch}:{self._path(name)}"

    def read(self, name: str) -> bytes | None:
        entry = self._git("ls-tree", self._parent, "--", f":(literal){self._path(name)}") if self._parent else ""
        return self._scratch.run("cat-file", "-p", entry.split()[2]) if entry else None

    def deliver(self, files: Mapping[str, bytes], message: str, last_look: Callable[[], None]) -> None:
        self._git("read-tree", self._parent or "--empty")
        for name, content in files.items():
            blob = self._git("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
            self._git("update-index", "--add", "--cacheinfo", "100644", blob, self._path(name))
        author = ("-c", "user.name=Skillvisor", "-c", "user.email=skillvisor@localhost")
        parents = ("-p", self._parent) if self._parent else ()
        commit = self._git(*author, "commit-tree", *parents, self._git("write-tree"), stdin=message.encode())
        last_look()
        self._git("push", "--quiet", "origin", f"{commit}:{self._ref}")

    def _path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self._destination.folder, name)).lstrip("/")

    def _git(self, *arguments: str, stdin: bytes = b"") -> str:
        try:
            return self._scratch.run(*arguments, stdin=stdin).decode(errors="replace").strip()
        except SkillvisorError as error:
            if error.code != "unreachable":
                raise
            cause = error.message.partition(f"{self._scratch.url}: ")[2].strip(".") or "that is not a branch's name"
            fix = "Check the repository and your access. The branch must not be one that is checked out there."
            raise SkillvisorError(
                "not_delivered", f"git could not publish to {self.location('')}: {cause}.", fix
            ) from None
