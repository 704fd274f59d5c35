"""The further reference forms that a person may type: folders, archives, git remotes and sites."""

import os

from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.reference import Reference, check_segment, decode_segment, invalid, parse_reference, strip_options

_GIT_SCHEMES = ("https", "http", "ssh", "git", "file")
_GIT_FORM = "Write git+<url>#<sub/path>, such as git+ssh://git@host:2222/group/project.git#skills/pdf."


def parse_locator(text: str, cwd: str) -> Reference:
    """Parse any REF of the command line. A relative path is taken from `cwd`; the disk is not consulted."""
    path, options = strip_options(text)
    if path in (".", "..") or path.startswith(("./", "../", ".\\", "..\\", "~/")) or os.path.isabs(path):
        return options._replace(id=local_id(path, cwd))
    if path.startswith("git+") or _is_scp_style(path):
        return _git(text, path.removeprefix("git+"), options)
    scheme, separator, rest = path.partition("://")
    if not separator or scheme.lower().startswith(("gh:", "gh/")):
        return parse_reference(text)
    if scheme.lower() not in ("http", "https"):
        return _git(text, path, options)
    address = rest.partition("#")[0].rstrip("/")
    if address.partition("/")[0].lower() in ("github.com", "www.github.com") and not _has_fragment_path(path):
        return parse_reference(text)
    if address.endswith(".git") or "/-/" in address:
        return _git(text, path, options)
    return _site(text, path, options)


def local_id(path: str, cwd: str) -> str:
    """The id of a folder or archive. Naming a skill's SKILL.md names the skill."""
    absolute = os.path.normpath(os.path.join(cwd, os.path.expanduser(path)))
    if os.path.basename(absolute) == SKILL_FILE:
        absolute = os.path.dirname(absolute)
    if not absolute.isprintable():
        raise invalid(path, "it holds a control character or bytes that are not UTF-8", "Rename the folder.")
    return absolute.replace(os.sep, "/")


def _has_fragment_path(url: str) -> bool:
    return ".git#" in url


def _is_scp_style(path: str) -> bool:
    host = path.partition(":")[0]
    return ":" in path and "@" in host[1:] and "/" not in host


def _git(text: str, locator: str, options: Reference) -> Reference:
    url, _, fragment = locator.partition("#")
    segments = _segments(text, fragment)
    if _is_scp_style(url):
        login, _, path = url.partition(":")
        login, _, normal = _normal_url(text, f"ssh://{login}/{path}", _GIT_SCHEMES)[6:].partition("/")
        url = f"{login}:{'/' * path.startswith('/')}{normal}"
    else:
        url = _normal_url(text, url, _GIT_SCHEMES)
        # GitLab separates the project, however deep its subgroups, from the rest with /-/.
        url, pasted, view = url.partition("/-/")
        if pasted:
            parts = _segments(text, view)
            if len(parts) < 2 or parts[0] not in ("tree", "blob"):
                raise invalid(text, "the URL shows no folder of the project", _GIT_FORM)
            url, segments = url.removesuffix(".git") + ".git", parts[2:]
            options = options._replace(rev=parts[1], rev_may_continue=True)
    if segments[-1:] == [SKILL_FILE]:
        segments.pop()
    repository = url.removeprefix("https://github.com/")
    is_github = repository != url and repository.count("/") == 1
    source = "gh:" + repository.removesuffix(".git") if is_github else "git+" + url
    return options._replace(id=ids.child(source, "/".join(segments)))


def _site(text: str, locator: str, options: Reference) -> Reference:
    url, _, fragment = locator.partition("#")
    site, _, inside = _normal_url(text, url, ("https", "http")).partition("/.well-known/")
    # A pasted address of one skill, .well-known/skills/<name>/SKILL.md, names that skill.
    named = [
        name for name in inside.split("/")[1:2] if name != "index.json" and not name.endswith(ids.ARCHIVE_SUFFIXES)
    ]
    return options._replace(id=ids.child(site, "/".join(_segments(text, fragment or "".join(named)))))


def _segments(text: str, path: str) -> list[str]:
    return [decode_segment(text, segment) for segment in path.strip("/").split("/")] if path.strip("/") else []


def _normal_url(text: str, url: str, schemes: tuple[str, ...]) -> str:
    """`url` in one spelling, so that policy and scopes cannot be dodged by writing it another way."""
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise invalid(text, f"the URL is malformed ({error})", _GIT_FORM) from None
    host = (parts.hostname or "").rstrip(".")
    if parts.password or (parts.username and parts.scheme != "ssh"):
        fix = "Leave it out, since the reference is written to the lock and the log; git's credential helpers apply."
        raise invalid(f"{parts.scheme}://...@{host}{parts.path}", "the URL holds a credential", fix)
    if parts.scheme not in schemes or not url.isprintable() or "\\" in url or parts.netloc.startswith("-"):
        raise invalid(text, f"only {', '.join(schemes)} URLs are fetched", _GIT_FORM)
    if bool(host) == (parts.scheme == "file") or host.startswith("-"):
        raise invalid(text, "the URL's host is missing or out of place", _GIT_FORM)
    path = "".join("/" + check_segment(text, segment) for segment in parts.path.split("/") if segment)
    if "%2e" in path.lower() or "%2f" in path.lower():
        raise invalid(text, "the URL's path hides a dot or slash in an escape", _GIT_FORM)
    user = f"{parts.username}@" if parts.username else ""
    shown_port = "" if port in (None, {"https": 443, "http": 80}.get(parts.scheme)) else f":{port}"
    return f"{parts.scheme}://{user}{f'[{host}]' if ':' in host else host}{shown_port}{path}"
