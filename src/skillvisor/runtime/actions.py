"""One proposed action, in the canonical form in which it is judged."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from skillvisor.errors import UsageError
from skillvisor.policy.capabilities import split
from skillvisor.policy.engine import Entity
from skillvisor.runtime import rights
from skillvisor.sandbox.network import parse_endpoint
from skillvisor.skill.digest import digest_bytes
from skillvisor.trust.envelope import canonical as canonical_json

_TARGET_KINDS = {
    "fs.read": "file",
    "fs.write": "file",
    "net.connect": "host",
    "script.run": "script",
    "memory.write": "memory",
}
_LONG = 2**63 - 1
_LONGEST_NAME = 4096
_LONGEST_LOGGED = 128
_DEEPEST = 64
_STRICT_JSON = json.JSONEncoder(allow_nan=False, ensure_ascii=False, sort_keys=True).encode


class Action(NamedTuple):
    tool: str
    effect: str
    # What it touches: file, host, script, memory, skill or tool, and which.
    kind: str
    resource: str
    needs: tuple[str, ...]
    parameters: Mapping[str, Any]
    operation: str = ""
    path: str = ""
    # Why no grant or policy can allow it, such as a path that leaves the project.
    objection: str = ""

    def entity(self) -> Entity:
        tags: dict[str, dict[str, Any]] = {}
        for name, value in _flatten("", self.parameters):
            if name in tags:
                message = f"The parameter {name[:64]!r} is given twice."
                raise UsageError("bad_parameters", message, "Give it either nested or with a dot in its name.")
            tags[name] = _tag(value)
        return Entity("Target", self.resource, {"kind": self.kind, "name": self.resource}, tags)

    def parameters_digest(self) -> str:
        return digest_of(self.parameters)

    def parameter_names(self) -> list[str]:
        return sorted(name[:_LONGEST_LOGGED] for name, _ in _flatten("", self.parameters))[:_LONGEST_LOGGED]


def describe(
    tool: str,
    effect: str,
    needs: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    operation: str = "",
    path: str = "",
) -> Action:
    """An action from its parts. The first of `needs` is its resource; with none, it needs `tool.use:<tool>`.

    Paths are only tidied here. Whoever has the file system follows links before calling this.
    """
    rights.check_effects([effect])
    if any(len(text) > _LONGEST_NAME for text in (tool, operation, path, *needs)):
        raise UsageError("bad_action", "A name in the action is too long.", f"Use up to {_LONGEST_NAME:,} characters.")
    canonical = tuple(map(_need, needs or [f"tool.use:{tool}"]))
    for need in canonical:
        if (required := rights.EFFECT_OF_KIND.get(split(need)[0], effect)) != effect:
            raise UsageError("bad_action", f"{need} is not a {effect}.", f"Give the action the effect {required}.")
    kind, target = split(canonical[0])
    check_plain(parameters or {})
    return Action(tool, effect, _TARGET_KINDS.get(kind, "tool"), target, canonical, parameters or {}, operation, path)


def check_plain(parameters: object) -> None:
    """Refuse what policy, the approver and the tool might each read differently."""
    try:
        if not isinstance(parameters, Mapping):
            raise TypeError("they are not an object")
        _STRICT_JSON(parameters).encode()
        _check_depth(parameters)
    except (TypeError, ValueError, RecursionError) as error:
        cause = "they hold text that is not Unicode" if isinstance(error, UnicodeError) else error
        raise UsageError("bad_parameters", f"The parameters cannot be used: {cause}.", "Give a JSON object.") from None


def digest_of(value: object) -> str:
    return digest_bytes(canonical_json(value).encode())


def _check_depth(parameters: Mapping[str, Any]) -> None:
    level: list[Any] = list(parameters.values())
    for _ in range(_DEEPEST):
        nested = [each for each in level if isinstance(each, dict | list | tuple)]
        if not nested:
            return
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(f"they are nested more than {_DEEPEST} deep")


def _need(capability: str) -> str:
    kind, target = split(capability)
    return f"{kind}:{parse_endpoint(target, 443)}" if kind == "net.connect" else rights.canonical(capability)


def _flatten(prefix: str, parameters: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in parameters.items():
        if isinstance(value, dict) and value:
            yield from _flatten(f"{prefix}{name}.", value)
        else:
            yield f"{prefix}{name}", value


def _tag(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    text = _STRICT_JSON(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        # Cedar has whole numbers only. Rounding up keeps 100.5 above a ceiling of 100.
        return {"text": text, "number": max(-_LONG, min(_LONG, math.ceil(value)))}
    return {"text": text}
