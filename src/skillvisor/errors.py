"""What can go wrong, in the three families that the exit status tells apart."""

from typing import Any


class SkillvisorError(Exception):
    """Something could not be done. `message` gives the cause and `fix` what to do next."""

    exit_status = 1

    def __init__(self, code: str, message: str, fix: str) -> None:
        super().__init__(code, message, fix)
        self.code = code
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message} {self.fix}"

    def as_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "fix": self.fix}


class UsageError(SkillvisorError):
    """The caller asked for something that has no meaning."""

    exit_status = 2


class Refusal(SkillvisorError):
    """Trust or policy says no."""

    exit_status = 3
