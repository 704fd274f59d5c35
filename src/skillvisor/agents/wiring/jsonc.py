"""Editing JSON in place, so that comments, order and layout stay as their author left them."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?\*/|\A\ufeff)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*,|(,(?=\s*[]}}]))")
_GAP = re.compile(r"[\s,:]*")

Keys = Sequence[str | int]


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def loads(text: str) -> Any:
    """Comments and trailing commas are allowed. Raises ValueError, which names the line."""
    return json.loads(_blank(text))


def is_empty(text: str) -> bool:
    return not _blank(text).strip()


def put(text: str, keys: Keys, value: Any) -> str:
    """Set a value. Missing objects are made, and an index past the end appends."""
    blank = _blank(text)
    container = len(blank) - len(blank.lstrip())
    for depth, key in enumerate(keys):
        members, close = _members(blank, container)
        member = next((one for one in reversed(members) if one.key == key), None)
        if member is None:
            for inner in reversed(keys[depth + 1 :]):
                value = [value] if isinstance(inner, int) else {inner: value}
            return _append(text, container, members, close, key, value)
        container = member.value
    assert member
    return text[: member.value] + _written(text, value, _indent(text, member.start)) + text[member.end :]


def delete(text: str, keys: Keys) -> str:
    """Remove a value that is there. Comments beside it stay."""
    blank = _blank(text)
    container = len(blank) - len(blank.lstrip())
    for key in keys:
        members, _ = _members(blank, container)
        member = next(one for one in reversed(members) if one.key == key)
        container = member.value
    commas, index = _without(_COMMENT, text), members.index(member)
    start = len(text[: member.start].rstrip(" \t"))
    # The line break before it goes too, unless it ends a comment for something that follows on this line.
    if text[:start].endswith("\n") and re.match(r"[ \t]*,?[ \t]*\r?\n", text[member.end :]):
        start -= 2 if text[:start].endswith("\r\n") else 1
    if commas[member.end :].lstrip().startswith(","):
        comma = commas.index(",", member.end)
        return text[:start] + text[member.end : comma] + text[comma + 1 :]
    comma = commas.index(",", members[index - 1].end) if index else start
    return text[:comma] + text[comma + 1 : start] + text[member.end :]


def _append(text: str, container: int, members: list[_Member], close: int, key: str | int, value: Any) -> str:
    newline, outer = _newline(text), _indent(text, container)
    is_spread = bool(members) and "\n" in text[container : members[-1].start]
    indent = _indent(text, members[-1].start) if is_spread else outer + _unit(text)
    entry = newline + indent + (f"{json.dumps(key)}: " if isinstance(key, str) else "") + _written(text, value, indent)
    # After the last member and any comments that follow it.
    end = len(text[:close].rstrip(" \t\r\n"))
    rest = text[end:] if "\n" in text[end:close] else newline + outer + text[close:]
    if not members:
        return text[:end] + entry + rest
    last = members[-1].end
    if "," in _without(_COMMENT, text)[last:close]:
        return f"{text[:end]}{entry},{rest}"
    return f"{text[:last]},{text[last:end]}{entry}{rest}"


def _members(blank: str, container: int) -> tuple[list[_Member], int]:
    """What an object or array holds, and where its closing bracket is."""
    decode, members = json.JSONDecoder().raw_decode, list[_Member]()
    position = _skip(blank, container + 1)
    while blank[position] not in "]}":
        key: str | int = len(members)
        value = position
        if blank[container] == "{":
            key, end = decode(blank, position)
            value = _skip(blank, end)
        end = decode(blank, value)[1]
        members.append(_Member(key, position, value, end))
        position = _skip(blank, end)
    return members, position


def _skip(blank: str, position: int) -> int:
    gap = _GAP.match(blank, position)
    return gap.end() if gap else position


def _blank(text: str) -> str:
    """Plain JSON of the same length."""
    return _without(_LAST_COMMA, _without(_COMMENT, text))


def _without(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[1]) if found[1] else found[0], text)


def _written(text: str, value: Any, indent: str) -> str:
    return json.dumps(value, indent=_unit(text), ensure_ascii=False).replace("\n", _newline(text) + indent)


def _indent(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _unit(text: str) -> str:
    found = re.search(r'\n([ \t]+)"', text)
    return found[1] if found else "  "


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
