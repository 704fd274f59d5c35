"""Paths that unpack to the same files on Linux, macOS and Windows."""

import re
import unicodedata
from collections.abc import Iterable

from skillvisor.errors import SkillvisorError

_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE | re.DOTALL)
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"\\|?*]')
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")
# HFS+ drops these when it compares names.
_IGNORED_BY_MACOS = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_NAME_BYTES = 255


def check_portable(paths: Iterable[str]) -> None:
    """Refuse the first path that some system cannot hold, or would take for another of the paths."""
    seen: dict[str, tuple[str, bool]] = {}
    for path in paths:
        names = path.split("/")
        for depth, name in enumerate(names, start=1):
            prefix, is_file = "/".join(names[:depth]), depth == len(names)
            folded = _fold(prefix)
            if folded not in seen:
                if fault := _fault(name):
                    raise SkillvisorError("not_portable", f"The path {path!r} {fault}.", "Rename it in the source.")
                seen[folded] = (prefix, is_file)
            elif is_file or seen[folded] != (prefix, False):
                raise SkillvisorError(
                    "not_portable",
                    f"The paths {seen[folded][0]!r} and {prefix!r} are one name on macOS or Windows.",
                    "Rename one of them in the source.",
                )


def _fold(path: str) -> str:
    return _IGNORED_BY_MACOS.sub("", unicodedata.normalize("NFD", path).casefold())


def _fault(name: str) -> str | None:
    if name in ("", ".", ".."):
        return "leaves its folder or has an empty part"
    if _NOT_UTF8.search(name):
        return "is not UTF-8"
    if found := _FORBIDDEN.search(name):
        return f"holds {found.group()!r}, which Windows does not allow in a name"
    if name.endswith((".", " ")):
        return "has a name that ends in a dot or space, which Windows drops"
    if _DEVICE.fullmatch(name):
        return "has a name that Windows reserves for a device"
    if _fold(name) in (".git", "git~1", "__pycache__"):
        return f"has a name that some systems take for .git or __pycache__ ({name})"
    if len(name.encode()) > _NAME_BYTES:
        return f"has a name longer than {_NAME_BYTES} bytes"
    return None
