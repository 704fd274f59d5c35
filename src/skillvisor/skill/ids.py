"""A skill's id: the name of where it comes from, in one spelling.

    gh:owner/repo/path    hub:owner/name    git+<url>#path    https://site#name    /folder    /archive.zip#path

An id is a name and never an identity; the digest is.
"""

import os
from functools import lru_cache
from typing import Literal, NamedTuple

Kind = Literal["gh", "hub", "git", "web", "archive", "folder"]
ARCHIVE_SUFFIXES = (".zip", ".skill", ".tar.gz", ".tgz")


class Location(NamedTuple):
    """`source` is the id of the repository, site, archive or folder, and `path` lies inside it."""

    kind: Kind
    source: str
    path: str


@lru_cache(maxsize=256)
def locate(skill_id: str) -> Location:
    if skill_id.startswith("gh:"):
        parts = skill_id.split("/", 2)
        return Location("gh", "/".join(parts[:2]), "".join(parts[2:]))
    if skill_id.startswith("hub:"):
        return Location("hub", skill_id, "")
    source, _, path = skill_id.partition("#")
    if skill_id.startswith("git+"):
        return Location("git", source, path)
    if source.lower().endswith(ARCHIVE_SUFFIXES):
        return Location("archive", source, path)
    if skill_id.startswith(("https://", "http://")):
        return Location("web", source, path)
    return Location("folder", skill_id, "")


def is_local(skill_id: str) -> bool:
    return os.path.isabs(skill_id)


def child_prefix(skill_id: str) -> str:
    """What the ids of the skills below `skill_id` start with."""
    kind, _, path = locate(skill_id)
    return skill_id.rstrip("/") + ("/" if path or kind in ("gh", "hub", "folder") else "#")


def child(skill_id: str, path: str) -> str:
    return child_prefix(skill_id) + path if path else skill_id


def sibling(skill_id: str, name: str) -> str | None:
    """The id that `../name/` means inside this skill, if that stays in its source."""
    kind, source, path = locate(skill_id)
    if kind in ("folder", "hub"):
        return f"{source.rpartition('/')[0]}/{name}"
    return child(source, f"{path.rpartition('/')[0]}/{name}".lstrip("/")) if path else None


def last_name(skill_id: str) -> str:
    kind, source, path = locate(skill_id)
    name = (path or source).replace(":", "/").rpartition("/")[2]
    suffixes = () if path else {"git": (".git",), "archive": ARCHIVE_SUFFIXES}.get(kind, ())
    return next((name[: -len(suffix)] for suffix in suffixes if name.lower().endswith(suffix)), name)


@lru_cache(maxsize=256)
def key_of(skill_id: str) -> str:
    """The form in which ids are compared. GitHub ignores case in owners and repositories, so policy must too."""
    if not skill_id.startswith("gh:"):
        return skill_id
    _, source, path = locate(skill_id)
    return child(source.lower(), path)


def is_within(skill_id: str, scope: str) -> bool:
    """Whether `scope`, which is `*` or an id, covers `skill_id`. `gh:acme` does not cover `gh:acme-labs/x`."""
    key, scope = key_of(skill_id), key_of(scope.removesuffix("/*").rstrip("/"))
    return scope in ("*", key) or key.startswith((scope + "/", scope + "#"))


def as_reference(skill_id: str) -> str:
    """`skill_id` written so that it parses back to itself and survives a prompt, where whitespace ends it."""
    if not skill_id.startswith(("gh:", "hub:")):
        return skill_id
    marker, _, path = skill_id.partition(":")
    return marker + ":" + "".join(_escaped(c) if c in "%:" or c.isspace() else c for c in path)


def _escaped(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode())
