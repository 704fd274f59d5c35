"""The output contract. It is filled from the log, so nothing that a model says about itself can enter it."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from skillvisor.audit import reading
from skillvisor.errors import UsageError
from skillvisor.runtime import workloads
from skillvisor.runtime.rights import READ
from skillvisor.skill.digest import digest_bytes
from skillvisor.state.home import Home

Digest = Annotated[str, Meta(pattern="^sha256:[0-9a-f]{64}$")]
Outcome = Literal["executed", "failed", "denied", "unknown"]
# An event's type, subject, digest and data.
_Logged = tuple[str, str, str, dict[str, Any]]

_EVENTS = (
    "action.proposed",
    "action.authorised",
    "action.denied",
    "action.executed",
    "action.failed",
    "action.rejected",
    "model.answered",
    "skill.loaded",
    "task.stopped",
)


class ToolAction(Struct, forbid_unknown_fields=True):
    """`unknown`: it was authorised, and no result was recorded."""

    decision_id: str
    workload: str
    tool: str
    effect: str
    resource: str
    parameters_digest: Digest
    outcome: Outcome = "unknown"
    result_digest: str = ""
    code: str = ""


class PolicyDecision(Struct, forbid_unknown_fields=True):
    id: str
    # What was decided: the loading of a skill, or the use of a tool.
    subject: str
    allowed: bool
    policies: list[str] = []
    reason: str = ""
    approval_id: str = ""


class SideEffect(Struct, forbid_unknown_fields=True):
    decision_id: str
    effect: str
    resource: str
    # Of the new content, where that is a file.
    digest: str = ""


class Usage(Struct, forbid_unknown_fields=True):
    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


class OutputContract(Struct, forbid_unknown_fields=True):
    """What a run proposes, and how it came about. Only a step outside the run can raise its status."""

    artifact_status: Literal["proposed"]
    skill_digests: list[Digest]
    model_id: str
    # The digests of the results that tools read. A skill is an instruction, and never evidence.
    evidence_refs: list[str]
    tool_actions: list[ToolAction]
    policy_decisions: list[PolicyDecision]
    side_effects: list[SideEffect]
    uncertainties: list[str]
    assurance_state: Literal["unverified"]
    workload: str = ""
    task_id: str = ""
    # The model's last words. The log holds only their digest.
    output: str = ""
    output_digest: str = ""
    # `done`, or the code of what stopped the run. Empty while it is going on.
    stop_reason: str = ""
    usage: Usage = msgspec.field(default_factory=Usage)


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(OutputContract)}


def parse(text: str | bytes) -> OutputContract:
    """A contract as somebody presents it. To believe it, compare it with `from_log`."""
    try:
        return msgspec.json.decode(text, type=OutputContract)
    except msgspec.DecodeError as error:
        fix = "Use what `execute_with_skill` returned, or `skillvisor workload contract ID --json`."
        raise UsageError("bad_contract", f"That is not an output contract: {error}.", fix) from None


def from_log(home: Home, workload_id: str, output: str = "") -> OutputContract:
    """What the log shows of a workload and the workers below it."""
    workload, _, after_seq, _ = workloads.find(home, workload_id)
    contract = OutputContract("proposed", [], "", [], [], [], [], [], "unverified", workload.id, workload.task_id)
    return _filled(contract, _events(home, workloads.family(home, workload_id), after_seq), output)


def of_session(home: Home, session: str) -> OutputContract:
    """What the log shows of an agent session that has no workload."""
    contract = OutputContract("proposed", [], "", [], [], [], [], [], "unverified", session)
    return _filled(contract, _events(home, [session], 0), "")


def _filled(contract: OutputContract, events: Iterable[_Logged], output: str) -> OutputContract:
    filler = _Filler(contract)
    for kind, subject, digest, data in events:
        filler.take(kind, subject, digest, data)
    for action in contract.tool_actions:
        if action.outcome != "executed":
            how = {"denied": "was refused", "failed": "failed", "unknown": "has no recorded result"}[action.outcome]
            code = f" ({action.code})" if action.code else ""
            contract.uncertainties.append(f"{action.tool} on {action.resource} {how}{code}.")
    if output and contract.output_digest not in ("", digest_bytes(output.encode(errors="replace"))):
        raise UsageError("bad_contract", "That output is not the one that was recorded.", "Give it unchanged.")
    contract.output = output
    return contract


def _events(home: Home, members: Sequence[str], after_seq: int) -> Iterable[_Logged]:
    for record in reading.records(home, reading.Filter(_EVENTS), after_seq):
        if any(member in record.content for member in members):
            content = json.loads(record.content)
            if content["data"].get("workload", content["data"].get("session")) in members:
                yield record.type, content["subject"], record.digest, content["data"]


class _Filler:
    def __init__(self, contract: OutputContract) -> None:
        self._contract = contract
        self._actions: dict[str, ToolAction] = {}

    def take(self, kind: str, subject: str, digest: str, data: dict[str, Any]) -> None:
        contract = self._contract
        if kind == "skill.loaded":
            contract.skill_digests += [digest] * (digest not in contract.skill_digests)
            contract.policy_decisions.append(PolicyDecision(data["decision_id"], subject, True))
            if data["channel"] == "upstream":
                contract.uncertainties.append(f"Nobody approved the skill {subject}.")
        elif kind == "model.answered":
            contract.model_id = contract.model_id or subject
            usage = contract.usage
            usage.steps += 1
            usage.input_tokens += data["input_tokens"]
            usage.output_tokens += data["output_tokens"]
            usage.cost += data["cost"]
        elif kind == "task.stopped":
            if data["workload"] == contract.workload:
                contract.model_id = data["model"]
                contract.stop_reason, contract.output_digest = data["stop_reason"], data["output_digest"]
            if data["stop_reason"] != "done":
                contract.uncertainties.append(f"The run was stopped early: {data['reason']}")
        elif kind == "action.rejected":
            contract.uncertainties.append(f"A call to {subject or 'an unknown tool'} was not usable ({data['code']}).")
        else:
            self._take_action(kind, subject, data)

    def _take_action(self, kind: str, tool: str, data: dict[str, Any]) -> None:
        contract, decision_id = self._contract, data["decision_id"]
        if kind == "action.proposed":
            about = (data["workload"], tool, data["effect"], data["resource"], data["parameters_digest"])
            self._actions[decision_id] = ToolAction(decision_id, *about)
            contract.tool_actions.append(self._actions[decision_id])
            return
        action = self._actions[decision_id]
        action.code = data.get("code", "")
        if kind in ("action.authorised", "action.denied"):
            allowed = kind == "action.authorised"
            action.outcome = "unknown" if allowed else "denied"
            facts = (data["policies"], data.get("reason", ""), data["approval_id"])
            contract.policy_decisions.append(PolicyDecision(decision_id, tool, allowed, *facts))
            return
        action.outcome = "executed" if kind == "action.executed" else "failed"
        action.result_digest = data.get("result_digest", "")
        contract.evidence_refs += [action.result_digest] * (data.get("is_evidence", False))
        contract.side_effects += [SideEffect(decision_id, "write", *change) for change in data.get("changes", ())]
        # A request that failed may still have arrived.
        if action.effect != READ and "changes" not in data:
            contract.side_effects.append(SideEffect(decision_id, action.effect, action.resource))
