"""A call of a library function, as its handler sees it."""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.values import UNKNOWN, Value, blend


class Call(Struct, frozen=True):
    ref: str
    method: str
    owner: Value
    arguments: list[Value]
    keywords: dict[str, Value]

    def at(self, position: int, *names: str) -> Value:
        if position < len(self.arguments):
            return self.arguments[position]
        return next((self.keywords[name] for name in names if name in self.keywords), UNKNOWN)

    @property
    def name(self) -> str:
        return self.method or self.ref.rpartition(".")[2]

    @property
    def given(self) -> Value:
        return blend([*self.arguments, *self.keywords.values()])


Handler = Callable[[Effects, Call], Value]


@lru_cache(maxsize=4096)
def root_of(ref: str) -> str:
    return re.split(r"[.(/]", ref, maxsplit=1)[0]
