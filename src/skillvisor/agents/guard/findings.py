"""What the guard finds out about an action on the way to its verdict."""

from typing import NamedTuple

from skillvisor.delivery.sessions import Bound
from skillvisor.policy.engine import Decision


class Need(NamedTuple):
    """A capability that takes the user's consent, for each of `digests`."""

    kind: str
    target: str
    digests: tuple[str, ...]
    why: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.target}"


class Findings:
    def __init__(self, bound: list[Bound]) -> None:
        self.bound = bound
        self.to_bind: list[Bound] = []
        self.needs: list[Need] = []
        # The folders of native skills that nobody has approved.
        self.unapproved: list[str] = []
        # For the command line: the bytes to replace, and with what.
        self.edits: dict[tuple[int, int], str] = {}
        self.decision: Decision | None = None

    def of(self, kind: str) -> list[Need]:
        return [need for need in self.needs if need.kind == kind]
