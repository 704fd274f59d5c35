"""What git says about the folders that skills lie in."""

import os
import subprocess
from bisect import bisect_left
from functools import cache

from skillvisor.errors import SkillvisorError

_TIMEOUT_SECONDS = 60


class Repositories:
    """Asks each repository once."""

    def __init__(self) -> None:
        self._files: dict[str, list[str]] = {}
        self._top_of = cache(top_of)

    def is_tracked(self, path: str) -> bool:
        """Whether a repository around `path` tracks it or anything in it. No link may lie above it."""
        if not (top := self._top_of(os.path.dirname(path))):
            return False
        files, name = self.files(top), os.path.relpath(path, top).replace(os.sep, "/")
        exact, below = bisect_left(files, name), bisect_left(files, name + "/")
        return files[exact : exact + 1] == [name] or any(one.startswith(name + "/") for one in files[below : below + 1])

    def files(self, top: str) -> list[str]:
        if top not in self._files:
            self._files[top] = sorted(_git(top, "ls-files", "-z").split("\0"))
        return self._files[top]

    def bases_below(self, project: str) -> list[str]:
        """The folders of a monorepo that have tracked skills of their own."""
        parts = (name.partition("/.claude/skills/") for name in (self.files(project) if top_of(project) else ()))
        return sorted({os.path.join(project, folder) for folder, found, _ in parts if found})


def top_of(folder: str) -> str:
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            return ""
        folder = os.path.dirname(folder)
    return folder


def is_ignored(path: str) -> bool:
    folder = os.path.dirname(path)
    return bool(top_of(folder) and _git(folder, "check-ignore", "--", "./" + os.path.basename(path)))


def remote_of(clone: str) -> str:
    """The address as it was written, before any `insteadOf`."""
    return _git(clone, "config", "--file", ".git/config", "--get", "remote.origin.url").strip()


def _git(folder: str, *arguments: str) -> str:
    """Status 1 is how these commands say that there is nothing."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False
        )
        if done.returncode in (0, 1):
            return os.fsdecode(done.stdout)
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    raise SkillvisorError("git_failed", f"git cannot read {folder}: {cause}", "Make `git status` work there.")
