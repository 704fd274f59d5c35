"""The files of one skill, in memory."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import SKILL_FILE, digest_listing, hash_bytes, is_excluded
from skillvisor.skill.limits import DEFAULT_LIMITS, Limits
from skillvisor.skill.portability import check_portable


class Bundle(NamedTuple):
    """Made by `make_bundle`, so the paths are portable and the digest is that of the bytes."""

    files: Mapping[str, bytes]
    executables: tuple[str, ...]
    hashes: Mapping[str, str]
    digest: str

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))


def make_bundle(files: Mapping[str, bytes], executables: Iterable[str] = (), limits: Limits = DEFAULT_LIMITS) -> Bundle:
    """Bundle `files`, keyed by relative path with `/` separators. The bytes are never changed."""
    paths = [path for path in files if _is_part(path)]
    limits.check("files", len(paths), "The skill")
    limits.check("skill_bytes", sum(len(files[path]) for path in paths), "The skill")
    for path in paths:
        limits.check("depth", path.count("/"), repr(path))
    check_portable(map(_nfc, paths))
    kept = dict(sorted((_nfc(path), files[path]) for path in paths))
    if SKILL_FILE not in kept:
        raise SkillvisorError("not_found", f"There is no {SKILL_FILE}.", f"Name the skill's main file {SKILL_FILE}.")
    hashes = {path: hash_bytes(content) for path, content in kept.items()}
    return Bundle(kept, tuple(sorted(kept.keys() & map(_nfc, executables))), hashes, digest_listing(hashes))


def _is_part(path: str) -> bool:
    return not any(is_excluded(name, top_level=depth == 0) for depth, name in enumerate(path.split("/")))


def _nfc(path: str) -> str:
    return unicodedata.normalize("NFC", path)
