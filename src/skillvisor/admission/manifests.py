"""Dependencies that a skill declares in files: requirements, PEP 723 headers, project files and lock files."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from skillvisor.admission.code.places import host_of
from skillvisor.admission.collector import Collector
from skillvisor.admission.filetypes import File
from skillvisor.admission.lines import Lines
from skillvisor.admission.packages import exact_version, normalise, parse_package
from skillvisor.admission.report import Severity

# An ecosystem and a requirement as that ecosystem writes it.
Requirement = tuple[str, str]

_REQUIREMENTS = re.compile(r"(?:^|/)(?:[\w.-]*(?:requirements|constraints)[\w.-]*|requirements/[^/]+)\.(?:txt|in)$")
_SCRIPT_HEADER = re.compile(r"^# /// script\s*\n((?:#(?: .*)?\n)+?)# ///", re.MULTILINE)
_YARN_ENTRY = re.compile(r"^\"?(@?[^@\s\"]+)@.*:\n\s+version:? \"?([^\s\"]+)", re.MULTILINE)
_NPM_GROUPS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_LOCATED = 500


def examine_manifests(files: Mapping[str, File], collector: Collector) -> None:
    for file in files.values():
        read = _reader_for(file)
        if read is None:
            continue
        try:
            requirements = list(read(file.text))
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
            collector.complete = False
            collector.need("package.install", "", file.path, 1)
            collector.find("dependency.unreadable", file.path, 1, file.text, str(error))
            continue
        for position, (ecosystem, requirement) in enumerate(requirements):
            _record(collector, file, ecosystem, requirement, locate=position < _LOCATED)


def report_unpinned(collector: Collector) -> None:
    pinned = {(item.ecosystem, item.name) for item in collector.dependencies if item.version}
    loose = [item for item in collector.dependencies if (item.ecosystem, item.name) not in pinned]
    if loose:
        names = ", ".join(sorted({item.name for item in loose}))
        collector.find("dependency.unpinned", loose[0].file, loose[0].line, names, names)


def _record(collector: Collector, file: File, ecosystem: str, requirement: str, locate: bool) -> None:
    package = parse_package(ecosystem, requirement)
    needle = re.split(r"(?<=.)[@=<>~\[ ]", requirement, maxsplit=1)[0]
    line = Lines(file.text).at(max(0, file.text.find(needle))) if locate else 1
    if address := re.search(r"\w+://\S+|github:\S+", requirement[:2000]):
        host = host_of(address[0]) or "github.com" * address[0].startswith("github:")
        collector.need("code.download", host, file.path, line)
        severity: Severity | None = "high" if address[0].startswith("http:") else None
        collector.find("dependency.source", file.path, line, requirement, host, severity)
    if package:
        collector.depend(ecosystem, *package, file.path, line)


def _reader_for(file: File) -> Callable[[str], Iterable[Requirement]] | None:
    if file.language == "python":
        return _script_header if "# /// script" in file.text else None
    name = posixpath.basename(file.path)
    if name.startswith("pylock.") and name.endswith(".toml"):
        return _python_lock
    return _READERS.get(name) or (_requirements if _REQUIREMENTS.search(file.path.lower()) else None)


def _python(requirements: Iterable[Any]) -> Iterator[Requirement]:
    return (("PyPI", requirement) for requirement in requirements if isinstance(requirement, str))


def _requirements(text: str) -> Iterator[Requirement]:
    lines = (re.split(r"(?:^|\s)#| --hash", line)[0].strip() for line in text.replace("\\\n", " ").split("\n"))
    return _python(filter(None, lines))


def _script_header(text: str) -> Iterator[Requirement]:
    header = _SCRIPT_HEADER.search(text)
    return _python(tomllib.loads(re.sub(r"(?m)^# ?", "", header[1])).get("dependencies", []) if header else [])


def _pyproject(text: str) -> Iterator[Requirement]:
    document = tomllib.loads(text)
    project = document.get("project", {})
    yield from _python(project.get("dependencies", []))
    yield from _python(document.get("build-system", {}).get("requires", []))
    for group in [*project.get("optional-dependencies", {}).values(), *document.get("dependency-groups", {}).values()]:
        yield from _python(group)
    for name, wanted in document.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
        if name != "python":
            version = exact_version(wanted) if isinstance(wanted, str) else ""
            yield "PyPI", f"{name}=={version}" if version else name


def _python_lock(text: str) -> Iterator[Requirement]:
    document = tomllib.loads(text)
    for package in document.get("package", []) + document.get("packages", []):
        if not {"editable", "virtual"} & set(package.get("source", ())):
            yield (
                "PyPI",
                normalise("PyPI", package["name"]) + (f"=={package['version']}" if "version" in package else ""),
            )


def _pipfile_lock(text: str) -> Iterator[Requirement]:
    document = msgspec.json.decode(text)
    packages = document.get("default", {}) | document.get("develop", {})
    return _python(name + entry.get("version", "") for name, entry in packages.items())


def _package_json(text: str) -> Iterator[Requirement]:
    document = msgspec.json.decode(text)
    for group in _NPM_GROUPS:
        for name, wanted in document.get(group, {}).items():
            # An alias installs another package under this name.
            yield "npm", wanted.removeprefix("npm:") if wanted.startswith("npm:") else f"{name}@{wanted}"


def _package_lock(text: str) -> Iterator[Requirement]:
    document = msgspec.json.decode(text)
    for path, entry in document.get("packages", {}).items():
        if "node_modules/" in path and "version" in entry:
            yield "npm", f"{entry.get('name') or path.rpartition('node_modules/')[2]}@{entry['version']}"
    pending = [] if "packages" in document else [document]
    while pending:
        for name, entry in pending.pop().get("dependencies", {}).items():
            yield "npm", f"{name}@{entry['version']}"
            pending.append(entry)


def _pnpm_lock(text: str) -> Iterator[Requirement]:
    section = text.partition("\npackages:\n")[2].partition("\nsnapshots:\n")[0]
    for name, version in re.findall(r"(?m)^  ['\"]?/?(@?[^@\s'\"]+)@([^\s('\":]+)", section):
        yield "npm", f"{name}@{version}"


_READERS: dict[str, Callable[[str], Iterable[Requirement]]] = {
    "pyproject.toml": _pyproject,
    "uv.lock": _python_lock,
    "poetry.lock": _python_lock,
    "pdm.lock": _python_lock,
    "Pipfile.lock": _pipfile_lock,
    "package.json": _package_json,
    "package-lock.json": _package_lock,
    "npm-shrinkwrap.json": _package_lock,
    "pnpm-lock.yaml": _pnpm_lock,
    "yarn.lock": lambda text: (("npm", f"{name}@{version}") for name, version in _YARN_ENTRY.findall(text)),
}
