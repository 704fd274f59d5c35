"""What the `rollout` commands print."""

import os
from typing import TYPE_CHECKING

from skillvisor.cli import output
from skillvisor.skill.digest import short
from skillvisor.skill.text import one_line

if TYPE_CHECKING:
    from skillvisor.rollout.build import Build
    from skillvisor.rollout.canary import Standing
    from skillvisor.rollout.dossier import Verdict
    from skillvisor.rollout.experiment.conduct import Outcome
    from skillvisor.rollout.gates import Status
    from skillvisor.rollout.proportions import Estimate
    from skillvisor.rollout.shadow import Shadow

_COLOURS = {"passed": "green", "GO": "green", "failed": "red", "escaped": "red", "REJECT": "red"}


def status(found: "Status") -> str:
    text = ""
    for gate in found.gates:
        text += f"{output.paint(f'Phase {gate.phase}, {gate.title}:', 'bold')} {_painted(gate.state)}\n"
        for check in gate.checks:
            text += f"  {_painted(check.state, 8)}  {one_line(f'{check.what}: {check.found}')}\n"
    return f"{text}\nBasis: {found.basis}\nAs it stands: {_painted(found.verdict)}\n"


def verdict(found: "Verdict") -> str:
    page = os.path.join(found.dossier, "dossier.html")
    return f"{_painted(found.verdict)}\n" + output.lines([*(f"  {one}" for one in found.reasons), f"Dossier: {page}"])


def experiment(run: "Outcome") -> str:
    power = f"{run.power.pairs:,} pairs over {run.power.tasks} tasks for each model, power {run.power.power:.0%}"
    text = output.lines([f"{run.name}: plan {short(run.plan)}, {run.trials:,} trials, {power}"])
    for model in run.models:
        rows = [
            (
                *(name, one.trials, sum(one.errors.values())),
                *(_percent(one.metrics[metric]) for metric in ("trigger_f1", "valid_success")),
                *(_number(one.metrics[name]) for name in ("input_tokens", "cost_per_valid_success")),
            )
            for name, one in model.conditions.items()
        ]
        header = (one_line(model.model), "TRIALS", "ERRORS", "TRIGGER F1", "VALID", "INPUT TOKENS", "COST PER VALID")
        checks = (f"  {'met' if one.is_met else 'NOT MET':7}  {one.criterion}: {one.found}" for one in model.checks)
        text += "\n" + output.table(header, rows) + output.lines(checks)
    if run.models:
        page = os.path.join(run.folder, "report.html")
        text += output.lines(["", f"{run.finished:,} trials are done, for {run.spent:.4g}. Report: {page}"])
    return text


def shadow(found: "Shadow") -> str:
    by = ", ".join(f"{name} {_percent(share)}" for name, share in found.recall_by.items())
    counts = f"{found.prompts:,} prompts, {found.suggestions:,} would-be suggestions, {found.choices:,} choices."
    lines = [f"Shadow mode is {'on' if found.is_on else 'off'}. {counts}"]
    if found.prompts:
        lines += [f"Precision {_percent(found.precision)}", f"Recall    {_percent(found.recall)}; chosen by {by}"]
    if found.failures:
        lines.append(f"The router failed on {found.failures:,} prompts.")
    rows = [(one.prompts, one.suggested or "-", one.chosen or "-", one.chosen_by) for one in found.disagreements]
    return output.lines(lines) + output.table(("PROMPTS", "THE ROUTER", "CHOSEN", "BY"), rows)


def canary(found: "Standing") -> str:
    route = found.route
    head = f"{route.id}: {found.state}; {route.share * 100:g}% of {route.unit} until {route.expires_at}. {found.reason}"
    rows = [
        (name, short(arm.digest), arm.loads, arm.tasks, _percent(arm.valid), arm.seconds or "-", len(arm.critical))
        for name, arm in (("canary", found.canary), ("in use", found.baseline))
    ]
    table = output.table(("", "DIGEST", "LOADS", "OUTCOMES", "VALID", "SECONDS", "CRITICAL"), rows)
    return output.lines([head.rstrip()]) + table + f"Difference in valid outcomes: {_percent(found.gain)}\n"


def build(found: "Build") -> str:
    counts = (
        f"{found.tests:,} tests, of which {found.skipped_tests} skipped; {len(found.sbom['components'])} components"
    )
    return output.lines([f"Recorded the build {short(found.wheels[0])}: {counts}.", *found.problems])


def _painted(state: str, width: int = 0) -> str:
    return output.paint(state.ljust(width), _COLOURS.get(state, "yellow"))


def _percent(found: "Estimate | None") -> str:
    return found.as_percent() if found else "-"


def _number(found: "Estimate | None") -> str:
    return "-" if found is None else f"{found.value:,.0f}" if found.value >= 100 else f"{found.value:.3g}"
