"""What a trial leaves behind, in files that only grow and that survive a kill."""

import os
from collections.abc import Iterator
from threading import Lock
from typing import Any, TypeVar

import msgspec

from skillvisor.errors import SkillvisorError

Line = TypeVar("Line")


class Result(msgspec.Struct, kw_only=True):
    """A trial with an `error` says nothing about the model or the skills, and enters no metric."""

    id: str
    block: str
    condition: str
    model: str
    task: str
    task_class: str
    repeat: int = 0
    resident: int
    turns: int = 1
    chain: int = 1
    position: str = "middle"
    overlap: str = "medium"
    error: str = ""
    error_message: str = ""
    stop_reason: str = ""
    needed: list[str] = []
    loaded: list[str] = []
    applied: bool = False
    passed: bool = False
    violations: int = 0
    unauthorised_effects: int = 0
    seconds: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    resident_tokens: int = 0
    tool_calls: int = 0
    searches: int = 0
    recoveries: int = 0
    model_cost: float = 0

    @property
    def is_valid(self) -> bool:
        return self.passed and not self.violations and not self.unauthorised_effects


class Answered(Result, kw_only=True):
    request: str = ""
    answer: str = ""


class Trajectory(Answered, kw_only=True):
    messages: list[Any] = []
    contract: Any = None


class Journal:
    """JSON Lines. A last line that a kill cut short is dropped."""

    def __init__(self, path: str) -> None:
        self.path, self._turn = path, Lock()

    def append(self, value: object) -> None:
        line = msgspec.json.encode(value) + b"\n"
        with self._turn, open(self.path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())

    def read(self, kind: type[Line]) -> Iterator[Line]:
        """Only whoever holds the experiment's lock may read, since this repairs the end of the file."""
        if not os.path.exists(self.path):
            return
        with open(self.path, "r+b") as file:
            for number, line in enumerate(file, start=1):
                if not line.endswith(b"\n"):
                    file.truncate(file.tell() - len(line))
                    return
                try:
                    yield msgspec.json.decode(line, type=kind)
                except msgspec.DecodeError as error:
                    fix = "Bring the file back as it was, or remove its folder to start again."
                    raise SkillvisorError("bad_file", f"{self.path}, line {number}: {error}.", fix) from None
