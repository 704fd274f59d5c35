"""Where writes land until the gate has seen them: in an overlay, or in a copy where no overlay can be mounted."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest

from skillvisor.errors import Refusal
from skillvisor.sandbox import paths
from skillvisor.sandbox.layout import Layout
from skillvisor.sandbox.spec import MIB, Change, Kind, Spec

MAX_ENTRIES = 100_000
_BLOCK = 4096
_KINDS: dict[int, Kind] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}


class Stage:
    """A private folder whose `tree` mirrors the project's paths."""

    def __init__(self, spec: Spec, overlay: bool) -> None:
        self._spec = spec
        self._overlay = overlay
        runs = os.path.join(spec.state, "runs")
        os.makedirs(runs, exist_ok=True)
        self._folder, self._lock = _claim_folder(runs)
        self._tree = os.path.join(self._folder, "tree")
        self._anchors = _anchors(spec)
        # What was copied in, and the marks by which to tell that a copy was left alone.
        self._copied: dict[str, tuple[int, ...]] = {}
        self._copied_bytes = 0
        self.started_ns = os.stat(self._folder).st_ctime_ns

    def mount(self, layout: Layout) -> None:
        project, user = self._spec.project, layout.user
        for number, anchor in enumerate(self._anchors):
            os.makedirs(os.path.join(self._tree, anchor))
            upper = layout.source(self._folder, f"tree/{anchor}")
            if self._overlay:
                os.mkdir(f"{self._folder}/work{number}")
                layout.must_own = project
                work = layout.source(self._folder, f"work{number}")
                layout.add("--overlay-src", layout.source(project, anchor), "--overlay", upper, work)
                shown = [path for path in _entries(project, anchor) if _stays_read_only(project, path)]
            else:
                layout.add("--bind", upper)
                shown = self._copy(anchor)
            layout.add(layout.inside(anchor))
            for path in shown:
                layout.add("--ro-bind", layout.source(project, path), layout.inside(path))
        if user is not None:
            for path in (".", *(path for path, _ in _walk(self._folder, "."))):
                os.lchown(os.path.join(self._folder, path), user, user)
        if not self._overlay:
            self._copied = {path: _marks(found) for path, found in self._staged()}
            self._copied_bytes = sum(found.st_size + _BLOCK for _, found in self._staged())

    def _copy(self, anchor: str) -> list[str]:
        """Copy what could be written. Returns the folders and large files that are to be shown as they are instead."""
        import shutil

        project, pending, size = self._spec.project, [anchor], 0
        shown: list[str] = []
        private = [os.path.realpath(path) for path in (self._spec.state, *self._spec.hidden)]
        while pending:
            for path in _entries(project, pending.pop()):
                original, copy = os.path.join(project, path), os.path.join(self._tree, path)
                found, name = os.lstat(original), os.path.basename(path)
                if stat.S_ISDIR(found.st_mode):
                    os.mkdir(copy)
                    granted = paths.leads_to_grant(path, self._spec.writable) and not paths.never_written(path)
                    (pending if granted and original not in private else shown).append(path)
                elif found.st_size > MIB and not paths.is_granted(path, self._spec.writable):
                    os.mknod(copy)
                    shown.append(path)
                elif stat.S_ISLNK(found.st_mode) or (stat.S_ISREG(found.st_mode) and not paths.is_credential(name)):
                    size += found.st_size + _BLOCK
                    if size > self._spec.quotas.write_bytes:
                        raise Refusal(
                            "sandbox_unavailable",
                            f"No overlay can be mounted here, and {anchor} is too large to copy (write_bytes).",
                            "Give --write a smaller folder, or install bubblewrap 0.11 or later.",
                        )
                    shutil.copy2(original, copy, follow_symlinks=False)
                else:
                    os.mknod(copy)  # The place for its mask.
        return shown

    def _staged(self, unlock: bool = False) -> Iterator[tuple[str, os.stat_result]]:
        for anchor in self._anchors:
            yield from _walk(self._tree, anchor, unlock)

    def is_over_quota(self, finished: bool = False) -> bool:
        room = self._spec.quotas.write_bytes + self._copied_bytes
        try:
            for count, (_, found) in enumerate(self._staged(unlock=finished)):
                room -= found.st_size + _BLOCK
                if room < 0 or count > MAX_ENTRIES + len(self._copied):
                    return True
        except OSError:
            return True  # Locked or too deep. What cannot be measured could be any size.
        return False

    def changes(self) -> tuple[Change, ...]:
        """The diff against the project. Only for when every process of the sandbox has ended."""
        project = self._spec.project
        staged = dict(self._staged(unlock=True))
        removed = [path for path in self._copied if path not in staged]
        changes = []
        # Folders that were deleted and made again. The overlay shows nothing of the project below them.
        fresh: set[str] = set()
        for path, found in staged.items():
            if self._copied.get(path) == _marks(found):
                continue
            copy, kind = os.path.join(self._tree, path), _kind(found)
            before = _kind_at(project, path)
            if before and before != kind:
                removed.append(path)
            elif self._overlay and before == kind == "folder" and (os.path.dirname(path) in fresh or _is_opaque(copy)):
                fresh.add(path)
                removed += [below for below in _entries(project, path) if below not in staged]
            # An overlay marks a deletion with a character device.
            if not stat.S_ISCHR(found.st_mode):
                change = Change(path, "modified" if before == kind else "added", kind, staged=copy)
                changes += _if_different(change, os.path.join(project, path))
        return (*self._deletions(removed), *changes)

    def _deletions(self, removed: list[str]) -> list[Change]:
        """Children come before their folder."""
        project = self._spec.project
        kinds: dict[str, Kind] = {}
        for path in removed:
            if kind := _kind_at(project, path):
                kinds[path] = kind
            if kind == "folder":
                kinds |= {each: _kind(found) for each, found in _walk(project, path)}
        return [Change(path, "deleted", kinds[path]) for path in sorted(kinds, reverse=True)]

    def destroy(self) -> None:
        _remove(self._folder)
        os.close(self._lock)


