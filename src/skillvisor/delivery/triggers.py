"""`.autotrigger`: the lines that say which skills are resident. A project has one, and the home one for everywhere."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.delivery import copies
from skillvisor.delivery.project import Project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill import ids
from skillvisor.skill.locators import parse_locator
from skillvisor.skill.reference import Reference
from skillvisor.state.files import read_text, write_atomically

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

FILE = ".autotrigger"
_MOST_STARS = 6


class Cover(NamedTuple):
    """A directory line is any that does not name the skill exactly, and so could take in others."""

    line: str
    is_directory: bool


class Triggers:
    def __init__(self, workspace: Workspace, project: Project | None) -> None:
        self._workspace, self.project = workspace, project
        self.path = project.path(FILE) if project else os.path.join(workspace.home.path, FILE)
        self._text = read_text(self.path) or ""
        self.patterns: list[str] = []
        self.references: dict[str, Reference] = {}
        self.bad_lines: list[Failure] = []
        for line in dict.fromkeys(map(str.strip, self._text.split("\n"))):
            if line and not line.startswith("#"):
                try:
                    self._take(line)
                except SkillvisorError as error:
                    self.bad_lines.append(Failure(line, error))

    def cover(self, skill_id: str, *, once_saved: bool = False) -> Cover | None:
        """The line that turns this skill on, if any does; or that would `once_saved`."""
        if line := self._exact.get(ids.key_of(skill_id)):
            return Cover(line, is_directory=False)
        path = (
            self.project and self.patterns and (copies.disk_path if once_saved else copies.find)(self.project, skill_id)
        )
        by_pattern = self.cover_path(path) if path else None
        lines = (line for line, reference in self._directories if ids.is_within(skill_id, reference.id))
        return by_pattern or next((Cover(line, is_directory=True) for line in lines), None)

    def cover_path(self, path: str) -> Cover | None:
        """As in git, once a folder matches, no `!` line takes back anything below it."""
        names = path.lower().split("/")
        for depth in range(1, len(names) + 1):
            found = self._spec.check_file("/".join(names[:depth]))
            if found.include and found.index is not None:
                own = self._own_lines.get(path.lower())
                return Cover(own or self.patterns[found.index], is_directory=own is None)
        return None

    def reaches_any(self, line: str, skill_ids: Iterable[str]) -> bool:
        """Whether this line takes in one of these skills, even one that another line turns on first."""
        if reference := self.references.get(line):
            return any(ids.is_within(skill_id, reference.id) for skill_id in skill_ids)
        paths = (self.project and copies.find(self.project, skill_id) for skill_id in skill_ids)
        return any(_compile([line]).match_files(path.lower() for path in paths if path))

    def is_directory(self, reference: Reference) -> bool:
        """A remote collection needs its trailing slash, unless the project has a copy of it."""
        return reference.whole_directory or self.is_held_here(reference.id)

    def is_held_here(self, skill_id: str) -> bool:
        project = self.project
        return project is not None and os.path.isdir(f"{project.folder}/{copies.disk_path(project, skill_id)}")

    def idle_patterns(self, paths: list[str]) -> list[str]:
        """The patterns that match none of these skills."""
        lowered = [path.lower() for path in paths]
        positive = (line for line in self.patterns if not line.startswith("!"))
        return [line for line in positive if not any(_compile([line]).match_files(lowered))]

    def line_for(self, skill_id: str, *, is_collection: bool = False) -> str:
        """The line that `:install` writes: the disk path where the project has the folder, else @id."""
        project, end = self.project, "/" * is_collection
        path = project and (copies.disk_path(project, skill_id) if is_collection else copies.find(project, skill_id))
        if project and path and os.path.isdir(f"{project.folder}/{path}"):
            escaped = "".join("\\" + character if character in "*?[\\" else character for character in path)
            return ("/" if path[0] in "#!@ " else "") + escaped + end
        return "@" + ids.as_reference(project.spell(skill_id) if project else skill_id) + end

    def lines_naming(self, skill_id: str) -> set[str]:
        """The lines that name exactly this skill or collection."""
        key = ids.key_of(skill_id)
        lines = {line for line, reference in self.references.items() if ids.key_of(reference.id) == key}
        own = self.project and self._own_lines.get(copies.disk_path(self.project, skill_id).lower())
        return lines | ({own} if own else set())

    def rewrite(self, add: Iterable[str] = (), drop: Iterable[str] = ()) -> None:
        """Change the file and keep every other line. The caller holds the lock on its folder."""
        dropped = set(drop)
        lines = [line for line in self._text.split("\n") if line.strip() not in dropped]
        present = {line.strip() for line in lines}
        if lines[-1:] == [""]:
            lines.pop()
        text = "".join(f"{line}\n" for line in [*lines, *(line for line in dict.fromkeys(add) if line not in present)])
        if text != self._text:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            # The home's file may be a link into somebody's dotfiles. A project's never is.
            write_atomically(os.path.realpath(self.path), text.encode())

    def _take(self, line: str) -> None:
        project = self.project
        if line.startswith("@"):
            is_lead_in = line.startswith(("@skills:", "@workflow:"))
            reference = parse_locator(line if is_lead_in else line[1:], project.root if project else os.sep)
            if reference.is_bare and project:
                reference = reference._replace(id=f"{project.folder}/{reference.id}")
            if project and (path := project.relative(reference.id)):
                reference = reference._replace(id=copies.id_at(project, path))
            self.references[line] = reference._replace(whole_directory=line.endswith("/"))
        elif project is None:
            raise _bad_line("Outside a project there are no folders for a pattern to match.", "Write @ and the id.")
        # Patterns become regular expressions, whose time grows as a power of the number of stars.
        elif line.count("*") - line.count("**") > _MOST_STARS:
            raise _bad_line(f"The pattern has more than {_MOST_STARS} stars.", "Write a simpler one.")
        else:
            _compile([line])
            self.patterns.append(line)

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        return _compile(self.patterns)

    @cached_property
    def _own_lines(self) -> dict[str, str]:
        return {line.replace("\\", "").strip("/").lower(): line for line in self.patterns}

    @cached_property
    def _exact(self) -> dict[str, str]:
        return {ids.key_of(reference.id): line for line, reference in self.references.items()}

    @cached_property
    def _directories(self) -> list[tuple[str, Reference]]:
        return [(line, reference) for line, reference in self.references.items() if self.is_directory(reference)]


def lock_name(project: Project | None) -> str:
    return project.folder if project else f"the home's {FILE}"


def _compile(patterns: list[str]) -> "GitIgnoreSpec":
    import re

    from pathspec import GitIgnoreSpec

    try:
        # Only folders are ever matched, so a trailing slash adds nothing. Case is ignored, as other clients do.
        return GitIgnoreSpec.from_lines([line.lower().rstrip("/") or line for line in patterns], backend="simple")
    except (ValueError, re.error):
        raise _bad_line("The line is not a gitignore pattern.", "Correct or remove it.") from None


def _bad_line(message: str, fix: str) -> SkillvisorError:
    return SkillvisorError("bad_line", message, fix)
