"""Finding skills in any tree of files and reading them out. Every source shares these rules."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.skill.bundle import Bundle, make_bundle
from skillvisor.skill.digest import SKILL_FILE, is_excluded
from skillvisor.skill.limits import Limits
from skillvisor.state.files import TEMPORARY_PREFIX

Kind = Literal["file", "executable", "folder", "link", "submodule", "special file"]
_MOST_LINK_HOPS = 40


class Tree(ABC):
    """Paths are relative to the top, which is "". No path given to a method passes through a link."""

    @abstractmethod
    def children(self, folder: str) -> Mapping[str, Kind]: ...

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def link_target(self, path: str) -> str: ...

    def prefetch(self, paths: Iterable[str]) -> None:  # noqa: B027
        """Get these files ready to be measured and read."""


class Node(NamedTuple):
    path: str
    kind: Kind


class Discovery(NamedTuple):
    skills: list[str]
    left_out: list[tuple[str, SkillvisorError]]


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def resolve(tree: Tree, path: str, start: str = "") -> Node | None:
    """What `path` leads to from the folder `start`, through any links; None if nothing is there."""
    here = Node(start, "folder")
    pending, hops, link = path.split("/")[::-1], 0, ""
    while pending:
        name = pending.pop()
        if here.kind != "folder":
            return None
        if name == "..":
            if not here.path:
                raise _bad_link(link or path, "leaves its source")
            here = Node(here.path.rpartition("/")[0], "folder")
        elif name not in ("", "."):
            kind = None if is_excluded(name) else tree.children(here.path).get(name)
            if kind is None:
                return None
            if kind != "link":
                here = Node(join(here.path, name), kind)
                continue
            link, hops = join(here.path, name), hops + 1
            pending += _link_steps(tree, link, hops)
    return here


def discover(tree: Tree, root: str, limits: Limits) -> Discovery:
    """The skills at or below `root`. A skill's own folders are not searched, and none is listed twice."""
    top = resolve(tree, root)
    found = Discovery([], [])
    if top is None or top.kind != "folder":
        return found
    # Links come last, so a skill that has a path of its own is listed under that one.
    folders, links, seen = [(root, top.path)], list[tuple[str, str]](), {top.path}
    while folders or links:
        is_link = not folders
        path, real = (folders or links).pop()
        try:
            limits.check("depth", path.count("/") - root.count("/"), repr(path))
            if is_link:
                target = resolve(tree, real)
                if target is None or target.kind != "folder" or target.path in seen or _holds(target.path, top.path):
                    continue
                real = target.path
            children = tree.children(real)
        except SkillvisorError as error:
            found.left_out.append((path, error))
            continue
        seen.add(real)
        if children.get(SKILL_FILE, "folder") != "folder":
            found.skills.append(path)
            continue
        found.left_out.extend((path, _misnamed(name)) for name in children if _is_misnamed(name, path == root))
        for name, kind in children.items():
            if kind in ("folder", "link") and _is_searched(name) and join(real, name) not in seen:
                (folders if kind == "folder" else links).append((join(path, name), join(real, name)))
    return Discovery(sorted(found.skills), found.left_out)


def plan(tree: Tree, skill: str, limits: Limits) -> dict[str, Node]:
    """Each file of the skill at `skill`, with the file that holds its bytes. Nothing but links is read."""
    top = resolve(tree, skill)
    files: dict[str, Node] = {}
    pending: list[tuple[str, tuple[str, ...]]] = [("", (top.path,))] if top and top.kind == "folder" else []
    folder_count = 0
    while pending:
        prefix, trail = pending.pop()
        folder_count += 1
        limits.check("depth", len(trail) - 1, repr(prefix))
        limits.check("files", folder_count - 1, "The skill's number of folders")
        for name, kind in tree.children(trail[-1]).items():
            if is_excluded(name, top_level=not prefix):
                continue
            path, real = join(prefix, name), join(trail[-1], name)
            node = resolve(tree, name, trail[-1]) if kind == "link" else Node(real, kind)
            if node is None:
                raise _bad_link(real, "points to nothing in its source")
            if node.kind in ("file", "executable"):
                files[path] = node
                limits.check("files", len(files), "The skill")
            elif node.kind != "folder":
                fix = "Replace it with ordinary files in the source."
                raise SkillvisorError("not_portable", f"{path!r} is a {node.kind}, which has no bytes to review.", fix)
            elif kind == "link" and any(_holds(node.path, folder) for folder in trail):
                raise _bad_link(real, "points to a folder that holds it")
            else:
                pending.append((path, (*trail, node.path)))
    return files


def read_bundle(tree: Tree, files: Mapping[str, Node], limits: Limits) -> Bundle:
    tree.prefetch(node.path for node in files.values())
    limits.check("skill_bytes", sum(tree.size(node.path) for node in files.values()), "The skill")
    contents = {path: tree.read(node.path) for path, node in files.items()}
    return make_bundle(contents, [path for path, node in files.items() if node.kind == "executable"], limits)


class IndexedTree(Tree):
    """A tree that is known from a flat list of its paths."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, Kind]] = {"": {}}

    def children(self, folder: str) -> Mapping[str, Kind]:
        return self._folders.get(folder, {})

    def index(self, path: str, kind: Kind) -> None:
        while path:
            folder, _, name = path.rpartition("/")
            known = self._folders.setdefault(folder, {}).get(name)
            if known == kind == "folder":
                return
            if known:
                fix = "Build the source again with one entry for each path."
                raise SkillvisorError("not_portable", f"The path {path!r} appears twice.", fix)
            self._folders[folder][name] = kind
            path, kind = folder, "folder"


def _link_steps(tree: Tree, link: str, hops: int) -> list[str]:
    if hops > _MOST_LINK_HOPS:
        raise _bad_link(link, "is part of a loop")
    target = tree.link_target(link)
    if target.startswith("/") or "\\" in target or target[1:2] == ":":
        raise _bad_link(link, "leaves its source")
    return target.split("/")[::-1]


def _holds(folder: str, path: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def _is_searched(name: str) -> bool:
    return not (is_excluded(name) or name == "__MACOSX" or name.startswith(TEMPORARY_PREFIX))


def _is_misnamed(name: str, was_asked_for: bool) -> bool:
    return was_asked_for and name.lower() in ("skill.md", "skill.md.txt") and name != SKILL_FILE


def _misnamed(name: str) -> SkillvisorError:
    return SkillvisorError("not_found", f"The folder has {name} but no {SKILL_FILE}.", f"Rename it to {SKILL_FILE}.")


def _bad_link(link: str, fault: str) -> SkillvisorError:
    fix = "Replace it with the files themselves, or add the folder that holds both ends."
    return SkillvisorError("bad_link", f"The link {link!r} {fault}.", fix)
