"""May this identity take this step? The fixed rules come first, then Cedar. A refusal is logged."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from skillvisor.assurance import actors, archive, settings
from skillvisor.assurance.actors import Who
from skillvisor.assurance.history import FOR_PEOPLE, POSSIBLE_IN, History
from skillvisor.assurance.steps import Actor, Body, Proposed, Rejected, Run
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.policy.engine import Entity, Request

REFUSED = "artifact.refused"


@contextmanager
def attempt(workspace: Workspace, kind: type[Body], artifact: str, who: Who) -> Iterator[tuple[History, Actor]]:
    """The artifact's history and the actor, if the fixed rules let that actor take this step now."""
    actor, digest = actors.identify(workspace, who), archive.expand(workspace.home, artifact)
    try:
        history = archive.load(workspace.home, digest)
        history.check_may(kind, actor)
        yield history, actor
    except Refusal as refusal:
        if refusal.code != "log_unwritable":
            is_promotion = kind in FOR_PEOPLE and kind is not Rejected and actor.kind != "person"
            facts = {"by": actor.id, "action": POSSIBLE_IN[kind][0], "code": refusal.code, "promotion": is_promotion}
            workspace.record(REFUSED, "", digest, artifact=digest, **facts)
        raise


def require(workspace: Workspace, history: History, actor: Actor, verb: str, **context: Any) -> str:
    """The id of the decision that allows it."""
    return workspace.policy.require(question(workspace, history, actor, verb, context)).id


def question(
    workspace: Workspace,
    history: History,
    actor: Actor,
    verb: str,
    context: Mapping[str, Any],
    *,
    model: str = "",
    proposal: Proposed | None = None,
) -> Request:
    """`proposal` is one that is not in the history yet."""
    configured = settings.read(workspace.config)
    runs: Sequence[Run] = proposal.runs if proposal else history.runs
    proposal = proposal or history.proposal
    writing = [run for run in runs if run.role == "writer"]
    # A workload with no model, such as one that only gathers sources, belongs to no family.
    modelled = [run for run in writing if run.contract.model_id or run.actor.kind == "agent"]
    principal = {
        "name": actor.id,
        "kind": actor.kind,
        "owner": actor.owner,
        "roles": settings.roles_of(configured, actor.id),
        "family": settings.family_of(configured, model),
    }
    resource = {
        "name": proposal.name,
        "status": history.status,
        "data_class": proposal.data_class,
        "writers": [run.actor.id for run in writing],
        "reviewers": [run.actor.id for run in runs if run.role == "reviewer"],
        "owners": [run.actor.owner for run in writing],
        "families": [settings.family_of(configured, run.contract.model_id) for run in modelled],
        "models": [run.contract.model_id for run in runs if run.contract.model_id],
        "skills": [skill.digest for run in runs for skill in run.skills],
        "core_claims": proposal.core_claims,
        "repairs": proposal.repairs,
    }
    entities = Entity("Contributor", actor.id, principal), Entity("Artifact", history.id, resource)
    return Request("assurance", entities[0], f"{verb}Artifact", entities[1], context)
