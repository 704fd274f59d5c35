"""The hosts that a tool call names. One that a program takes from its own configuration is not seen."""

import re
from collections.abc import Sequence

from skillvisor.hooks.shell import programs
from skillvisor.hooks.shell.script import HOLE, Word
from skillvisor.policy.capabilities import UNKNOWN

_DEFAULT_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443"}
_OFFLINE_SCHEMES = ("file", "skill", "sqlite", "data")
_FETCHES_ALL = ("curl", "wget")


def of_url(url: str) -> list[str]:
    """`host[:port]`, where `url` is one that leaves this process."""
    scheme, separator, rest = url.strip().partition("://")
    scheme = scheme.lower().rpartition("+")[2]
    if not separator or not scheme.replace(HOLE, "x").isalnum() or scheme in _OFFLINE_SCHEMES:
        return []
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    # Clients disagree about where a backslash ends the host.
    host = canonical(authority.rpartition("@")[2]) if "\\" not in authority else UNKNOWN
    return [host.removesuffix(f":{_DEFAULT_PORTS.get(scheme)}")]


def canonical(authority: str) -> str:
    found = re.fullmatch(r"([a-z0-9_][a-z0-9_.-]{0,252}?|\[[0-9a-f:.]+\])\.?(:\d{1,5})?", authority.lower(), re.ASCII)
    return found[1] + (found[2] or "") if found else UNKNOWN


def in_text(text: str) -> list[str]:
    return [host for url in re.findall(r"(?:https?|wss?|ftp)://[^\s'\"`)>,;]+", text) for host in of_url(url)]


def of_command(program: str, words: Sequence[Word]) -> list[str]:
    valued = programs.CLIENTS.get(program)
    if valued is None:
        texts = [word.text.partition("=")[2] if word.text.startswith("-") else word.text for word in words]
        found = [host for text in texts if " " not in text for host in of_url(text)]
        if program in ("scp", "rsync", "git"):
            # user@host:path, and for the two copiers host:path.
            remotes = (text.partition(":")[0] for text in texts if ":" in text and "://" not in text)
            named = (one for one in remotes if "/" not in one and (program != "git" or "@" in one.partition("{")[0]))
            found += [canonical(one.rpartition("@")[2]) for one in named if not one.endswith("@") and "{" not in one]
        return found
    given = [word.text for word in programs.operands(words, valued)]
    given += [word.text.partition("=")[2] for word in words if word.text.startswith(("--url=", "--proxy="))]
    if program not in _FETCHES_ALL:
        given = [text for text in given if not text.isupper()][:1]
    found = [
        host for text in given if not text.isdecimal() for host in of_url(text if "://" in text else f"http://{text}")
    ]
    is_told_elsewhere = programs.has_option(words, ("-K", "--config") if program == "curl" else ("--input-file",))
    return found + [UNKNOWN] * is_told_elsewhere
