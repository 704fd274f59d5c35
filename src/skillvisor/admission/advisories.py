"""Matches dependencies against OSV records in a local folder: JSON files, or the zip archives that OSV publishes."""

import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from packaging.version import InvalidVersion, Version

from skillvisor.admission.collector import Collector
from skillvisor.admission.packages import normalise
from skillvisor.admission.report import Severity
from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import hash_bytes


class _Package(Struct):
    ecosystem: str = ""
    name: str = ""


class _Range(Struct):
    type: str
    events: list[dict[str, str]]


class _Affected(Struct):
    package: _Package = msgspec.field(default_factory=_Package)
    ranges: list[_Range] = []
    versions: list[str] = []


class _Rating(Struct):
    severity: Any = ""


class _Record(Struct):
    id: str
    summary: str = ""
    withdrawn: str = ""
    affected: list[_Affected] | None = None
    database_specific: _Rating = msgspec.field(default_factory=_Rating)


def _files(folder: str) -> list[str]:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    found = sorted(path for path in paths if path.endswith((".json", ".zip")))
    if not found:
        fix = "Put OSV records there, or remove `osv_folder` under [admission] in config.toml."
        raise SkillvisorError("bad_config", f"There are no advisories in {folder}.", fix)
    return found


def advisories_version(folder: str) -> str:
    """Changes whenever a record is added, removed or rewritten."""
    stamps = [
        (os.path.relpath(path, folder), (status := os.stat(path)).st_size, status.st_mtime_ns)
        for path in _files(folder)
    ]
    return hash_bytes(repr(stamps).encode())


def _documents(path: str) -> Iterator[bytes]:
    if path.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            yield from (archive.read(name) for name in archive.namelist() if name.endswith(".json"))
    else:
        with open(path, "rb") as file:
            yield file.read().removeprefix(b"\xef\xbb\xbf")


@lru_cache(maxsize=1)
def _index(folder: str, version: str) -> dict[tuple[str, str], list[bytes]]:
    """Records are kept packed, since a whole ecosystem's would not fit in memory as objects."""
    index = defaultdict(list)
    for path in _files(folder):
        try:
            for record in (msgspec.json.decode(document, type=_Record) for document in _documents(path)):
                for affected in [] if record.withdrawn else record.affected or []:
                    ecosystem, name = affected.package.ecosystem, affected.package.name
                    packed = msgspec.msgpack.encode(msgspec.structs.replace(record, affected=[affected]))
                    index[ecosystem, normalise(ecosystem, name)].append(packed)
        except (OSError, msgspec.DecodeError, zipfile.BadZipFile) as error:
            raise SkillvisorError("bad_config", f"{path} is no OSV record: {error}.", "Fetch it again.") from None
    return index


def match_advisories(folder: str, version: str, collector: Collector) -> None:
    index = _index(folder, version)
    for item in collector.dependencies:
        records = [
            msgspec.msgpack.decode(packed, type=_Record) for packed in index.get((item.ecosystem, item.name), ())
        ]
        for record in records:
            if any(_affects(affected, item.version, item.ecosystem) for affected in record.affected or []):
                package = f"{item.name} {item.version or '(any version)'}"
                detail = f"{package}, {record.id} {record.summary}"
                collector.find("dependency.advisory", item.file, item.line, package, detail, _severity(record))


def _severity(record: _Record) -> Severity:
    if record.id.startswith("MAL-"):
        return "critical"
    return "medium" if str(record.database_specific.severity).upper() in ("LOW", "MODERATE", "MEDIUM") else "high"


def _affects(affected: _Affected, version: str, ecosystem: str) -> bool:
    ranges = [found.events for found in affected.ranges if found.type != "GIT"]
    if not version:
        # An unpinned package gets the newest version, which only a range with no end is sure to hold.
        return any(events and "introduced" in events[-1] for events in ranges)
    wanted = _order(version, ecosystem)
    if any(_order(listed, ecosystem) == wanted for listed in affected.versions):
        return True
    return any(_within(events, wanted, ecosystem) for events in ranges)


def _within(events: list[dict[str, str]], wanted: Any, ecosystem: str) -> bool:
    inside = False
    bounds = [(_order(bound, ecosystem), kind) for event in events for kind, bound in event.items() if kind != "limit"]
    for bound, kind in sorted(bounds):
        if wanted > bound or (wanted == bound and kind != "last_affected"):
            inside = kind == "introduced"
    return inside


def _order(version: str, ecosystem: str) -> tuple[Any, ...]:
    """A sort key: PEP 440 for Python, semantic versioning for the rest. `0` comes before everything."""
    if version == "0":
        return (0,)
    if ecosystem == "PyPI":
        try:
            return 2, Version(version)
        except InvalidVersion:
            return 1, version
    release, _, early = version.partition("+")[0].partition("-")
    parts = [(0, int(part), "") if part.isdecimal() else (1, 0, part) for part in early.split(".")]
    return 2, [int(number) for number in re.findall(r"\d+", release)], not early, parts
