"""Replacing one table of a TOML file, and leaving every other line as it is.

tomlkit's own editing takes the comments that follow a table with it, and can move a key into a new table.
"""

import re
import tomllib
from typing import Any

import tomlkit


def replace(text: str, parent: str, name: str, table: dict[str, Any] | None) -> str:
    """Put `[parent.name]` at the end, or with None remove it. Raises ValueError if anything else would change."""
    ours = re.compile(rf"""\s*\[\s*{parent}\s*\.\s*['"]?{name}['"]?\s*[.\]]""")
    kept, is_inside = [], False
    for line in text.splitlines(keepends=True):
        if line.lstrip().startswith("["):
            is_inside = bool(ours.match(line))
        if not is_inside or line.lstrip().startswith("#"):
            kept.append(line)
    edited, newline = "".join(kept), "\r\n" if "\r\n" in text else "\n"
    if table is not None:
        gap = "" if not edited or edited.endswith(2 * newline) else newline if edited.endswith("\n") else 2 * newline
        edited += gap + tomlkit.dumps({parent: {name: table}}).replace("\n", newline)
    expected = tomllib.loads(text)
    expected.setdefault(parent, {}).pop(name, None)
    expected[parent] |= {} if table is None else {name: table}
    if {parent: {}} | tomllib.loads(edited) != expected:
        raise ValueError(f"{parent}.{name} is not a table of its own")
    return edited
