"""Artifacts at a terminal."""

import sys
from collections.abc import Sequence

from skillvisor.assurance import archive, briefing, graph
from skillvisor.assurance.archive import Entry
from skillvisor.assurance.briefing import Briefing
from skillvisor.assurance.case import Case
from skillvisor.assurance.dossier import Dossier
from skillvisor.assurance.provenance import Verified
from skillvisor.assurance.steps import Answered
from skillvisor.assurance.summary import Artifact
from skillvisor.cli import output, terminal
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.skill.digest import short

_MOST_FINDINGS = 50


def put(shown: Briefing, yes: bool) -> Answered:
    """Show the briefing, and give how the person agreed."""
    output.write(shown.text + "\n", sys.stderr)
    if yes:
        return "unattended"
    if terminal.can_ask() and terminal.ask("Approve it? [y/N]: ").lower() in ("y", "yes"):
        return "terminal"
    raise Refusal("not_approved", "You have not approved it.", "Answer at a terminal, or read it and give --yes.")


def render(artifact: Artifact) -> str:
    lines = [f"{artifact.artifact_status} {artifact.name}  {short(artifact.id)}  assurance {artifact.assurance_state}"]
    people = {
        "writers": artifact.writers,
        "reviewers": artifact.reviewers,
        "approver": filter(None, [artifact.approver]),
    }
    lines += [f"  {role}: {names}" for role, each in people.items() if (names := ", ".join(each))]
    if passed := [name for name, result in artifact.checks.items() if result == "passed"]:
        lines.append(f"  passed: {', '.join(passed)}")
    lines += [f"  {one.id} {one.condition}: {one.message}" for one in artifact.findings[:_MOST_FINDINGS]]
    if (more := len(artifact.findings) - _MOST_FINDINGS) > 0:
        lines.append(f"  and {more:,} more findings, which --json lists")
    lines += [f"  at {location}" for location in artifact.published_to]
    return output.lines([*lines, *[f"next: {artifact.next}"] * bool(artifact.next)])


def render_content(workspace: Workspace, artifact: str) -> str:
    case = Case(workspace, archive.load(workspace.home, artifact))
    return output.lines(["", *briefing.quoted_text(case), "", *briefing.outline(graph.of_case(case))])


def render_list(entries: Sequence[Entry]) -> str:
    rows = [(short(one.id), one.name, one.artifact_status, one.assurance_state, one.updated_at) for one in entries]
    nothing = "No artifacts. Hand one in with `skillvisor artifact propose FILE --agent writer`.\n"
    return output.table(("id", "name", "status", "assurance", "last step"), rows) or nothing


def render_dossier(dossier: Dossier) -> str:
    lines = [f"{dossier.name}  {dossier.id}", f"{dossier.artifact_status}, assurance {dossier.assurance_state}"]
    lines += [f"  blocked now: {one.message}" for one in dossier.findings]
    lines += ["", "Steps"]
    for event in dossier.events:
        lines += [
            f"  {event.at}  {short(event.artifact)}  {event.what} by {event.by}",
            *(f"      {one}" for one in event.details),
        ]
    lines += ["", "Claims and sources", *(f"  {line}" for line in briefing.outline(dossier.graph))]
    if decision := dossier.decision:
        lines += ["", f"What {decision.approver} was shown before approving ({short(decision.shown_digest)})"]
        lines += [f"  {line}".rstrip() for line in decision.shown.splitlines()]
    return output.lines(lines)


def render_verified(verified: Verified) -> str:
    told = verified.provenance
    lines = [
        f"verified {verified.name}  {short(verified.id)}  signed by {verified.signed_by}",
        f"  AI-generated: {'yes' if told.ai_generated else 'no'}",
        *dict.fromkeys(f"  {one.role}: {one.id} {one.model_id}".rstrip() for one in told.contributions),
        f"  approved by {told.approver} at {told.approved_at} ({told.answered})",
        f"  {told.artifact_status} by {told.publisher} at {told.published_at}",
    ]
    return output.lines(lines)
