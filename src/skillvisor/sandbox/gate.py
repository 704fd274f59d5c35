"""Which of a run's changes may reach the project, and putting those there."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from skillvisor.sandbox import paths
from skillvisor.sandbox.spec import Change, Outcome, Spec, Withheld
from skillvisor.state.files import temporary_name

NOT_GRANTED = "no write was granted there"
_CONFLICT = "it was changed outside the sandbox during the run"


def review(
    spec: Spec, outcome: Outcome, policy: Callable[[Change], str] = lambda _: ""
) -> tuple[list[Change], list[Withheld]]:
    """Split the changes into those that may be applied and those that may not. `policy` can give one more reason."""
    off_limits = _off_limits(spec)
    passed, withheld = [], []
    # A folder that stays cannot be deleted or replaced, and nothing can be put in one that does not come.
    staying: set[str] = set()
    for change in outcome.changes:
        reason = (
            _objection(change, spec, off_limits)
            or policy(change)
            or _conflict(change, spec.project, outcome.started_ns)
        )
        if not reason and (change.path in staying or any(each in staying for each in _new_parents(change, spec))):
            reason = "it depends on a change that was withheld"
        if reason:
            withheld.append(Withheld(change, reason))
            staying.update([change.path, *_parents(change.path)] if change.action == "deleted" else [change.path])
        else:
            passed.append(change)
    return passed, withheld


def apply(changes: Iterable[Change], project: str) -> list[Withheld]:
    """Make the changes in order, each file atomically. Returns those that the file system refused."""
    failed = []
    for change in changes:
        path = os.path.join(project, change.path)
        try:
            if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
                failed.append(Withheld(change, "a link lies on the way to it"))
            elif change.action == "deleted":
                (os.rmdir if change.kind == "folder" else os.unlink)(path)
            else:
                _place(change, path)
        except OSError as error:
            failed.append(Withheld(change, str(error.strerror).lower()))
    return failed


def set_aside(withheld: Iterable[Withheld], folder: str) -> bool:
    """Keep the files that lost only to somebody's edit, and say whether there were any."""
    kept = [each.change for each in withheld if each.reason == _CONFLICT and each.change.digest]
    for change in kept:
        os.makedirs(os.path.dirname(os.path.join(folder, change.path)), exist_ok=True)
        shutil.copyfile(change.staged, os.path.join(folder, change.path))
    return bool(kept)


def forbids(spec: Spec, path: str) -> str:
    """Why no grant lets `path` be written, or nothing."""
    return _forbidden(os.path.join(spec.project, path), spec.project, _off_limits(spec))


def _off_limits(spec: Spec) -> list[str]:
    """What no name gives away: Skillvisor's own folders, and where the project's protected names link to."""
    places = [spec.state, *spec.hidden]
    for entry in os.scandir(spec.project):
        if paths.never_written(entry.name):
            places.append(entry.path)
            if entry.is_dir() and entry.name != ".git":
                places += [inner.path for inner in os.scandir(entry.path) if inner.is_symlink()]
    return [os.path.realpath(place) for place in places]


def _objection(change: Change, spec: Spec, off_limits: list[str]) -> str:
    full = os.path.join(spec.project, change.path)
    if reason := _forbidden(full, spec.project, off_limits):
        return reason
    on_the_way = (change.action, change.kind) == ("added", "folder")
    if not (paths.leads_to_grant if on_the_way else paths.is_granted)(change.path, spec.writable):
        return NOT_GRANTED
    if change.kind == "special":
        return "it is not a file, folder or link"
    if change.kind == "link" and change.action != "deleted":
        target = os.readlink(change.staged)
        # After a name, `..` could climb from wherever another new link leads.
        climbs_late = ".." in target.split("/")[os.path.normpath(target).split("/").count("..") :]
        reached = os.path.realpath(os.path.join(os.path.dirname(full), target))
        if climbs_late or not paths.is_within(reached, spec.project) or _forbidden(reached, spec.project, off_limits):
            return "it links to a place outside the project or a protected one"
    return ""


def _forbidden(full: str, project: str, off_limits: list[str]) -> str:
    if any(paths.is_within(full, place) for place in off_limits):
        return paths.never_written(os.path.relpath(full, project)) or "it is part of a protected folder or file"
    return paths.never_written(os.path.relpath(full, project))


def _conflict(change: Change, project: str, started_ns: int) -> str:
    with suppress(FileNotFoundError, NotADirectoryError):
        found = os.lstat(os.path.join(project, change.path))
        if found.st_ctime_ns > started_ns and not stat.S_ISDIR(found.st_mode):
            return _CONFLICT
    return ""


def _parents(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


def _new_parents(change: Change, spec: Spec) -> list[str]:
    return [parent for parent in _parents(change.path) if not os.path.isdir(os.path.join(spec.project, parent))]


def _place(change: Change, path: str) -> None:
    folder = os.path.dirname(path)
    owner = os.lstat(path if os.path.lexists(path) else folder)
    temporary = temporary_name(path)
    try:
        if change.kind == "folder":
            os.mkdir(temporary)
        elif change.kind == "link":
            os.symlink(os.readlink(change.staged), temporary)
        else:
            # No set-id bits, and no write access for others that the old file did not give.
            mode = os.stat(change.staged).st_mode & (0o755 | owner.st_mode & 0o022 * (change.action == "modified"))
            with open(change.staged, "rb") as staged, open(temporary, "xb") as file:
                os.fchmod(file.fileno(), mode)
                shutil.copyfileobj(staged, file)
        if os.geteuid() == 0:
            os.lchown(temporary, owner.st_uid, owner.st_gid)
        os.replace(temporary, path)
    except OSError:
        with suppress(OSError):
            (os.rmdir if change.kind == "folder" else os.unlink)(temporary)
        raise
