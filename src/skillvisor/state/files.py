"""Reading and writing files so that a kill or a second process leaves nothing half done."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from stat import S_ISREG

from skillvisor.errors import SkillvisorError

TEMPORARY_PREFIX = ".skillvisor-"


def read_text(path: str, limit: int = 1024 * 1024) -> str | None:
    """A UTF-8 file that a person may have edited, with `\\n` line ends; None if it is absent."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if status.st_size > limit or not S_ISREG(status.st_mode):
        raise SkillvisorError("bad_file", f"{path} is not a file of at most {limit:,} bytes.", "Replace or remove it.")
    try:
        # A text stream takes longer to set up than these files take to read.
        with open(path, "rb", buffering=0) as file:
            return file.read().decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise SkillvisorError("bad_file", f"{path} is not UTF-8.", "Save it as UTF-8.") from None


def temporary_name(beside: str) -> str:
    return os.path.join(os.path.dirname(beside), TEMPORARY_PREFIX + os.urandom(8).hex())


def write_atomically(path: str, content: bytes, mode: int = 0o666, *, replace: bool = True) -> None:
    """Make `content` appear at `path` whole and durably. Without `replace`, a file that is there stays."""
    temporary = temporary_name(path)
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            os.replace(temporary, path)
        else:
            with suppress(FileExistsError):
                os.link(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
    if os.name == "posix":
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_tree(root: str, files: Mapping[str, bytes], executables: Collection[str], *, read_only: bool = False) -> None:
    """Create the folder `root` with these files."""
    folders = {root}
    os.makedirs(root, exist_ok=True)
    for path, content in files.items():
        target = os.path.join(root, path)
        if (folder := os.path.dirname(target)) not in folders:
            os.makedirs(folder, exist_ok=True)
            while folder not in folders:
                folders.add(folder)
                folder = os.path.dirname(folder)
        mode = (0o777 if path in executables else 0o666) & (0o555 if read_only else 0o777)
        with open(target, "xb", opener=lambda name, flags, mode=mode: os.open(name, flags, mode)) as file:  # type: ignore[misc]
            file.write(content)
    for folder in folders if read_only else ():
        os.chmod(folder, 0o555)


def remove_tree(root: str) -> None:
    """Remove a folder, read-only or not, if it is there. A link is removed and never followed."""
    import shutil

    with suppress(FileNotFoundError):
        if os.path.islink(root) or not os.path.isdir(root):
            os.unlink(root)
            return
        for folder, _, names in os.walk(root):
            os.chmod(folder, 0o700)
            for name in names if os.name == "nt" else ():
                os.chmod(os.path.join(folder, name), 0o600)
        shutil.rmtree(root)
