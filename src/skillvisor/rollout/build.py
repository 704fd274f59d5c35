"""Evidence about the product itself: it builds reproducibly, it is what is installed, and what it depends on."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.rollout import evidence
from skillvisor.skill.digest import digest_bytes

KIND = "build"
_NAME = "skillvisor"
_PACKAGE = Path(__file__).parents[1]
_MOST_NAMED = 5


class Build(NamedTuple):
    wheels: list[str]
    tests: int
    skipped_tests: int
    problems: list[str]
    sbom: dict[str, Any]

    @property
    def error(self) -> SkillvisorError | None:
        fix = "Put that right, and record the build again."
        return SkillvisorError("check_failed", " ".join(self.problems), fix) if self.problems else None


def record(workspace: Workspace, wheel: str, rebuilt: str, junit: str, audit: str) -> Build:
    """A build that fails a check is recorded too, so that it replaces an earlier one."""
    if os.path.samefile(wheel, rebuilt):
        raise UsageError("usage", "Both wheels are the same file.", "Build twice, into two folders.")
    digests = [digest_bytes(Path(path).read_bytes()) for path in (wheel, rebuilt)]
    installed, (tests, skipped, failed) = dependencies(), _test_counts(junit)
    unaudited, advisories = _audited(audit, installed)
    findings = {
        "The two builds differ": digests if digests[0] != digests[1] else [],
        "The installed files differ from the wheel's": _differing(wheel),
        "Tests failed": failed if tests > skipped else ["none ran"],
        "The audit does not cover": unaudited,
        "Advisories are open": advisories,
    }
    problems = [f"{what}: {_some(found)}." for what, found in findings.items() if found]
    build = Build(digests, tests, skipped, problems, _sbom(installed, digests[0]))
    evidence.record(workspace, KIND, build._asdict())
    return build


def dependencies() -> dict[str, str]:
    """The version of each installed distribution that the product needs, directly or not, without its extras."""
    versions: dict[str, str] = {}
    waiting, seen = [(_NAME, "")], set()
    while waiting:
        name, extra = waiting.pop()
        if (name, extra) not in seen:
            seen.add((name, extra))
            distribution = metadata.distribution(name)
            versions[name] = distribution.version
            for needed in map(Requirement, distribution.requires or ()):
                if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                    waiting += [(canonicalize_name(needed.name), one) for one in ("", *needed.extras)]
    return {name: versions[name] for name in sorted(versions) if name != _NAME}


def _sbom(installed: dict[str, str], wheel_digest: str) -> dict[str, Any]:
    def component(kind: str, name: str, version: str) -> dict[str, Any]:
        return {"type": kind, "name": name, "version": version, "purl": f"pkg:pypi/{name}@{version}"}

    hashes = [{"alg": "SHA-256", "content": wheel_digest.removeprefix("sha256:")}]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": component("application", _NAME, evidence.product()) | {"hashes": hashes}},
        "components": [component("library", *each) for each in installed.items()],
    }


def _differing(wheel: str) -> list[str]:
    files = (path for path in _PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    here = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in files}
    with _reading(wheel, "a wheel"), zipfile.ZipFile(wheel) as archive:
        built = {name: archive.read(name) for name in archive.namelist() if name.startswith(f"{_NAME}/")}
    return sorted(name for name in here | built if here.get(name) != built.get(name))


def _test_counts(junit: str) -> tuple[int, int, list[str]]:
    with _reading(junit, "a JUnit XML report"):
        cases = list(ElementTree.parse(junit).iter("testcase"))
    failed = [case.get("name", "") for case in cases if any(child.tag in ("failure", "error") for child in case)]
    return len(cases), sum(case.find("skipped") is not None for case in cases), failed


def _audited(audit: str, installed: dict[str, str]) -> tuple[list[str], list[str]]:
    with _reading(audit, "what `pip-audit --format json` prints"):
        entries = json.loads(Path(audit).read_bytes())["dependencies"]
        found: dict[tuple[str, str], list[str]] = {
            (canonicalize_name(one["name"]), one["version"]): [str(each["id"]) for each in one["vulns"]]
            for one in entries
            if "vulns" in one
        }
    unaudited = [f"{name} {version}" for name, version in installed.items() if (name, version) not in found]
    return unaudited, [f"{advisory} in {one[0]}" for one in installed.items() for advisory in found.get(one, ())]


@contextmanager
def _reading(path: str, what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, ElementTree.ParseError, zipfile.BadZipFile):
        raise UsageError("bad_file", f"{path} is not {what}.", "docs/rollout.md shows how each is made.") from None


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
