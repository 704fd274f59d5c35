"""The difference between two versions, file by file."""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from skillvisor.delivery import copies, origins, resolve
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.registry import catalogue, store
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.bundle import Bundle, make_bundle
from skillvisor.skill.reference import Reference
from skillvisor.trust.channels import CANDIDATE, SUPERSEDED

# difflib can take the square of this many lines. Past it, the differing stretch is shown whole.
_MOST_LINES = 4000


class FileChange(NamedTuple):
    """`change` is added, removed, changed or mode."""

    path: str
    change: str
    diff: str


class Diff(NamedTuple):
    id: str
    old: str
    new: str
    files: list[FileChange]


def diff(workspace: Workspace, text: str) -> Diff:
    """From the version in use to the named digest, else to local edits, else to the newest submission.

    With none of those, from the version before to the one in use.
    """
    reference = resolve.identify(workspace, text)
    in_use = resolve.chosen(workspace, reference.id) or resolve.known(workspace, text)
    history = catalogue.history(workspace.home, in_use.id)
    old: Bundle | None = stored(workspace, in_use)
    if reference.digest not in ("", in_use.digest):
        new = stored(workspace, resolve.known(workspace, text))
    elif in_use.standing == CANDIDATE:
        old, new = None, stored(workspace, in_use)
    elif waiting := origins.successor(workspace.home, in_use.id):
        new = stored(workspace, waiting)
    elif edited := _edits(workspace, in_use):
        new = edited
    elif history and history[0].digest != in_use.digest:
        new = stored(workspace, history[0])
    else:
        before = [one for one in history if one.standing == SUPERSEDED and one.approved_at < in_use.approved_at]
        new = stored(workspace, in_use)
        old = stored(workspace, max(before, key=lambda one: one.approved_at)) if before else new
    return Diff(in_use.id, old.digest if old else "", new.digest, compare(old, new))


def stored(workspace: Workspace, version: Version) -> Bundle:
    return make_bundle(store.read_files(workspace.home, version.digest), version.executables, workspace.limits)


def compare(old: Bundle | None, new: Bundle) -> list[FileChange]:
    old_files, old_programs = (old.files, old.executables) if old else ({}, ())
    changes = []
    for path in sorted(old_files.keys() | new.files.keys()):
        before, after = old_files.get(path), new.files.get(path)
        is_program = path in new.executables
        flipped = after is not None and is_program != (path in old_programs)
        mode = f"{path} is {'now' if is_program else 'no longer'} executable\n" if flipped else ""
        if before != after:
            change = "added" if before is None else "removed" if after is None else "changed"
            changes.append(FileChange(path, change, mode + "".join(_unified(path, before or b"", after or b""))))
        elif mode:
            changes.append(FileChange(path, "mode", mode))
    return changes


def _edits(workspace: Workspace, version: Version) -> Bundle | None:
    project = workspace.project
    if project and (path := copies.find(project, version.id)):
        bundle = copies.read(project, path, workspace.limits)
    elif ids.locate(version.id).kind == "folder":
        try:
            with workspace.sources() as sources:
                bundle = sources.fetch_one(Reference(version.id)).bundle
        except SkillvisorError:
            return None
    else:
        return None
    return bundle if bundle.digest != version.digest else None


def _unified(path: str, before: bytes, after: bytes) -> Iterator[str]:
    yield f"--- a/{path}\n+++ b/{path}\n"
    # A NUL alone does not make a file binary: a shell would still run it, and the reviewer must see it.
    if any(b"\0" in content and _is_undecodable(content) for content in (before, after)):
        yield f"Binary file: {len(before):,} bytes before, {len(after):,} after\n"
        return
    old, new = (
        [line + "\n" for line in content.decode(errors="backslashreplace").removesuffix("\n").split("\n") if content]
        for content in (before, after)
    )
    if old == new:
        yield "Only the final line end differs\n" if before and after else "The file is empty\n"
    elif max(len(old), len(new)) <= _MOST_LINES:
        yield from list(difflib.unified_diff(old, new))[2:]
    else:
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        old, new = old[start : len(old) - end], new[start : len(new) - end]
        yield f"@@ -{start + 1},{len(old)} +{start + 1},{len(new)} @@\n"
        yield from (sign + line for sign, lines in (("-", old), ("+", new)) for line in lines)


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (one, other) in pairs if one != other), min(len(old), len(new)))


def _is_undecodable(content: bytes) -> bool:
    return "\ufffd" in content.decode(errors="replace")
