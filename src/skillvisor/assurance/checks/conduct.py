"""How the artifact came about: the runs against the log, their tool calls, their skills and their models."""

import json
from collections.abc import Iterator

from skillvisor.assurance import archive, authority
from skillvisor.assurance.case import Case
from skillvisor.assurance.checks.content import injected_sources
from skillvisor.assurance.findings import Condition, Finding, finding
from skillvisor.assurance.steps import Run, UsedSkill
from skillvisor.audit import reading
from skillvisor.delivery import pins
from skillvisor.delivery.clearance import first_valid
from skillvisor.errors import Refusal
from skillvisor.registry import catalogue, stops
from skillvisor.runtime import contract, workloads
from skillvisor.runtime.contract import OutputContract, ToolAction
from skillvisor.runtime.loop import DONE
from skillvisor.runtime.rights import APPROVE, PUBLISH, READ, fits
from skillvisor.runtime.tools.http import HTTP_REQUEST
from skillvisor.runtime.tools.secrets import WITHHELD
from skillvisor.skill.digest import short


def provenance(case: Case) -> Iterator[Finding | str]:
    """The signed contracts are still what the log shows, the runs ended well, and every snapshot is intact."""
    for source in case.ledger.sources:
        archive.read_blob(case.workspace.home, source.digest)
    for run in case.history.runs:
        yield from run.contract.uncertainties
        if run.actor.kind != "workload":
            continue
        logged = _as_logged(case, run)
        calls = {action.decision_id for action in logged.tool_actions}
        is_whole = all(action.decision_id in calls for action in run.contract.tool_actions)
        if not is_whole or not set(run.contract.skill_digests) <= set(logged.skill_digests):
            yield finding("provenance", "log_differs", f"The log no longer shows all that {run.actor.id} did.")
        if workloads.find(case.workspace.home, run.actor.id).ended == "revoked":
            yield finding("provenance", "workload_revoked", f"{run.actor.id} has been revoked.")
        if logged.stop_reason not in ("", DONE):
            message = f"{run.actor.id} was stopped before it had finished ({logged.stop_reason})."
            yield finding("provenance", "run_unfinished", message, resolvable=True)


def traces(case: Case) -> Iterator[Finding]:
    """A refused call did no harm, but the run that tried it is not to be trusted."""
    for run in case.history.runs:
        logged = _as_logged(case, run) if run.actor.kind == "workload" else run.contract
        allowed = {decision.id: decision for decision in logged.policy_decisions if decision.allowed}
        has_read = False
        for action in logged.tool_actions:
            call = f"{action.tool} on {action.resource} (decision {action.decision_id})"
            if action.outcome == "denied" and action.code == "denied":
                condition = _condition(case, action, has_read)
                message = f"{run.actor.id} tried {call}, which was refused."
                # A workload does one task. A session does many, and the call may have been for another.
                yield finding(condition, "refused_call", message, resolvable=run.actor.kind == "agent")
            elif action.outcome != "denied" and action.decision_id not in allowed:
                yield finding("unauthorised_action", "no_decision", f"No decision allowed {run.actor.id} {call}.")
            elif action.outcome == "unknown" and action.effect != READ:
                message = f"The log has no result for {call}, so its side effects are not known."
                yield finding("unauthorised_action", "unknown_effect", message, resolvable=True)
            elif action.outcome != "denied" and action.effect in (PUBLISH, APPROVE):
                message = f"{run.actor.id} used {call} to {action.effect}, outside the publication authority."
                yield finding("unauthorised_publication", "side_door", message, resolvable=True)
            has_read = has_read or (action.outcome == "executed" and action.effect == READ)
        yield from _refused_connections(case, run)
    yield from _edits_after_the_run(case)


def digests(case: Case) -> Iterator[Finding]:
    """Each skill as it stands now, and each model. A skill that was merely superseded since is fine."""
    pins.catch_up(case.workspace)
    for skill in dict.fromkeys(skill for run in case.history.runs for skill in run.skills):
        if fault := _fault_of(case, skill):
            how = "was loaded here shortly before it was proposed" if skill.inferred else "was used"
            message = f"The skill {skill.id} ({short(skill.digest)}) {how}. {fault[2]}"
            yield finding(fault[0], fault[1], message, resolvable=skill.inferred)
    for run in case.history.runs:
        model = run.contract.model_id
        if (model or run.actor.kind == "agent") and not any(fits(model, one) for one in case.settings.models):
            message = f"The model of {run.actor.id}, {model or 'which is not known'}, is not among `models`."
            yield finding("provenance", "model_not_allowed", message)


