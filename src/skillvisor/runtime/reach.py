"""What a confined command may reach: the part of a list of capabilities that the sandbox enforces."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.policy.capabilities import ANY, UNKNOWN, targets
from skillvisor.sandbox import paths


class Reach(NamedTuple):
    """Canonical, as `of_capabilities` and `of_options` give it."""

    hosts: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    credentials: tuple[str, ...] = ()

    def plus(self, other: "Reach") -> "Reach":
        return Reach(*(tuple(dict.fromkeys(mine + theirs)) for mine, theirs in zip(self, other, strict=True)))

    def narrowed(self, other: "Reach") -> "Reach":
        """What both allow. Of two patterns that only overlap, neither is kept."""
        kinds = zip(_COVERS, self, other, strict=True)
        return Reach(
            *(
                tuple(one for one in dict.fromkeys(mine + theirs) if covers(mine, one) and covers(theirs, one))
                for covers, mine, theirs in kinds
            )
        )

    def covers(self, other: "Reach") -> bool:
        return all(
            covers(mine, one) for covers, mine, theirs in zip(_COVERS, self, other, strict=True) for one in theirs
        )


def of_capabilities(capabilities: Sequence[str], project: str, cwd: str) -> Reach:
    """A target that the sandbox cannot give, such as `unknown` or a path in the home folder, gives nothing."""

    def usable(kind: str, canonical: Callable[[str], str]) -> tuple[str, ...]:
        found: dict[str, None] = {}
        for target in targets(capabilities, kind):
            with suppress(SkillvisorError):
                found[canonical(target) if target != UNKNOWN else ""] = None
        return tuple(filter(None, found))

    return Reach(
        usable("net.connect", _host),
        usable("fs.write", lambda path: "." if path == ANY else _path(path, project, cwd)),
        usable("secret.read", str),
    )


def of_options(
    hosts: Iterable[str], writes: Iterable[str], credentials: Iterable[str], project: str, cwd: str
) -> Reach:
    return Reach(tuple(map(_host, hosts)), tuple(_path(path, project, cwd) for path in writes), tuple(credentials))


def _host(text: str) -> str:
    from skillvisor.sandbox.network import parse_endpoint

    return str(parse_endpoint(text))


def _path(path: str, project: str, cwd: str) -> str:
    return paths.grant(os.path.join(cwd, path) if path[:1] not in ("", "~", "$") else path, project)


def covers_host(rules: Sequence[str], rule: str) -> bool:
    from skillvisor.sandbox.network import WEB_PORTS, matches, parse_endpoint

    wanted = parse_endpoint(rule)
    if rule == ANY:
        return ANY in rules
    return all(matches(wanted._replace(port=port), rules) for port in ([wanted.port] if wanted.port else WEB_PORTS))


def covers_path(grants: Sequence[str], path: str) -> bool:
    if path == "." or "*" in path:
        # One pattern is only compared with the fixed folder that it lies in.
        fixed = os.path.dirname(path.partition("*")[0])
        return path in grants or "." in grants or (path != "." and bool(fixed) and paths.is_granted(fixed, grants))
    return paths.is_granted(path, grants)


_COVERS: tuple[Callable[[Sequence[str], str], bool], ...] = (
    covers_host,
    covers_path,
    lambda names, name: name in names or ANY in names,
)