def _anchors(spec: Spec) -> list[str]:
    """The folders to mount writable: for each grant the nearest real folder that exists, and none inside another."""
    anchors = set()
    for granted in spec.writable:
        path = granted
        while path != "." and ("*" in path or _kind_at(spec.project, path) != "folder"):
            path = os.path.dirname(path) or "."
        anchors.add(path)
    return sorted(path for path in anchors if not any(paths.is_within(path, other) for other in anchors - {path}))


def _stays_read_only(project: str, path: str) -> bool:
    """The gate would withhold a change there in any case. This tells the command at once."""
    return paths.is_protected(path) and _kind_at(project, path) == "folder"


def _kind_at(project: str, path: str) -> Kind | None:
    """What the project has at `path`. Nothing is found through a link."""
    full = os.path.join(project, path)
    parent = os.path.dirname(full)
    if os.path.realpath(parent) != parent or not os.path.lexists(full):
        return None
    return _kind(os.lstat(full))


def _kind(found: os.stat_result) -> Kind:
    return _KINDS.get(stat.S_IFMT(found.st_mode), "special")


def _marks(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _is_opaque(folder: str) -> bool:
    return "user.overlay.opaque" in os.listxattr(folder) and os.getxattr(folder, "user.overlay.opaque") == b"y"


def _if_different(change: Change, original: str) -> list[Change]:
    exists = change.action == "modified"
    if change.kind == "file":
        content = _fingerprint(change.staged)
        size = os.path.getsize(change.staged)
        same = exists and size == os.path.getsize(original) and content == _fingerprint(original)
        return [] if same else [change._replace(size=size, digest=content[0])]
    if change.kind == "link" and exists and os.readlink(change.staged) != os.readlink(original):
        return [change]
    return [] if exists else [change]


def _fingerprint(path: str) -> tuple[str, int]:
    with open(path, "rb") as file:
        return "sha256:" + file_digest(file, "sha256").hexdigest(), os.fstat(file.fileno()).st_mode & stat.S_IXUSR


def _entries(root: str, folder: str) -> list[str]:
    prefix = "" if folder == "." else folder + "/"
    return [prefix + name for name in sorted(os.listdir(os.path.join(root, folder)))]


def _walk(root: str, start: str, unlock: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below `start`, each folder before its content. `unlock` undoes a `chmod` that shuts the owner out."""
    pending = [start]
    if unlock:
        os.chmod(os.path.join(root, start), 0o700)
    while pending:
        # A running command may remove things while they are being counted.
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in _entries(root, pending.pop()):
                with suppress(FileNotFoundError):
                    found = os.lstat(os.path.join(root, path))
                    needed = {stat.S_IFDIR: 0o500, stat.S_IFREG: 0o400}.get(stat.S_IFMT(found.st_mode), 0)
                    if unlock and found.st_mode & needed != needed:
                        os.chmod(os.path.join(root, path), found.st_mode | needed)
                    yield path, found
                    if stat.S_ISDIR(found.st_mode):
                        pending.append(path)


def _claim_folder(runs: str) -> tuple[str, int]:
    """A new folder and the lock that marks it as in use. Folders without a lock are what killed runs left behind."""
    turn = _lock(runs, fcntl.LOCK_EX)
    try:
        for name in os.listdir(runs):
            with suppress(BlockingIOError, FileNotFoundError):
                os.close(_lock(os.path.join(runs, name), fcntl.LOCK_EX | fcntl.LOCK_NB))
                _remove(os.path.join(runs, name))
        folder = os.path.join(runs, os.urandom(8).hex())
        os.mkdir(folder, 0o700)
        return folder, _lock(folder, fcntl.LOCK_EX)
    finally:
        os.close(turn)


def _lock(folder: str, operation: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: str) -> None:
    # Unlike shutil, these two cope with locked folders and with any depth.
    command = ["sh", "-c", 'exec 2>/dev/null; chmod -R u+rwX -- "$0"; exec rm -rf -- "$0"', folder]
    os.waitpid(os.posix_spawn("/bin/sh", command, {"PATH": os.defpath}), 0)
