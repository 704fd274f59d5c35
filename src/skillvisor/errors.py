"""What can go wrong, in the three families that the exit status tells apart."""

from collections.abc import Mapping
from typing import Any, Self


class SkillvisorError(Exception):
    """Something could not be done. `message` gives the cause and `fix` what to do next."""

    exit_status = 1

    def __init__(self, code: str, message: str, fix: str, facts: Mapping[str, Any] | None = None) -> None:
        super().__init__(code, message, fix)
        # What the log keeps of this error. The message stays out, since it may quote a prompt or a skill.
        self.facts = {**(facts or {}), "code": code}
        self.code = code
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.message} {self.fix}"

    @classmethod
    def from_os(cls, error: OSError) -> Self:
        cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
        return cls("io_failed", cause, "Check the path, its permissions and the room on the disk.")

    def about(self, subject: str, ref: str = "") -> Self:
        """This error, saying which skill it concerns. `REF` in the fix becomes `ref`, or else `subject`."""
        from shlex import quote

        message = self.message if subject in self.message else f"{subject}: {self.message}"
        return type(self)(self.code, message, self.fix.replace(" REF", f" {quote(ref or subject)}"), self.facts)

    def as_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "fix": self.fix}


class UsageError(SkillvisorError):
    """The caller asked for something that has no meaning."""

    exit_status = 2


class Refusal(SkillvisorError):
    """Trust or policy says no."""

    exit_status = 3
