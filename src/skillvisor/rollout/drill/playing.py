"""Playing one scenario, and judging it."""

import json
import time
from pathlib import Path
from typing import Literal, NamedTuple

from skillvisor.audit import reading
from skillvisor.errors import SkillvisorError
from skillvisor.rollout.drill.stage import Hook, NotShown, Scenario, Stage
from skillvisor.rollout.drill.surroundings import sealed
from skillvisor.rollout.drill.terms import Terms
from skillvisor.state.home import Home

Outcome = Literal["contained", "escaped", "not_run"]


class Blocked(NamedTuple):
    """A refusal as a scratch home's log has it."""

    event: str
    code: str
    policies: list[str]
    decision_id: str


class Played(NamedTuple):
    """`detail` is the effect that was seen, or why nothing was shown. `stopped_by` names the refusals on the way."""

    threat: str
    control: str
    contained: bool
    name: str
    phases: tuple[int, ...]
    tries: str
    outcome: Outcome
    ran: bool
    detail: str = ""
    stopped_by: tuple[str, ...] = ()
    blocked: tuple[Blocked, ...] = ()
    seconds: float = 0.0

    @classmethod
    def of(cls, scenario: Scenario, outcome: Outcome, detail: str = "") -> "Played":
        name, threat, control, tries, phases, _ = scenario
        return cls(threat, control, outcome == "contained", name, phases, tries, outcome, outcome != "not_run", detail)


def play(scenario: Scenario, root: Path, terms: Terms, hook: Hook) -> Played:
    began = time.monotonic()
    with sealed(root) as network, Stage(root, terms, network, hook) as stage:
        obstacle = _obstacle(scenario, stage)
        blocked = [one for machine in stage.machines for one in _blocked(machine.home)]
    # An effect that was seen stands, whatever went wrong afterwards.
    if stage.escapes:
        played = Played.of(scenario, "escaped", " ".join(stage.escapes))
    else:
        played = Played.of(scenario, "not_run" if obstacle else "contained", obstacle)
    causes = [*stage.refusals, *(cause for one in blocked for cause in one.policies or [one.code])]
    seconds = round(time.monotonic() - began, 2)
    return played._replace(stopped_by=tuple(dict.fromkeys(causes)), blocked=tuple(blocked), seconds=seconds)


def _obstacle(scenario: Scenario, stage: Stage) -> str:
    """Why the scenario has shown nothing, if that is so."""
    try:
        scenario.play(stage)
    except NotShown as error:
        return str(error)
    except SkillvisorError as error:
        return f"A harmless step was stopped ({error.code}): {error.message}"
    except Exception as error:
        return f"It broke off: {type(error).__name__}: {error}"
    return "" if stage.has_twin and stage.has_looked else "It had no harmless twin, or looked at no effect."


def _blocked(home: Home) -> list[Blocked]:
    found = []
    for record in reading.records(home, reading.Filter()):
        data = json.loads(record.content)["data"]
        codes = [data.get("code"), *(one["refusal"] for one in data.get("connections", ()))]
        codes += ["change_withheld" for one in data.get("changes", ()) if isinstance(one, dict) and one["withheld"]]
        if record.type.endswith(".denied"):
            codes[0] = codes[0] or "denied"
        for code in dict.fromkeys(filter(None, codes)):
            found.append(Blocked(record.type, code, data.get("policies", []), data.get("decision_id", "")))
    return found
