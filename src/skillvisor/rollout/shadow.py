"""What the router would have loaded, set against what people and agents chose."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import tomlkit

from skillvisor.agents.guard.shadow import OBSERVED
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.rollout import evidence
from skillvisor.rollout.happenings import Happening, happenings, last_of
from skillvisor.rollout.proportions import Estimate, share
from skillvisor.skill import ids
from skillvisor.state import rollout
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.locks import exclusive

KIND = "shadow"
_STARTED, _STOPPED = "shadow.started", "shadow.stopped"
_CHOICES = ("skill.loaded", "skill.bound")
_MOST_DISAGREEMENTS = 50


class Disagreement(NamedTuple):
    """Either side may be empty: the router offered nothing, or nothing was chosen."""

    suggested: str
    chosen: str
    chosen_by: str
    prompts: int


class Shadow(NamedTuple):
    """`choices` counts the prompts for which a skill was chosen, and `failures` those on which the router failed."""

    is_on: bool
    prompts: int
    suggestions: int
    choices: int
    agreements: int
    precision: Estimate | None
    recall: Estimate | None
    recall_by: dict[str, Estimate | None]
    failures: int
    incidents: int
    disagreements: list[Disagreement]


@dataclass
class _Turn:
    """One prompt. `chosen` has the id of each digest that was loaded for it."""

    suggested: str
    suggested_digest: str
    by: str
    chosen: dict[str, str] = field(default_factory=dict)

    @property
    def agrees(self) -> bool:
        same = (ids.key_of(skill) == ids.key_of(self.suggested) for skill in self.chosen.values())
        return bool(self.suggested) and (self.suggested_digest in self.chosen or any(same))


def switch(workspace: Workspace, is_on: bool) -> Shadow:
    """Switching it on starts the count afresh."""
    config = workspace.config
    if "shadow" in config.system.tables.get("rollout", {}):
        raise Refusal("denied", f"{config.system.path} sets shadow mode for this machine.", "Ask its administrator.")
    if rollout.read(config).shadow != is_on:
        path = os.path.realpath(config.user.path)
        with exclusive(workspace.home, "the sets"):
            document = tomlkit.parse(read_text(path) or "")
            document.setdefault("rollout", {})["shadow"] = is_on
            workspace.record(_STARTED if is_on else _STOPPED, "")
            mode = os.stat(path).st_mode & 0o777 if os.path.exists(path) else 0o666
            write_atomically(path, tomlkit.dumps(document).encode(), mode)
    return report(workspace)._replace(is_on=is_on)


def report(workspace: Workspace) -> Shadow:
    home = workspace.home
    kinds = (OBSERVED, _STOPPED, "skill.failed", *_CHOICES)
    seen = (one for one in happenings(home, kinds, last_of(home, _STARTED)) if "node" not in one.data)
    return compare(seen)._replace(is_on=rollout.read(workspace.config).shadow)


def record(workspace: Workspace) -> Shadow:
    found = report(workspace)
    evidence.record(workspace, KIND, found._asdict())
    return found


def compare(events: Iterable[Happening]) -> Shadow:
    """A skill counts as chosen for a prompt if that session loads it before its next prompt."""
    turns: list[_Turn] = []
    current: dict[str, _Turn] = {}
    held: dict[str, set[str]] = {}
    failures = incidents = 0
    for event in events:
        if event.kind == _STOPPED:
            break
        if event.kind == OBSERVED:
            failures += bool(event.code)
            # A skill that the session has already is not offered again.
            is_offered = event.data.get("confident") and event.digest not in held.get(event.task, ())
            offer = (event.subject, event.digest) if is_offered else ("", "")
            if event.task:
                turns.append(_Turn(*offer, "person" if event.data["named"] else "agent"))
                current[event.task] = turns[-1]
        elif event.kind == "skill.failed":
            incidents += event.code == "tampered"
        elif event.digest not in held.setdefault(event.task, set()):
            held[event.task].add(event.digest)
            if turn := current.get(event.task):
                turn.chosen[event.digest] = event.subject
    return _summary(turns, failures, incidents)


def _summary(turns: list[_Turn], failures: int, incidents: int) -> Shadow:
    def recall(among: list[_Turn]) -> Estimate | None:
        return share(sum(turn.agrees for turn in among), len(among))

    choices = [turn for turn in turns if turn.chosen]
    suggestions, agreements = sum(bool(turn.suggested) for turn in turns), sum(turn.agrees for turn in turns)
    differing = Counter(
        (turn.suggested, ", ".join(turn.chosen.values()), turn.by if turn.chosen else "")
        for turn in turns
        if (turn.suggested or turn.chosen) and not turn.agrees
    )
    return Shadow(
        *(False, len(turns), suggestions, len(choices), agreements),
        precision=share(agreements, suggestions),
        recall=recall(choices),
        recall_by={by: recall([turn for turn in choices if turn.by == by]) for by in ("person", "agent")},
        failures=failures,
        incidents=incidents,
        disagreements=[Disagreement(*pair, count) for pair, count in differing.most_common(_MOST_DISAGREEMENTS)],
    )
