"""A TOML file whose faults are reported with their line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.state.files import read_text

Parsed = TypeVar("Parsed")
Place = tuple[str | int, ...]
_MOST_BYTES = 4 * 1024 * 1024
_FIX = "Correct it; docs/rollout.md describes the file. No request was made."


class Located:
    def __init__(self, path: str) -> None:
        self.path = path
        text = read_text(path, _MOST_BYTES)
        if text is None:
            raise UsageError("bad_plan", f"{path} does not exist.", "`skillvisor rollout init FOLDER` writes a start.")
        self._lines = text.split("\n")
        try:
            self._data = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            found = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", str(error))
            line = found[1] if found and found[1] else len(text.rstrip().split("\n"))
            cause = str(error)[: found.start() if found else None]
            raise UsageError("bad_plan", f"{path}, line {line}: it is not TOML: {cause}.", _FIX) from None

    def read(self, kind: type[Parsed]) -> Parsed:
        try:
            return msgspec.convert(self._data, kind)
        except msgspec.ValidationError as error:
            cause, _, where = str(error).partition(" - at `$")
            steps = re.findall(r"\.(\w+)|\[(\d+)\]", where)
            place: Place = tuple(name or int(number) for name, number in steps)
            if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
                place, cause = (*place, unknown[1]), "there is no such setting"
            cause = cause.replace("Object missing required field", "it lacks").replace("Invalid enum", "no such")
            cause = re.sub(r"Expected `str` matching regex.*", "it must be one line of text", cause)
            raise self.fault(place, cause[0].lower() + cause[1:]) from None

    def fault(self, place: Place, cause: str) -> UsageError:
        name = ".".join(step for step in place if isinstance(step, str))
        return UsageError("bad_plan", f"{self.path}, line {self._line(place)}: {name}{': ' * bool(name)}{cause}.", _FIX)

    @contextmanager
    def blaming(self, place: Place) -> Iterator[None]:
        """What goes wrong inside is a fault of this value."""
        try:
            yield
        except SkillvisorError as error:
            raise self.fault(place, str(error).rstrip(".")) from None

    def _line(self, place: Place) -> int:
        """Where the value starts, or else its table. The parser keeps no positions, so it is asked about prefixes."""
        while not _holds(self._data, place):
            place = place[:-1]
        return bisect_left(range(len(self._lines)), True, key=lambda last: _holds(self._through(last), place)) + 1

    def _through(self, last: int) -> dict[str, Any]:
        """The file up to the end of the statement that this line is in."""
        for end in range(last + 1, len(self._lines)):
            try:
                return tomllib.loads("\n".join(self._lines[:end]))
            except tomllib.TOMLDecodeError:
                continue
        return self._data


def _holds(data: Any, place: Place) -> bool:
    try:
        for step in place:
            data = data[step]
    except (LookupError, TypeError):
        return False
    return True
