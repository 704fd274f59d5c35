"""What an approver is shown, as text. Its digest goes into the approval, and the dossier gives it back unchanged."""

from collections.abc import Iterator
from typing import NamedTuple

from skillvisor.assurance import graph, summary
from skillvisor.assurance.case import Case
from skillvisor.assurance.graph import Graph
from skillvisor.assurance.history import History
from skillvisor.assurance.steps import Resolved, Reviewed, Run
from skillvisor.skill.digest import digest_bytes, short
from skillvisor.skill.text import one_line, printable

_MOST_CHARACTERS = 200_000


class Briefing(NamedTuple):
    id: str
    text: str
    digest: str


def compose(case: Case) -> Briefing:
    history = case.history
    checks = summary.last_checks(history)
    results = (f"{check.name}: {'resolved by an approver' if check.findings else 'passed'}" for check in checks)
    sections = {
        f"{case.name}, {len(case.content):,} bytes of {history.proposal.data_class} data\n{history.id}": quoted_text(
            case
        ),
        "Claims and sources": map(printable, outline(graph.of_case(case))),
        "Who made it": map(one_line, dict.fromkeys(map(describe, history.runs))),
        "Checks": map(one_line, results),
        "Worth knowing": map(
            one_line, dict.fromkeys((*(note for one in checks for note in one.notes), *_remarks(history)))
        ),
    }
    filled = {title: list(lines) for title, lines in sections.items()}
    text = "\n".join(
        printable(title) + "\n" + "".join(f"  {line}\n" for line in lines) for title, lines in filled.items() if lines
    )
    return Briefing(history.id, text, digest_bytes(text.encode()))


def outline(found: Graph) -> Iterator[str]:
    """The evidence graph as lines."""
    for claim in found.claims:
        yield one_line(f"{claim.id} [{claim.status}, {claim.kind}{', not core' * (not claim.core)}] {claim.text}")
        details = [f'from {one.source}: "{one.quote}"' for one in claim.evidence]
        details += [f"follows from {', '.join(claim.follows_from)}"] * bool(claim.follows_from)
        yield from (f"    {one_line(line)}" for line in (*details, *(f"! {one.message}" for one in claim.findings)))
    for source in found.sources:
        yield one_line(f"source {source.id} {short(source.digest)} {source.title} {source.url or source.path}")
        if source.read_by:
            skills = "".join(f", skill {short(digest)}" for digest in source.skill_digests)
            model = f", model {source.model_id}" * bool(source.model_id)
            yield "    " + one_line(f"{source.tool} by {source.read_by}, decision {source.decision_id}{model}{skills}")
        else:
            yield "    supplied by the writer; the log shows no tool reading it"


def describe(run: Run) -> str:
    parts = [f"{run.role} {run.actor.id}", *[f"model {run.contract.model_id}"] * bool(run.contract.model_id)]
    parts += [f"skill {one.id} {short(one.digest)}{' (loaded here lately)' * one.inferred}" for one in run.skills]
    return ", ".join(parts)


def quoted_text(case: Case, bar: str = "| ") -> Iterator[str]:
    if case.text is None:
        yield "It is not text. Open the file, and compare its SHA-256 with the one above."
        return
    # The bar keeps the artifact's own words from passing for part of this briefing.
    yield from (f"{bar}{printable(line)}".rstrip() for line in case.text[:_MOST_CHARACTERS].splitlines())
    if (more := len(case.text) - _MOST_CHARACTERS) > 0:
        yield f"{more:,} more characters are not shown. Read them in the file."


def _remarks(history: History) -> Iterator[str]:
    if history.proposal.repairs:
        yield f"This is repair {history.proposal.repairs}, of {short(history.proposal.parent)}."
    for step in history.steps:
        if isinstance(step.body, Reviewed) and step.body.note:
            yield f"{step.actor.id} notes: {step.body.note}"
        elif isinstance(step.body, Resolved):
            yield from (f"{step.actor.id} resolved ({step.body.reason}): {one.message}" for one in step.body.findings)
