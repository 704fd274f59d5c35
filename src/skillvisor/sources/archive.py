"""Zip and gzipped tar archives, unpacked in memory. One archive is bound by the limits of one skill."""

import gzip
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple, cast

from skillvisor.errors import SkillvisorError
from skillvisor.skill.limits import Limits
from skillvisor.sources.tree import IndexedTree, Kind

_UTF8_NAMES = 0x800
_TAR_OVERHEAD = 4096


class _Member(NamedTuple):
    name: str
    kind: Kind
    size: int
    read: Callable[[], bytes]


class ArchiveTree(IndexedTree):
    def __init__(self, file: IO[bytes], name: str, limits: Limits) -> None:
        super().__init__()
        self._contents: dict[str, bytes] = {}
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        total = 0
        try:
            for count, member in enumerate(_zip_members(file) if is_zip else _tar_members(file, name, limits), 1):
                total += member.size
                limits.check("skill_bytes", total, f"The unpacked size of {name}")
                limits.check("files", max(len(self._contents), count // 2), name)
                path = _inside(member.name, limits)
                self.index(path, member.kind)
                if member.kind in ("file", "executable", "link"):
                    self._contents[path] = member.read()
        except (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, *_PLAIN_FAULTS) as error:
            fix = "Download or build it again, as .zip, .skill or .tar.gz, without a password."
            raise SkillvisorError("bad_archive", f"{name} cannot be unpacked: {error}.", fix) from None

    def size(self, path: str) -> int:
        return len(self._contents[path])

    def read(self, path: str) -> bytes:
        return self._contents[path]

    def link_target(self, path: str) -> str:
        return self._contents[path].decode(errors="surrogateescape")


_PLAIN_FAULTS = (EOFError, OSError, RuntimeError, ValueError)


def _inside(name: str, limits: Limits) -> str:
    # Windows PowerShell writes backslashes.
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if name.startswith(("/", "\\")) or name[1:2] == ":" or ".." in parts:
        fix = "Build the archive again from inside the skill's folder."
        raise SkillvisorError("bad_archive", f"The entry {name!r} would land outside the archive's folder.", fix)
    limits.check("depth", len(parts) - 2, repr(name[:200]))
    return "/".join(parts)


def _zip_members(file: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as archive:

        def read(entry: zipfile.ZipInfo) -> bytes:
            # Asking for the declared size keeps an entry that lies about it from being inflated whole.
            with archive.open(entry) as content:
                return content.read(entry.file_size + 1)

        for entry in archive.infolist():
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{entry.filename!r} is not compressed with deflate")
            # macOS and Info-ZIP write UTF-8 names without saying so.
            raw_name = entry.filename.encode("utf-8" if entry.flag_bits & _UTF8_NAMES else "cp437")
            name, mode = raw_name.decode(errors="surrogateescape"), entry.external_attr >> 16
            kind: Kind = "folder" if name.endswith(("/", "\\")) else "link" if stat.S_ISLNK(mode) else _file_kind(mode)
            yield _Member(name, kind, entry.file_size, partial(read, entry))


def _tar_members(file: IO[bytes], name: str, limits: Limits) -> Iterator[_Member]:
    stream = _Metered(gzip.GzipFile(fileobj=file, mode="rb"), name, limits)
    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r|", encoding="utf-8") as archive:

        def read(entry: tarfile.TarInfo) -> bytes:
            if entry.issym():
                return entry.linkname.encode(errors="surrogateescape")
            if entry.islnk():
                depth = _inside(entry.name, limits).count("/")
                return ("../" * depth + _inside(entry.linkname, limits)).encode(errors="surrogateescape")
            return cast(IO[bytes], archive.extractfile(entry)).read()

        for entry in archive:
            kind: Kind = _file_kind(entry.mode) if entry.isfile() else "special file"
            kind = "folder" if entry.isdir() else "link" if entry.issym() or entry.islnk() else kind
            yield _Member(entry.name, kind, entry.size, partial(read, entry))
    # The checksum comes at the end, after the point where tar stops reading.
    while stream.read(1 << 20):
        pass


class _Metered(io.RawIOBase):
    """Counts what comes out of gzip, since a tar header can be as much of a bomb as a file."""

    def __init__(self, stream: gzip.GzipFile, name: str, limits: Limits) -> None:
        self._stream, self._name, self._limits = stream, name, limits
        self._total = -limits.files * _TAR_OVERHEAD

    def read(self, size: int = -1) -> bytes:
        chunk = self._stream.read(size)
        self._total += len(chunk)
        self._limits.check("skill_bytes", self._total, f"The unpacked size of {self._name}")
        return chunk


def _file_kind(mode: int) -> Kind:
    return "executable" if mode & 0o100 else "file"
