"""The decision point over HTTP: workloads, the skills that they load, their actions, and a person's approval of one."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from skillvisor.errors import Refusal
from skillvisor.runtime import actions, approvals, holdings, workloads
from skillvisor.runtime.approvals import ActionRequest
from skillvisor.runtime.decisions import Verdict
from skillvisor.runtime.workloads import Agent, Task, Workload
from skillvisor.server.api.catalogue import Procedure, procedure
from skillvisor.server.inputs import Text, Texts
from skillvisor.server.routing import Call, Router

router = Router()
Effect = Literal["read", "write", "publish", "approve"]
_ACTION_BYTES = 256 * 1024


class Starting(msgspec.Struct, forbid_unknown_fields=True):
    """`capabilities` and `effects` narrow the grant. `ask` names the effects that need a person's approval."""

    task: Text = ""
    grant: Text = "default"
    capabilities: Texts | None = None
    effects: list[Effect] | None = None
    ask: list[Effect] = []
    data_class: Text = "internal"
    agent_type: Text = "agent"
    agent_version: Text = ""
    node: Text = "unknown"


class Identified(msgspec.Struct):
    id: Text


class Taking(Identified, forbid_unknown_fields=True):
    ref: Text


class Proposal(msgspec.Struct, forbid_unknown_fields=True):
    """`needs` are capabilities, such as fs.read:README.md. `parameters` reach policy; the log gets only their names."""

    workload: Text
    tool: Annotated[Text, msgspec.Meta(min_length=1)]
    effect: Effect
    needs: Texts = []
    parameters: dict[str, Any] = {}
    operation: Text = ""
    path: Text = ""


class Pending(NamedTuple):
    actions: list[ActionRequest]


@router.post("/v1/workloads", "start", cost=5)
def start(call: Call, given: Starting) -> Workload:
    """An identity for one agent and one task, acting for the caller."""
    if given.grant not in call.server.settings.grants:
        fix = "Ask an administrator to add it to `grants` under [server] in config.toml."
        raise Refusal("denied", f"The grant {given.grant!r} is not on offer here.", fix)
    task = Task("", given.task, given.capabilities, given.effects, given.ask, given.data_class)
    agent = Agent(given.agent_type, given.agent_version, given.node or "unknown")
    return workloads.issue(call.workspace, task, given.grant, agent)


@router.post("/v1/workloads/{id}/skills", "decide")
def take_skill(call: Call, given: Taking) -> Procedure:
    """Load a skill for a workload, whose actions are from then on held to what was admitted for it."""
    return procedure(holdings.take(call.workspace, own(call, given.id), given.ref))


@router.route("DELETE", "/v1/workloads/{id}", "decide")
def finish(call: Call, given: Identified) -> Workload:
    """End a workload, with its tokens and open requests."""
    workload = own(call, given.id)
    workloads.finish(call.workspace, workload.id)
    return workload


@router.post("/v1/decisions", "decide", batched=True, body_bytes=_ACTION_BYTES)
def decide(call: Call, given: Proposal) -> Verdict:
    """Whether a workload may take an action. Act only if `allowed` is true. It is logged before it is sent."""
    action = actions.describe(given.tool, given.effect, given.needs, given.parameters, given.operation, given.path)
    assert call.batch
    return call.batch.authorise(call.workspace, own(call, given.workload).id, action)


@router.get("/v1/actions", "approve")
def pending(call: Call) -> Pending:
    """The actions that wait for a person."""
    return Pending(approvals.pending(call.home))


@router.post("/v1/actions/{id}/approval", "approve")
def approve(call: Call, given: Identified) -> ActionRequest:
    """Allow exactly this action, once. An action of one's own workload can be allowed only in the console."""
    asker = workloads.find(call.home, approvals.get(call.home, given.id).workload).workload
    # The key that started the workload may be in the agent's hands.
    if asker.owner == call.caller.name and not call.caller.browser:
        raise Refusal("denied", "A key cannot approve what its own workload asks.", "Approve it in the console.")
    return approvals.approve(call.workspace, given.id)


@router.post("/v1/actions/{id}/denial", "approve")
def deny(call: Call, given: Identified) -> ActionRequest:
    """Refuse an action."""
    return approvals.deny(call.workspace, given.id)


def own(call: Call, workload_id: str) -> Workload:
    workload = (call.batch.standing if call.batch else workloads.find)(call.home, workload_id).workload
    if call.caller.name not in (workload.owner, workload.id):
        raise Refusal("denied", f"{workload.id} is somebody else's workload.", "Start one with POST /v1/workloads.")
    return workload
