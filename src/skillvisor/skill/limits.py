"""Bounds on what a skill or collection may hold: the `[limits]` section of the configuration."""

from typing import NamedTuple

from skillvisor.errors import SkillvisorError


class Limits(NamedTuple):
    files: int = 10_000
    skill_bytes: int = 256 * 1024 * 1024
    frontmatter_bytes: int = 64 * 1024
    depth: int = 32
    menu: int = 128

    def check(self, name: str, amount: int, subject: str) -> None:
        """Refuse `subject` if `amount` is past the limit called `name`."""
        limit = getattr(self, name)
        if amount > limit:
            raise SkillvisorError(
                "limit_exceeded",
                f"{subject} is past the limit of {limit:,} {_UNITS[name]} (limits.{name}).",
                f"Make it smaller, or raise `{name}` under [limits] in config.toml.",
            )


DEFAULT_LIMITS = Limits()

_UNITS = {
    "files": "files",
    "skill_bytes": "bytes",
    "frontmatter_bytes": "bytes of frontmatter",
    "depth": "folder levels",
    "menu": "skills",
}