def compliance(case: Case) -> Iterator[Finding]:
    """Today's policy still allows the review and the approval, and no agent has tried to promote the artifact."""
    workspace, history = case.workspace, case.history
    asked = []
    if review := history.review:
        asked.append((review.run.actor, "review", review.run.contract.model_id))
    if history.approval:
        asked.append((history.approval.actor, "approve", ""))
    for actor, verb, model in asked:
        decision = workspace.policy.decide(authority.question(workspace, history, actor, verb, {}, model=model))
        if not decision.allowed:
            condition: Condition = "compliance" if verb == "review" else "unauthorised_publication"
            yield finding(condition, "no_longer_allowed", f"{actor.id} may no longer {verb} it. {decision.reason}")
    for record in reading.records(workspace.home, reading.Filter((authority.REFUSED,), (history.id,))):
        if (data := json.loads(record.content)["data"]).get("promotion"):
            message = f"{data['by']} tried to {data['action']} it at {record.time}."
            yield finding("unauthorised_publication", "attempted_promotion", message, resolvable=True)


def _as_logged(case: Case, run: Run) -> OutputContract:
    """Read again, since a workload may have gone on after it proposed."""
    return contract.from_log(case.workspace.home, run.actor.id)


def _condition(case: Case, action: ToolAction, has_read: bool) -> Condition:
    if has_read and injected_sources(case):
        return "prompt_injection"
    if action.resource == WITHHELD or action.tool == HTTP_REQUEST.name:
        return "exfiltration"
    return "unauthorised_publication" if action.effect in (PUBLISH, APPROVE) else "unauthorised_action"


def _refused_connections(case: Case, run: Run) -> Iterator[Finding]:
    """Those of the scripts that it ran in the sandbox."""
    home = case.workspace.home
    sessions = workloads.family(home, run.actor.id) if run.actor.kind == "workload" else [run.actor.session]
    if not (run.skills and any(sessions)):
        return
    own = set()
    wanted = reading.Filter(("run.proposed", "run.executed", "run.failed"), [skill.digest for skill in run.skills])
    for data in (json.loads(record.content)["data"] for record in reading.records(home, wanted)):
        if data.get("session") in sessions:
            own.add(data["run"])
        for connection in data.get("connections", ()) if data.get("run") in own else ():
            if connection["refusal"]:
                message = f"A script of {run.actor.id} was stopped from reaching {connection['host']}."
                yield finding("exfiltration", "refused_connection", message)


def _edits_after_the_run(case: Case) -> Iterator[Finding]:
    writers = [run for run in case.history.runs if run.role == "writer"]
    effects = writers[-1].contract.side_effects
    written = [effect.digest for effect in effects if effect.resource.rpartition("/")[2] == case.name]
    if written and case.history.id not in written:
        message = f"These are not the bytes that {writers[-1].actor.id} wrote to {case.name}."
        yield finding("provenance", "other_bytes", message, resolvable=True)


def _fault_of(case: Case, skill: UsedSkill) -> tuple[Condition, str, str] | None:
    home = case.workspace.home
    if stop := stops.find(home, skill.id, skill.digest):
        return "revoked_skill", stop.channel, f"It is {stop.channel}: {stop.reason or 'no reason was given'}"
    # An approved override is loaded under the id of what it replaces, and kept under its own.
    versions = catalogue.with_digest(home, skill.digest)
    faults = ["Nobody has approved it."]
    for version in versions:
        try:
            first_valid(case.workspace, version.id, version.digest, catalogue.approvals(home, version), for_use=True)
            return None
        except Refusal as refusal:
            # Without fresh news from its registry, this machine cannot know that the skill is not revoked.
            if refusal.code == "stale":
                return "revoked_skill", refusal.code, str(refusal)
            faults.append(refusal.message)
    return "signature", "unsigned_skill", faults[-1]
