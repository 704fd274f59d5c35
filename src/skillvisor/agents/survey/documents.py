"""Reading other programs' configuration, in which any value may be of any type."""

import tomllib
from typing import Any

from skillvisor.agents.wiring import jsonc
from skillvisor.errors import SkillvisorError
from skillvisor.state.files import read_text

# Claude Code keeps years of history in one of these.
MOST_BYTES = 128 * 1024 * 1024


def read_document(path: str) -> dict[str, Any]:
    """TOML, or JSON that may have comments and trailing commas. An absent or empty file is an empty table."""
    text = read_text(path, MOST_BYTES) or ""
    try:
        return (
            tomllib.loads(text) if path.endswith(".toml") else table({} if jsonc.is_empty(text) else jsonc.loads(text))
        )
    except (ValueError, RecursionError) as error:
        raise SkillvisorError("bad_file", f"{path} cannot be read: {error}.", "Correct that line.") from None


def table(value: Any, *keys: str) -> dict[str, Any]:
    """The table that `keys` lead to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def texts(value: Any) -> list[str]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]
