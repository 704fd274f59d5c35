"""URLs in the one form in which they are both judged and sent."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.sandbox.exchange import split_url
from skillvisor.sandbox.network import Endpoint

_PATH_SAFE = "/:@!$&'()*+,="
# Servers disagree on what these mean in a path, so no rule about the path could hold.
_AMBIGUOUS = re.compile(r"%(?:2f|5c|25|3b|[01][0-9a-f])|[\\;]", re.IGNORECASE)


class Url(NamedTuple):
    secure: bool
    endpoint: Endpoint
    # Decoded, with no `.`, `..` or doubled slash.
    path: str
    query: str

    @property
    def target(self) -> str:
        return quote(self.path, _PATH_SAFE) + (f"?{self.query}" if self.query else "")

    def is_below(self, base: "Url") -> bool:
        return self[:2] == base[:2] and (self.path + "/").startswith(base.path.rstrip("/") + "/")

    def __str__(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.endpoint}{self.target}"


def parse(text: str) -> Url:
    scheme, _, rest = text.strip().partition("#")[0].partition("://")
    authority = re.split(r"[/?]", rest, maxsplit=1)[0]
    raw_path, _, query = rest[len(authority) :].partition("?")
    try:
        ascii_authority = b".".join(label.encode("idna") for label in authority.split("."))
        endpoint, _, secure = split_url(scheme.lower().encode() + b"://" + ascii_authority)
        path = unquote(raw_path, errors="strict")
        if "*" in endpoint.host or _AMBIGUOUS.search(raw_path) or not path.isprintable():
            raise ValueError(text)
    except (SkillvisorError, ValueError):
        # The text is left out, because it may hold a password.
        raise UsageError(
            "bad_url",
            "That is not an http:// or https:// URL with a plain host and path.",
            "Leave out any user name, and any `;`, backslash or encoded slash in the path.",
        ) from None
    normal = posixpath.normpath("/" + path.lstrip("/"))
    ends_open = path.endswith(("/", "/.", "/..")) and normal != "/"
    return Url(secure, endpoint, normal + "/" * ends_open, quote(query, _PATH_SAFE + "?%;"))
