"""The cap on how many skills one menu or save may hold."""

from collections import Counter
from collections.abc import Sequence

from skillvisor.errors import SkillvisorError
from skillvisor.skill import ids
from skillvisor.skill.limits import Limits

_SUGGESTIONS = 6


def check_size(collection: str, members: Sequence[str], limits: Limits, otherwise: str) -> None:
    """Refuse a collection past the cap, and suggest the largest parts of it that fit."""
    if len(members) <= limits.menu:
        return
    start = len(ids.child_prefix(collection))
    paths = [member[start:].split("/") for member in members]
    counts = Counter(tuple(path[:depth]) for path in paths for depth in range(1, len(path) + 1))
    fitting = [part for part, count in counts.items() if count <= limits.menu < counts.get(part[:-1], len(members))]
    groups = [part for part in fitting if counts[part] > 1] or fitting
    groups.sort(key=lambda part: (-counts[part], len(part), part))
    shown = ", ".join(
        f"{ids.as_reference(ids.child(collection, '/'.join(part)))} ({counts[part]})" for part in groups[:_SUGGESTIONS]
    )
    raise SkillvisorError(
        "limit_exceeded",
        f"{collection} holds {len(members)} skills, past the limit of {limits.menu} (limits.menu).",
        f"Name a part of it, such as {shown}; or {otherwise}.",
    )
