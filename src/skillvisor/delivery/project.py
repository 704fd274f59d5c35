"""A project: the folder that holds `.atskills/`, or else the top of a git work tree."""

import os
from typing import NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.skill import ids
from skillvisor.state.files import read_text, write_atomically

FOLDER = ".atskills"
LOCK = "skillvisor.lock"


class Project(NamedTuple):
    root: str

    @property
    def folder(self) -> str:
        return f"{self.root}/{FOLDER}"

    @property
    def has_lock(self) -> bool:
        """Even a lock that pins nothing has a header."""
        lock = f"{self.folder}/{LOCK}"
        return os.path.exists(lock) and os.path.getsize(lock) > 0

    def path(self, name: str) -> str:
        """A path in `.atskills/`. A cloned repository must not lead us elsewhere through a link."""
        path = f"{self.folder}/{name}"
        if os.path.realpath(path) != os.path.abspath(path):
            fix = "Replace the link with what it points to."
            raise SkillvisorError("bad_link", f"{path} is a link, or lies behind one.", fix)
        return path

    def read(self, name: str, limit: int = 1024 * 1024) -> str:
        return read_text(self.path(name), limit) or ""

    def write(self, name: str, text: str) -> None:
        path = self.path(name)
        os.makedirs(self.folder, exist_ok=True)
        write_atomically(path, text.encode())

    def spell(self, skill_id: str) -> str:
        """The id as it is written down for every checkout: a folder in the project is `./path`."""
        inside = skill_id == self.root or skill_id.startswith(self.root + "/")
        return "." + skill_id[len(self.root) :] if inside else skill_id

    def identify(self, ref: str) -> str:
        """The inverse of `spell`."""
        return self.root + ref[1:] if ref == "." or ref.startswith("./") else ref

    def relative(self, skill_id: str) -> str | None:
        """The path under `.atskills/` of a folder that lies there."""
        return skill_id[len(self.folder) + 1 :] if ids.is_within(skill_id, self.folder) else None


def find_project(cwd: str) -> Project | None:
    repository, home = None, os.path.expanduser("~")
    folder = cwd
    while folder != (parent := os.path.dirname(folder)):
        if os.path.isdir(os.path.join(folder, FOLDER)):
            # One save in the home folder must not take the lock away from every repository below it.
            return repository if repository and folder == home else at(folder)
        # A repository of dotfiles does not make everything in the home folder one project.
        if repository is None and folder != home and os.path.exists(os.path.join(folder, ".git")):
            repository = at(folder)
        folder = parent
    return repository


def at(folder: str) -> Project:
    return Project(folder.replace(os.sep, "/"))
