"""A report's dependencies as a CycloneDX 1.6 document. It has no timestamp, so equal reports give equal bytes."""

from typing import Any
from urllib.parse import quote

import msgspec

from skillvisor.admission.report import Dependency, Report

# Package URL types for the ecosystems, which are spelled as OSV spells them.
_PURL_TYPES = {"PyPI": "pypi", "npm": "npm", "crates.io": "cargo", "Go": "golang", "RubyGems": "gem", "NuGet": "nuget"}


def package_url(dependency: Dependency) -> str:
    version = "@" + quote(dependency.version, safe="") if dependency.version else ""
    return f"pkg:{_PURL_TYPES.get(dependency.ecosystem, 'generic')}/{quote(dependency.name)}{version}"


def cyclonedx(report: Report, name: str) -> bytes:
    components: dict[str, dict[str, Any]] = {}
    for dependency in report.dependencies:
        component = components.setdefault(package_url(dependency), _component(dependency))
        component["evidence"]["occurrences"].append({"location": dependency.file, "line": dependency.line})
    skill: dict[str, Any] = {
        "type": "application",
        "bom-ref": report.digest,
        "name": name,
        "hashes": [{"alg": "SHA-256", "content": report.digest.removeprefix("sha256:")}],
    }
    if report.licence != "NOASSERTION":
        skill["licenses"] = [{"expression": report.licence}]
    return msgspec.json.encode(
        {
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {"component": skill},
            "components": [components[url] for url in sorted(components)],
            "dependencies": [{"ref": report.digest, "dependsOn": sorted(components)}],
        }
    )


def _component(dependency: Dependency) -> dict[str, Any]:
    url = package_url(dependency)
    return {
        "type": "library",
        "bom-ref": url,
        "name": dependency.name,
        **({"version": dependency.version} if dependency.version else {}),
        "purl": url,
        "properties": [{"name": "skillvisor:pinned", "value": "true" if dependency.version else "false"}],
        "evidence": {"occurrences": []},
    }
