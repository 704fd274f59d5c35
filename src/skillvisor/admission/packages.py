"""Package names and versions as each ecosystem writes them."""

import re

_PYTHON = re.compile(r"([A-Za-z0-9][\w.-]*) *(?:\[[^\]]*\])? *(?:(?:===?|@) *(\d[\w.!+-]*) *(?=;|$)|(?=[<>=!~;(@]|$))")
_OTHER = re.compile(r"((?:@[\w.-]+/)?[A-Za-z0-9][\w.+/-]*)(?:[@=](.*))?")
_EXACT = re.compile(r"[=v]?(\d+\.\d+\.\d+[\w.+-]*)")


def normalise(ecosystem: str, name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower() if ecosystem == "PyPI" else name


def exact_version(wanted: str) -> str:
    found = _EXACT.fullmatch(wanted.strip())
    return found[1] if found else ""


def parse_package(ecosystem: str, text: str) -> tuple[str, str] | None:
    """The name, and the version if it is exact. None for a path or anything else that names no package."""
    if len(text) > 500 or text.endswith((".whl", ".tgz", ".tar.gz", ".txt", ".deb")):
        return None
    if ecosystem == "PyPI":
        found = _PYTHON.match(text)
        return (normalise(ecosystem, found[1]), found[2] or "") if found else None
    found = _OTHER.fullmatch(text)
    return (found[1], exact_version(found[2] or "")) if found else None
