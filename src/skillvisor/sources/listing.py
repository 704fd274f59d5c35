"""What a reference names in its source: one skill or several, counted before any is downloaded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress

from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.skill.limits import Limits
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import check_segment
from skillvisor.skill.urn import publisher_of
from skillvisor.sources.tree import Node, Tree, discover, join, plan, read_bundle, resolve

_LICENCE_NAMES = ("LICENSE", "LICENCE", "COPYING")
_LONGEST_LICENCE = 256 * 1024


class Listing(ABC):
    """`id` is what was asked for, and `skills` the ids at or below it."""

    id: str
    skills: list[str]
    left_out: list[Failure]

    @abstractmethod
    def describe(self, skills: Sequence[str]) -> list[str]:
        """A description of each, for a menu."""

    @abstractmethod
    def fetch(self, skills: Sequence[str]) -> Iterator[Fetched | Failure]:
        """Each skill in turn, so that only one need be in memory."""


class TreeListing(Listing):
    """`source` is the id of the top of the tree. `origin` holds the provenance that all of its skills share."""

    def __init__(
        self, tree: Tree, source: str, path: str, limits: Limits, origin: tuple[str, str, bytes] = ("", "", b"")
    ) -> None:
        self.tree, self._limits, self._origin = tree, limits, origin
        self._plans: dict[str, dict[str, Node] | Failure] = {}
        self._licence_paths: dict[str, list[str]] = {}
        self._licence_texts: dict[str, bytes] = {}
        found = discover(tree, path, limits)
        self.id = ids.child(source, path)
        self.left_out = [Failure(ids.child(source, folder), error) for folder, error in found.left_out]
        self._paths = {ids.child(source, folder): folder for folder in found.skills}
        self.skills = list(self._paths)

    def describe(self, skills: Sequence[str]) -> list[str]:
        nodes = {}
        for skill in skills:
            with suppress(SkillvisorError):
                node = resolve(self.tree, join(self._paths[skill], SKILL_FILE))
                if node and node.kind in ("file", "executable"):
                    nodes[skill] = node.path
        self.tree.prefetch(nodes.values())
        return [self._description(nodes[skill]) if skill in nodes else "" for skill in skills]

    def fetch(self, skills: Sequence[str]) -> Iterator[Fetched | Failure]:
        with suppress(SkillvisorError):
            self.tree.prefetch(self.paths_needed(skills))
        for skill in skills:
            files = self._plans.pop(skill, None) or self._plan(skill)
            if isinstance(files, Failure):
                yield files
                continue
            try:
                licences = self._licences(self._paths[skill])
                self.tree.prefetch(licences)
                bundle = read_bundle(self.tree, files, self._limits)
                texts = {path.rpartition("/")[2]: self._licence_text(path) for path in licences}
            except SkillvisorError as error:
                yield Failure(skill, error)
            else:
                yield Fetched(skill, publisher_of(skill), ids.last_name(skill), bundle, *self._origin, texts)

    def paths_needed(self, skills: Sequence[str]) -> Iterator[str]:
        for skill in skills:
            if skill not in self._plans:
                self._plans[skill] = self._plan(skill)
            if isinstance(files := self._plans[skill], dict):
                yield from (node.path for node in files.values())
                yield from self._licences(self._paths[skill])

    def _plan(self, skill: str) -> dict[str, Node] | Failure:
        path = self._paths[skill]
        try:
            for segment in path.split("/") if path else ():
                check_segment(skill, segment)
            return plan(self.tree, path, self._limits)
        except SkillvisorError as error:
            return Failure(skill.encode(errors="backslashreplace").decode(), error)

    def _description(self, path: str) -> str:
        try:
            self._limits.check("skill_bytes", self.tree.size(path), SKILL_FILE)
            return parse_frontmatter(self.tree.read(path), "", self._limits).description
        except SkillvisorError as error:
            return f"({error.message})"

    def _licences(self, path: str) -> list[str]:
        top = resolve(self.tree, path)
        folder = top.path if top else ""
        while folder:
            folder = folder.rpartition("/")[0]
            if paths := self._licences_in(folder):
                return paths
        return []

    def _licences_in(self, folder: str) -> list[str]:
        if folder not in self._licence_paths:
            self._licence_paths[folder] = [
                join(folder, name)
                for name, kind in self.tree.children(folder).items()
                if kind in ("file", "executable") and name.isprintable() and name.upper().startswith(_LICENCE_NAMES)
            ]
        return self._licence_paths[folder]

    def _licence_text(self, path: str) -> bytes:
        if path not in self._licence_texts:
            self._licence_texts[path] = self.tree.read(path) if self.tree.size(path) <= _LONGEST_LICENCE else b""
        return self._licence_texts[path]
