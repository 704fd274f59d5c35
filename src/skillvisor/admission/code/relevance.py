"""Which names can lead to an effect. Most statements mention none, and need not be walked."""

from collections import defaultdict

_WORD_CHARACTERS = bytes(c if c > 127 or chr(c).isalnum() or c in b"_$" else 32 for c in range(256))


class Relevance:
    """Starts with the names of library calls, and grows by each variable and function that touches one.

    Names are not told apart by scope, which can only make more of the code count.
    """

    def __init__(self, names: frozenset[bytes]) -> None:
        self._names = set(names)
        self._mentioned_by: dict[bytes, list[bytes]] = defaultdict(list)

    def matters(self, source: bytes) -> bool:
        # Letters outside ASCII may be another spelling of any name.
        return not self._names.isdisjoint(source.translate(_WORD_CHARACTERS).split()) or not source.isascii()

    def add(self, name: str) -> None:
        pending = [name.encode()]
        while pending:
            word = pending.pop()
            self._names.add(word)
            pending += self._mentioned_by.pop(word, ())

    def define(self, name: str, source: bytes) -> None:
        """A function counts as soon as anything that it mentions does."""
        if self.matters(source):
            self.add(name)
            return
        encoded = name.encode()
        for word in set(source.translate(_WORD_CHARACTERS).split()):
            self._mentioned_by[word].append(encoded)
