"""Line numbers for offsets, at a cost that stays linear however many are asked for."""


class Lines:
    """Counts from the last offset asked for, so ask in roughly ascending order."""

    def __init__(self, text: str, first: int = 1) -> None:
        self._text = text
        self._offset = 0
        self._line = first

    def at(self, offset: int) -> int:
        if offset >= self._offset:
            self._line += self._text.count("\n", self._offset, offset)
        else:
            self._line -= self._text.count("\n", offset, self._offset)
        self._offset = offset
        return self._line


def line_around(text: str, offset: int, reach: int = 1000) -> tuple[int, int]:
    """The start and end of the line that holds `offset`, no further away than `reach`."""
    floor = max(0, offset - reach)
    end = text.find("\n", offset, offset + reach)
    return text.rfind("\n", floor, offset) + 1 or floor, end if end >= 0 else min(len(text), offset + reach)
