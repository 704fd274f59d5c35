"""Who takes a step, and what the log shows of their work. Nothing here is taken from a model's own account."""

import json
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from skillvisor.assurance import settings
from skillvisor.assurance.steps import Actor, Role, Run, UsedSkill
from skillvisor.audit import reading
from skillvisor.clock import timestamp
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.runtime import contract, workloads
from skillvisor.runtime.contract import OutputContract, PolicyDecision
from skillvisor.skill.digest import hash_bytes

# What each agent sets for the commands that it runs: (the agent, whether the value is its session's id).
AGENT_VARIABLES = {
    "CODEX_THREAD_ID": ("codex", True),
    "CLAUDE_CODE_SESSION_ID": ("claude-code", True),
    "CLAUDECODE": ("claude-code", False),
    "GEMINI_CLI": ("gemini", False),
    "CURSOR_AGENT": ("cursor", False),
}


class Who(NamedTuple):
    """An agent by name or session, or a workload. With none of them it is the person."""

    agent: str = ""
    session: str = ""
    workload: str = ""


PERSON = Who()


def in_shell(typed: Who, environment: Mapping[str, str]) -> Who:
    """A command that an agent runs is the agent's, even if it does not say so."""
    for variable, (name, is_session) in AGENT_VARIABLES.items():
        if value := environment.get(variable):
            session = value if is_session else typed.session
            return typed._replace(agent=typed.agent or ("" if session else name), session=session)
    return typed


def identify(workspace: Workspace, who: Who) -> Actor:
    own = workspace.actor if workspace.actor.startswith(workloads.PREFIX) else os.environ.get(workloads.VARIABLE)
    if workload_id := own or who.workload:
        return _workload(workspace, workload_id, who.session)
    if who == PERSON and not workspace.from_model:
        return Actor(workspace.actor, "person", workspace.actor)
    name = who.agent.strip().lower() or f"session-{hash_bytes(who.session.encode(errors='replace'))[:8]}"
    if not re.fullmatch(r"[\w.-]{1,64}", name) or len(who.session) > 256 or not who.session.isprintable():
        raise UsageError("bad_identity", "That is not an agent's name or session.", "Use a word, such as `writer`.")
    return Actor(f"agent:{name}", "agent", workspace.actor, who.session)


def run_of(workspace: Workspace, actor: Actor, role: Role) -> Run:
    home = workspace.home
    if actor.kind == "workload":
        held = (skill for member in workloads.family(home, actor.id) for skill in workloads.find(home, member).skills)
        skills = list(dict.fromkeys(UsedSkill(skill.id, skill.digest) for skill in held))
        return Run(actor, role, contract.from_log(home, actor.id), skills)
    loads = _loads(workspace, actor) if actor.kind == "agent" or role == "writer" else {}
    unknown = [f"{actor.id} ran outside the broker, so the log shows neither its model nor all of its tool calls."]
    digests = list(dict.fromkeys(skill.digest for skill in loads))
    uncertainties = unknown * (actor.kind == "agent")
    filled = OutputContract("proposed", [], "", [], [], [], [], [], "unverified")
    filled = contract.of_session(home, actor.session) if actor.session else filled
    filled.skill_digests = digests
    filled.policy_decisions += [one for one in loads.values() if one not in filled.policy_decisions]
    filled.uncertainties += uncertainties
    return Run(actor, role, filled, list(loads))


def _workload(workspace: Workspace, workload_id: str, session: str) -> Actor:
    standing = workloads.find(workspace.home, workload_id)
    workload = standing.workload
    if standing.ended == "revoked":
        workloads.check_active(workspace.home, standing)
    if workspace.actor not in (workload.id, workload.owner):
        raise Refusal("wrong_identity", f"The workload {workload.id} acts for somebody else.", "Name one of your own.")
    above, parent = [], workload.parent
    while parent:
        above.append(parent)
        parent = workloads.find(workspace.home, parent).workload.parent
    return Actor(workload.id, "workload", workload.owner, workload.subject or session, tuple(above))


def _loads(workspace: Workspace, actor: Actor) -> dict[UsedSkill, PolicyDecision]:
    """The skills of the actor's session, and those that this user lately loaded in this project."""
    home, project = workspace.home, workspace.project.root if workspace.project else ""
    since = timestamp(max(0, home.clock() - 3600 * settings.read(workspace.config).recent_hours))
    found: dict[UsedSkill, PolicyDecision] = {}
    for record in reading.records(home, reading.Filter(("skill.loaded",), since="" if actor.session else since)):
        content = json.loads(record.content)
        data, session = content["data"], content["data"].get("session", "")
        is_own = bool(session) and session == actor.session
        is_near = record.time >= since and (data.get("actor"), data.get("project", "")) == (workspace.actor, project)
        if record.type == "skill.loaded" and (is_own or (is_near and not session.startswith(workloads.PREFIX))):
            decision = PolicyDecision(data["decision_id"], content["subject"], True)
            found[UsedSkill(content["subject"], record.digest, not is_own)] = decision
    certain = {(skill.id, skill.digest) for skill in found if not skill.inferred}
    return {one: decision for one, decision in found.items() if not (one.inferred and (one.id, one.digest) in certain)}
