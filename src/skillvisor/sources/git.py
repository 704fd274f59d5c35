"""Git remotes: one commit, its tree first and only the wanted blobs after that."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property, partial
from typing import NamedTuple

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.sources.git_program import Scratch
from skillvisor.sources.tree import IndexedTree, Kind

_KINDS: dict[str, Kind] = {"100755": "executable", "120000": "link", "160000": "submodule"}
_COMMIT = re.compile(r"[0-9a-f]{7,40}")
_LONGEST_LINK = 4096


class Target(NamedTuple):
    """`want` is what to fetch, and `follows` the branch or tag that updates will track."""

    want: str
    follows: str
    path: str


class GitTree(IndexedTree):
    def __init__(self, scratch: Scratch, revision: str) -> None:
        super().__init__()
        self.revision = revision
        self._scratch = scratch
        self._objects: dict[str, str] = {}
        self._links: list[str] = []
        self._sizes: dict[str, int] = {}
        for line in scratch.listing("ls-tree", "-r", "-z", revision).decode(errors="surrogateescape").split("\0")[:-1]:
            header, _, path = line.partition("\t")
            mode, _, self._objects[path] = header.split()
            self.index(path, _KINDS.get(mode, "file"))
            if mode == "120000":
                self._links.append(path)

    @cached_property
    def commit(self) -> bytes:
        return self._scratch.read_object(self.revision)

    def prefetch(self, paths: Iterable[str]) -> None:
        wanted = {self._objects[path] for path in paths} - self._sizes.keys()
        # A server that does not filter has sent everything already.
        if wanted and (missing := wanted - self._measure().keys()):
            self._scratch.fetch("--filter=blob:none", "--no-write-fetch-head", wants=sorted(missing))
            if missing - self._measure().keys():
                raise SkillvisorError("unreachable", f"{self._scratch.url} left files out.", "Try again.")

    def size(self, path: str) -> int:
        return self._sizes[self._objects[path]]

    def read(self, path: str) -> bytes:
        return self._scratch.read_object(self._objects[path])

    def link_target(self, path: str) -> str:
        if self._objects[path] not in self._sizes:
            self.prefetch(self._links)
        return self.read(path).decode(errors="surrogateescape") if self.size(path) <= _LONGEST_LINK else "/"

    def _measure(self) -> dict[str, int]:
        present = self._scratch.run("cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objectsize)")
        words = present.decode().split()
        self._sizes = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        return self._sizes


class Remote:
    """One remote, for the length of a command. Each commit is fetched once, however many references name it."""

    def __init__(self, url: str, timeout_seconds: int, cleanup: ExitStack) -> None:
        self._url = url
        self._new_scratch = partial(Scratch, url, timeout_seconds, cleanup)
        self._scratch = self._new_scratch()
        self._trees: dict[str, GitTree] = {}

    def probe(self, follows: str) -> str:
        """The commit that a branch or tag is at, or the default branch; nothing is downloaded."""
        return self._tips.get(self._ref_named(follows) or "", "") if follows else self._tips.get("HEAD", "")

    def target(self, rev: str, path: str, *, may_continue: bool = False) -> Target:
        """What `rev` means here. In a pasted URL a branch such as fix/typo runs on into `path`."""
        if rev in ("", "HEAD"):
            return Target("HEAD", "", path)
        if len(rev) == 40 and _COMMIT.fullmatch(rev.lower()):
            return Target(self._reachable(rev.lower()), "", path)
        segments = path.split("/") if may_continue and path else []
        for taken in range(len(segments), -1, -1):
            name = "/".join([rev, *segments[:taken]])
            if ref := self._ref_named(name):
                return Target(ref, name, "/".join(segments[taken:]) if taken else path)
        if _COMMIT.fullmatch(rev.lower()):
            return Target(self._reachable(rev.lower()), "", path)
        raise SkillvisorError(
            "not_found", f"{self._url} has no branch or tag {rev!r}.", f"List them with `git ls-remote {self._url}`."
        )

    def tree(self, want: str) -> GitTree:
        if want not in self._trees:
            scratch = self._new_scratch() if self._trees else self._scratch
            try:
                scratch.fetch("--depth=1", "--filter=blob:none", wants=[f"+{want}:refs/wanted"])
                fetched = "refs/wanted"
            except SkillvisorError:
                if not _COMMIT.fullmatch(want):
                    raise
                # Some servers hand out a commit only as part of a branch.
                scratch.fetch("--filter=blob:none", wants=_EVERY_BRANCH_AND_TAG)
                if want not in scratch.run("rev-list", "--all").decode().split():
                    raise
                fetched = want
            self._trees[want] = GitTree(scratch, scratch.run("rev-parse", f"{fetched}^{{commit}}").decode().strip())
        return self._trees[want]

    def _ref_named(self, name: str) -> str | None:
        # Only branches and tags are the publisher's: refs/pull/* holds anybody's commits.
        names = (f"refs/tags/{name}", f"refs/heads/{name}", name)
        return next((ref for ref in names if ref in self._tips and ref != "HEAD"), None)

    def _reachable(self, prefix: str) -> str:
        """Hosts serve a fork's commits under the parent's address, so being fetchable proves nothing."""
        if prefix in self._tips.values():
            return prefix
        matches = [commit for commit in self._history if commit.startswith(prefix)]
        if len(matches) > 1:
            raise SkillvisorError("ambiguous", f"Several commits start with {prefix}.", "Give all 40 digits.")
        if not matches:
            raise Refusal(
                "denied",
                f"No branch or tag of {self._url} reaches the commit {prefix}, so it may be a fork's.",
                "Add it from the repository that it was pushed to, or name a branch or tag.",
            )
        return matches[0]

    @cached_property
    def _tips(self) -> dict[str, str]:
        listed = self._scratch.run("ls-remote", "origin", "HEAD", "refs/heads/*", "refs/tags/*")
        pairs = (line.split("\t", 1) for line in listed.decode(errors="replace").split("\n") if "\t" in line)
        # The line for what a tag points at comes after the tag's own, and replaces it.
        tips = {name.removesuffix("^{}"): commit for commit, name in pairs}
        return {name: tips[name] for name in tips if name == "HEAD" or name.startswith(("refs/heads/", "refs/tags/"))}

    @cached_property
    def _history(self) -> list[str]:
        scratch = self._new_scratch()
        scratch.fetch("--filter=tree:0", wants=_EVERY_BRANCH_AND_TAG)
        return scratch.run("rev-list", "--all").decode().split()


_EVERY_BRANCH_AND_TAG = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
