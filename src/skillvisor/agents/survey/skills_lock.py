"""The lock files of the `skills` installer: where it says that a skill came from. These are claims, not proof."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from hashlib import sha1, sha256
from typing import Any, NamedTuple

from skillvisor.agents import folders
from skillvisor.agents.survey.documents import read_document, table
from skillvisor.errors import SkillvisorError
from skillvisor.skill.bundle import Bundle
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.locators import parse_locator
from skillvisor.skill.reference import Reference

# The order that JavaScript's localeCompare gives to what is neither letter nor digit.
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


class Locked(NamedTuple):
    """`name` is that of the folder. `upstream` is None where the entry names nothing that can be fetched."""

    lock: str
    project: str
    name: str
    upstream: Reference | None
    hash: str


def path_of(project: str) -> str:
    if project:
        return os.path.join(project, "skills-lock.json")
    state = os.environ.get("XDG_STATE_HOME")
    return os.path.join(state, "skills", ".skill-lock.json") if state else folders.locate(".agents/.skill-lock.json")


def read(project: str) -> Iterator[Locked]:
    path = path_of(project)
    for name, given in table(read_document(path), "skills").items():
        entry = {key: value for key, value in table(given).items() if isinstance(value, str)}
        folder = re.sub(r"[^a-z0-9._]+", "-", name.lower()).strip(".-")
        recorded = entry.get("computedHash") or entry.get("skillFolderHash", "")
        yield Locked(path, project, folder, _upstream(name, entry), recorded)


def as_upstream(locator: str, rev: str = "") -> Reference | None:
    """An address that holds a credential does not parse, and so is never shown or kept."""
    with suppress(SkillvisorError):
        return Reference(parse_locator(locator, os.sep).id, rev=rev)
    return None


def is_as_installed(locked: Locked, bundle: Bundle) -> bool:
    if len(locked.hash) == 40:
        return _git_tree(bundle.files, bundle.executables).hex() == locked.hash
    paths = sorted((path for path in bundle.files if "node_modules" not in path.split("/")[:-1]), key=_collation)
    return sha256(b"".join(path.encode() + bundle.files[path] for path in paths)).hexdigest() == locked.hash


def as_installed(upstream: Bundle) -> dict[str, str]:
    """The hashes of the files that the installer would have copied."""
    return {
        path: content_hash
        for path, content_hash in upstream.hashes.items()
        if not {"metadata.json", "__pypackages__"} & set(path.split("/"))
    }


def _upstream(name: str, entry: Mapping[str, Any]) -> Reference | None:
    kind, source, rev = entry.get("sourceType"), entry.get("source", ""), entry.get("ref", "")
    url = entry.get("sourceUrl") or source
    if kind == "well-known":
        site = url if "://" in url else f"https://{url}"
        return as_upstream(f"{site.partition('/.well-known/')[0]}#{name}")
    if kind not in ("github", "gitlab", "git") or "skillPath" not in entry:
        return None
    path = entry["skillPath"].replace("\\", "/").removesuffix(SKILL_FILE).strip("/")
    if kind == "github" and re.fullmatch(r"[\w.-]+/[\w.-]+", source):
        url = f"https://github.com/{source}"
    return as_upstream(f"git+{url}#{path}", rev)


def _collation(path: str) -> tuple[list[int], str]:
    weights = [_PUNCTUATION.find(one) - len(_PUNCTUATION) if one in _PUNCTUATION else ord(one) for one in path.lower()]
    return weights, path.swapcase()


def _git_tree(files: Mapping[str, bytes], executables: Collection[str], prefix: str = "") -> bytes:
    def object_id(kind: bytes, content: bytes) -> bytes:
        return sha1(b"%s %d\0%s" % (kind, len(content), content), usedforsecurity=False).digest()

    names = {"".join(path[len(prefix) :].partition("/")[:2]) for path in files if path.startswith(prefix)}
    entries = [
        b"40000 %s\0%s" % (name[:-1].encode(), _git_tree(files, executables, prefix + name))
        if name.endswith("/")
        else b"%s %s\0%s"
        % (
            b"100755" if prefix + name in executables else b"100644",
            name.encode(),
            object_id(b"blob", files[prefix + name]),
        )
        for name in sorted(names)
    ]
    return object_id(b"tree", b"".join(entries))
