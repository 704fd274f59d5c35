"""What a workload may do. Rights are a stack of limits, and an action must fit inside every one of them.

Nothing is ever merged into a limit and none is ever taken off, so whatever is added can only narrow.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from skillvisor.errors import UsageError
from skillvisor.policy.capabilities import ANY, UNKNOWN, split
from skillvisor.runtime.reach import covers_host, covers_path
from skillvisor.sandbox.network import parse_endpoint

READ, WRITE, PUBLISH, APPROVE = EFFECTS = ("read", "write", "publish", "approve")
# The kinds of capability that can only ever be used with one side effect.
EFFECT_OF_KIND = {"fs.write": WRITE, "memory.write": WRITE, "content.publish": PUBLISH}
_PATH_KINDS = ("fs.read", "fs.write")


class Limit(NamedTuple):
    """`source` says in a refusal who set it."""

    source: str
    capabilities: tuple[str, ...]


class Rights(NamedTuple):
    limits: tuple[Limit, ...]
    effects: tuple[str, ...]
    # The approval boundary: a person must approve each action with one of these effects.
    ask: tuple[str, ...] = ()

    def narrowed(
        self,
        source: str,
        capabilities: Iterable[str] | None = None,
        effects: Sequence[str] | None = None,
        ask: Sequence[str] = (),
    ) -> "Rights":
        """None leaves that part as it is."""
        limit = () if capabilities is None else (Limit(source, tuple(capabilities)),)
        kept = tuple(effect for effect in self.effects if effects is None or effect in effects)
        return Rights(self.limits + limit, kept, tuple(dict.fromkeys((*self.ask, *ask))))

    def within(self, other: "Rights") -> "Rights":
        return self.narrowed("", None, other.effects, other.ask)._replace(limits=self.limits + other.limits)

    def lacking(self, capability: str) -> Limit | None:
        """The first limit that leaves `capability` out."""
        return next((limit for limit in self.limits if not covers(limit.capabilities, capability)), None)

    def capabilities(self) -> list[str]:
        """What all of the limits leave. Of two patterns that only overlap, neither is listed."""
        named = dict.fromkeys(each for limit in self.limits for each in limit.capabilities)
        usable = (each for each in named if EFFECT_OF_KIND.get(split(each)[0]) in (None, *self.effects))
        return [each for each in usable if not self.lacking(each)]


def check_effects(effects: Iterable[str]) -> tuple[str, ...]:
    found = tuple(effects)
    if unknown := [effect for effect in found if effect not in EFFECTS]:
        raise UsageError(
            "bad_effect", f"{unknown[0]!r} is not a side effect.", f"Give a list of: {', '.join(EFFECTS)}."
        )
    return found


def canonical(capability: str) -> str:
    """One spelling for each path and host. Paths are relative to the project; `*` there is the whole project."""
    kind, target = split(capability)
    if kind == "net.connect":
        target = str(parse_endpoint(target))
    elif kind in _PATH_KINDS:
        target = "." if target == ANY else posixpath.normpath(target.removesuffix("/**"))
        if target.startswith(("/", "~", "$")) or target.partition("/")[0] == ".." or "\0" in target:
            raise UsageError(
                "bad_capability", f"{capability!r} is outside the project.", "Write the path relative to the project."
            )
    return f"{kind}:{target}"


@lru_cache(maxsize=256)
def admitted(capabilities: tuple[str, ...]) -> tuple[str, ...]:
    """A skill's capabilities as a limit. One that names nothing usable, such as `unknown` or `~/x`, gives nothing."""
    found = []
    for capability in capabilities:
        with suppress(UsageError):
            if split(capability)[1] != UNKNOWN:
                found.append(canonical(capability))
    return tuple(found)


@lru_cache(maxsize=4096)
def covers(capabilities: tuple[str, ...], capability: str) -> bool:
    """Whether all that `capability` names is among `capabilities`. Both are canonical."""
    kind, target = split(capability)
    targets = _targets(capabilities, kind)
    if kind == "net.connect":
        return covers_host(targets, target)
    if kind in _PATH_KINDS:
        return covers_path(targets, target)
    return any(fits(target, pattern) for pattern in targets)


def fits(name: str, pattern: str) -> bool:
    """In a pattern only `*` is special."""
    return fnmatchcase(name, re.sub(r"[?\[]", r"[\g<0>]", pattern)) if ANY in pattern else name == pattern


@lru_cache(maxsize=256)
def _targets(capabilities: tuple[str, ...], kind: str) -> tuple[str, ...]:
    return tuple(target for found, target in map(split, capabilities) if found == kind)
