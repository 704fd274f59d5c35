"""Named tuples to and from plain data. A model library would cost `load` more than all of its checks."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from skillvisor.errors import SkillvisorError

Record = TypeVar("Record", bound=NamedTuple)

_TEXTS = tuple[str, ...]
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", tuple: "a list"}


class Failure(NamedTuple):
    """One of several references that failed on its own."""

    id: str
    error: SkillvisorError


def worst(failures: "list[Failure]") -> SkillvisorError | None:
    """The error that speaks for a partial result: a refusal outranks a mistake, which outranks a fault."""
    return max((failure.error for failure in failures), key=lambda error: error.exit_status, default=None)


def to_plain(value: Any) -> Any:
    """`value` as JSON data."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, SkillvisorError):
        return value.as_json()
    if fields := getattr(value, "_fields", None) or getattr(value, "__struct_fields__", None):
        return {name: to_plain(getattr(value, name)) for name in fields}
    if isinstance(value, Mapping):
        return {name: to_plain(item) for name, item in value.items()}
    return [to_plain(item) for item in value]


def from_plain(kind: type[Record], data: object) -> Record:
    """A `kind`, all of whose fields have defaults, from a mapping. Each value must have its default's type.

    Raises ValueError, naming the field. A list holds text unless its annotation says otherwise.
    """
    if not isinstance(data, dict):
        raise ValueError("a table of named values was expected")
    defaults: dict[str, Any] = kind._field_defaults
    values = {}
    for name, given in data.items():
        if name not in defaults:
            raise ValueError(f"{name!r} is unknown; the names are {', '.join(defaults)}")
        expected = dict if isinstance(defaults[name], Mapping) else type(defaults[name])
        value = tuple(given) if isinstance(given, list) else given
        if type(value) is not expected and (expected, type(value)) != (float, int):
            raise ValueError(f"{name!r} must be {_TYPE_NAMES.get(expected, 'a table')}")
        if (
            expected is tuple
            and kind.__annotations__[name] == _TEXTS
            and not all(isinstance(item, str) for item in value)
        ):
            raise ValueError(f"{name!r} must be a list of text")
        values[name] = value
    return kind(**values)  # type: ignore[call-overload,no-any-return]
