"""Attributes, subscripts and operators on values."""

import posixpath
import re

from msgspec.structs import replace

from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.values import HOLE, UNKNOWN, Value, blend, either, join

ENVIRONMENT = Value(HOLE, frozenset({("environment", "")}), "environment")
_ENVIRONMENTS = frozenset({"os.environ", "os.environb", "process.env", "Bun.env", "Deno.env"})
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[sd]")


def attribute(effects: Effects, owner: Value, name: str) -> Value:
    if owner.marks and (owner.ref == "environment" or (name.isupper() and owner.has("environment", "dotenv"))):
        return effects.environment(Value(name))
    if type(owner.target) is tuple and (field := dict(owner.target).get(name)):
        return field  # type: ignore[no-any-return]
    if name == "name" and owner.ref == "file":
        return Value(owner.text)
    if name == "parent":
        return Value(posixpath.dirname(owner.text) or HOLE, owner.marks)
    if name in ("status_code", "status", "returncode", "length", "ok"):
        return UNKNOWN
    if (owner.ref, name) in (("sys", "executable"), ("process", "execPath")):
        return Value("python" if owner.ref == "sys" else "node")
    if not owner.ref:
        return blend((owner,))
    ref = f"{owner.ref[:200]}.{name}".removeprefix("global.")
    return ENVIRONMENT if ref in _ENVIRONMENTS else Value(HOLE, owner.marks, ref)


def item(effects: Effects, container: Value, key: Value) -> Value:
    if container.ref == "environment":
        return effects.environment(key)
    if container.items and key.text.isdecimal() and len(key.text) < 4 and int(key.text) < len(container.items):
        return container.items[int(key.text)]
    if container.ref.endswith(("__dict__", "sys.modules")):
        container = Value(ref=container.ref.removesuffix(".__dict__").replace("sys.modules", "global"))
    return attribute(effects, container, key.text) if key.is_known else blend((container,))


def combine(operator: str, left: Value, right: Value) -> Value:
    if operator == "+":
        if left.items is not None:
            return replace(blend((left, right)), items=(left.items + (right.items or (blend((right,)),)))[:64])
        return join((left, right))
    if operator == "/":
        return join((left, right), "/")
    if operator == "^":
        return blend((left, right)).marked("decoded")
    if operator == "%":
        return formatted(left, list(right.items or (right,)))
    if operator in ("or", "||", "??"):
        return either(left, right)
    return UNKNOWN if operator in ("===", "!==", "==", "!=", "<", ">", "in") else blend((left, right))


def reverse(value: Value) -> Value:
    return Value(value.text[::-1], value.marks).marked("decoded") if len(value.text) > 1 else blend((value,))


def formatted(template: Value, values: list[Value]) -> Value:
    rest = iter(values)
    pieces = _PLACEHOLDER.split(template.text)
    parts = [part for piece in pieces[:-1] for part in (Value(piece), next(rest, UNKNOWN))]
    return join([*parts, Value(pieces[-1], blend([Value(HOLE, template.marks), *values]).without("host").marks)])
