"""The @skills reference grammar, with URNs and digests. This is all that a prompt or a model may name."""

from typing import NamedTuple

from skillvisor.errors import UsageError
from skillvisor.skill.digest import SKILL_FILE, is_digest

MAX_LENGTH = 4096
_LEAD_INS = ("@skills:", "@workflow:", "skills:", "workflow:")
_SUFFIXES = (":save", ":install", ":index")
_GITHUB_HOSTS = ("github.com", "www.github.com")
_FORMS = "Write gh:owner/repo/path, hub:owner/name, a skill's name, or its path under .atskills/."


class Reference(NamedTuple):
    """`id` is a skill's id, a bare path or name, a URN, or a digest."""

    id: str
    save: bool = False
    install: bool = False
    whole_directory: bool = False
    digest: str = ""
    # The branch, tag or commit to fetch.
    rev: str = ""
    # True when `rev` was cut from a pasted URL, where a branch name with a slash runs on into the path.
    rev_may_continue: bool = False

    @property
    def is_identity(self) -> bool:
        return bool(self.digest) and self.id.endswith(self.digest)

    @property
    def is_bare(self) -> bool:
        """A path under `.atskills/`, or a skill's name."""
        starts = ("gh:", "hub:", "/")
        return not (self.is_identity or self.id.startswith(starts) or ":/" in self.id or self.id.startswith("git+"))


def parse_reference(text: str) -> Reference:
    """Parse an @skills reference, a URN or a digest. Filesystem paths and other hosts are refused."""
    path, options = strip_options(text)
    if path.startswith("urn:") or is_digest(path):
        return _identity(path, options)
    if "\\" in path:
        raise invalid(text, "it holds a backslash")
    options = options._replace(whole_directory=path.endswith("/"))
    marker, path = _split_marker(path.rstrip("/"))
    if marker != "hub" and (url_path := _github_url_path(path)) is not None:
        return _from_github_url(text, url_path, options)
    segments = [decode_segment(text, segment) for segment in (path if marker == "gh" else path.lower()).split("/")]
    if marker == "gh" and len(segments) < 2:
        raise invalid(text, "gh: needs an owner and a repository")
    if marker == "hub" and len(segments) != 2:
        raise invalid(text, "hub: takes exactly an owner and a name")
    joined = "/".join(segments)
    if marker != "gh" and joined != joined.lower():
        raise invalid(text, "an escape in it stands for a capital letter")
    if not marker and (_split_marker(joined)[0] or segments[0] in _GITHUB_HOSTS or joined.startswith("git+")):
        raise invalid(text, "it reads as both a local path and a remote source")
    if not marker and ":/" in joined:
        raise invalid(text, "it names another host or a drive")
    return options._replace(id=f"{marker}:{joined}" if marker else joined)


def strip_options(text: str) -> tuple[str, Reference]:
    """Take off the lead-in, the suffixes and `@sha256:...`; what they said comes back in a reference with no id."""
    if len(text) > MAX_LENGTH:
        raise invalid(text[:40] + "...", f"it is longer than {MAX_LENGTH} characters")
    path = text.strip()
    path = next((path[len(lead_in) :] for lead_in in _LEAD_INS if path.startswith(lead_in)), path)
    suffixes = set()
    while path.endswith(_SUFFIXES):
        path, _, suffix = path.rpartition(":")
        suffixes.add(suffix)
    digest = ""
    if "@sha256:" in path:
        path, _, digest = path.rpartition("@")
    if (digest or path.startswith("sha256:")) and not is_digest(digest or path):
        raise invalid(text, "a digest is sha256: and 64 lower-case hex digits", "`skillvisor list --json` shows it.")
    return path.strip(), Reference("", "save" in suffixes, "install" in suffixes, digest=digest)


def decode_segment(text: str, segment: str) -> str:
    """One path segment with its escapes decoded, or as typed if any of them is malformed."""
    if "%" in segment and all(_starts_with_hex_pair(part) for part in segment.split("%")[1:]):
        from contextlib import suppress
        from urllib.parse import unquote

        with suppress(UnicodeError):
            segment = unquote(segment, errors="strict")
    return check_segment(text, segment)


def check_segment(text: str, segment: str) -> str:
    if segment in ("", ".", ".."):
        raise invalid(text, "it has an empty, `.` or `..` segment")
    if any(c in "/\\\x7f" or c < " " or "\ud800" <= c <= "\udfff" for c in segment):
        raise invalid(text, "a segment holds a slash, a control character or bytes that are not UTF-8")
    return segment


def invalid(text: str, cause: str, fix: str = _FORMS) -> UsageError:
    return UsageError("bad_reference", f"{text!r} is not a reference: {cause}.", fix)


def _starts_with_hex_pair(text: str) -> bool:
    return len(text) >= 2 and not text[:2].strip("0123456789abcdefABCDEF")


def _identity(path: str, options: Reference) -> Reference:
    if is_digest(path):
        return options._replace(id=path, digest=path)
    parts = path.split(":", 3)
    if len(parts) != 4 or parts[2] != "skill" or not options.digest or not path.isprintable():
        raise invalid(path, "a URN is urn:<org>:skill:<publisher>/<name>@sha256:<hex>")
    return options._replace(id=f"{path}@{options.digest}")


def _split_marker(path: str) -> tuple[str, str]:
    for marker in ("gh", "hub"):
        if path.lower().startswith((marker + ":", marker + "/")):
            return marker, path[len(marker) + 1 :]
    return "", path


def _github_url_path(path: str) -> str | None:
    """What follows the host, if the host is exactly GitHub's."""
    scheme, separator, rest = path.partition("://")
    if separator and scheme.lower() in ("http", "https"):
        host, _, url_path = rest.partition("/")
        host = host.lower()
    else:
        host, _, url_path = path.partition("/")
    return url_path if host in _GITHUB_HOSTS else None


def _from_github_url(text: str, url_path: str, options: Reference) -> Reference:
    segments = [segment for segment in url_path.partition("#")[0].partition("?")[0].split("/") if segment]
    if len(segments) < 2:
        raise invalid(text, "the URL names no repository")
    segments[1] = segments[1].removesuffix(".git")
    if len(segments) > 2 and segments[-1] == SKILL_FILE:
        segments.pop()
    if len(segments) > 3 and segments[2] in ("tree", "blob"):
        rev = "/".join(decode_segment(text, part) for part in segments[3].replace("%2F", "/").split("/"))
        options = options._replace(rev=rev, rev_may_continue=True)
        del segments[2:4]
    return options._replace(id="gh:" + "/".join(decode_segment(text, segment) for segment in segments))
