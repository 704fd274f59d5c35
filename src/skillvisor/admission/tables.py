"""Compact ways to write the tables of names that the stages look things up in."""

from collections.abc import Mapping
from typing import TypeVar

Value = TypeVar("Value")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def each(names: str, value: Value) -> dict[str, Value]:
    return dict.fromkeys(names.split(), value)


def by_name(table: Mapping[str, str]) -> dict[str, str]:
    """From `{value: "name name"}` to `{name: value}`."""
    return {name: value for value, names in table.items() for name in names.split()}
