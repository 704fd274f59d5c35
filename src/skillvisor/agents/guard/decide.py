"""Whether a session may take an action. Cedar is asked twice: may it at all, and may it without asking the user."""

from collections.abc import Mapping, Sequence
from shlex import quote
from typing import Any, NamedTuple

from skillvisor.agents.guard import places
from skillvisor.agents.guard.action import Action, Session
from skillvisor.agents.guard.findings import Findings, Need
from skillvisor.delivery.sessions import UNTRUSTED_STATUS, Bound
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.engine import Decision, Entity, Request
from skillvisor.skill.text import printable

_NAMED = 3
# What Cedar calls each kind of need.
_NEEDS = {
    "unadmitted_hosts": "net.connect",
    "unadmitted_credentials": "secret.read",
    "unadmitted_writes": "fs.write",
    "unconfined_scripts": "script.run",
    "unconsented_skills": "skill.use",
}
# For each shipped policy, the facts that say what set it off.
_CAUSES = {
    "agents-have-no-authority": ("authority",),
    "agents-leave-controls-alone": ("guarded",),
    "untrusted-sessions-only-read": ("untrusted", "effects", "untrusted_loads", "unadmitted_credentials"),
    "stopped-sessions-only-read": ("stopped", "effects", "unadmitted_credentials"),
    "untrusted-loads-stand-alone": ("effects",),
    "strict-only-approved-native-skills": ("unapproved_skills",),
}


class Verdict(NamedTuple):
    """With neither, there is no objection. A denial is raised."""

    question: str = ""
    # What is to run in place of the action's command line.
    command: str = ""


def decide(session: Session, action: Action, call_id: str = "", *, by_user: bool = False) -> Verdict:
    """`by_user` marks what the user typed, which needs no further consent."""
    findings = Findings(session.bound())
    try:
        return _decide(session, action, findings, call_id, by_user)
    except SkillvisorError as error:
        if error.code not in ("log_unwritable", "storage_failed"):
            _record(session, action, findings, "tool.failed", code=error.code)
        raise


def _decide(session: Session, action: Action, findings: Findings, call_id: str, by_user: bool) -> Verdict:
    principal = _principal(session, findings.bound)
    context = _context(session, action)
    # Before any skill is looked at, so that what is denied anyway fetches nothing.
    _require(session, action, findings, principal, context)
    _sign_steps(session, action, findings)
    if _may_use_skills(session, action):
        from skillvisor.agents.guard import skills

        skills.examine(session, action, findings)
    if findings.bound and (action.hosts or action.reads or action.named or action.variables or action.secrets):
        from skillvisor.agents.guard import consents

        findings.needs += consents.needed(session, action, findings.bound)
    if findings.needs or findings.unapproved:
        context = context | {name: [need.target for need in findings.of(kind)] for name, kind in _NEEDS.items()}
        context["unapproved_skills"] = findings.unapproved
        _require(session, action, findings, principal, context)
    unasked = _ask_cedar(session, action, principal, "useAgentToolUnasked", context)
    question = "" if unasked.allowed else _question(session, findings, unasked, call_id, by_user)
    if findings.to_bind:
        from skillvisor.agents.guard import skills

        skills.bind(session, findings.to_bind)
    if question or findings.edits or session.settings.log_calls:
        kind = "tool.proposed" if question else "tool.authorised"
        _record(
            session, action, findings, kind, **({"asked": [str(need) for need in findings.needs]} if question else {})
        )
    return Verdict(question, _edited(action.command, findings.edits) if findings.edits else "")


def _sign_steps(session: Session, action: Action, findings: Findings) -> None:
    """Two steps of one session must not pass for the work of two parties."""
    option = f"--session {quote(session.id)}"
    for position in action.unsigned_steps:
        if position < 0 or not (action.command and session.dialect.can_rewrite):
            raise Refusal("denied", "An agent's step on an artifact has to name its session.", f"Add `{option}`.")
        findings.edits[position, position] = f" {option}"


def _edited(command: str, edits: Mapping[tuple[int, int], str]) -> str:
    line = command.encode(errors="replace").replace(b"\0", b"")
    for (start, end), text in sorted(edits.items(), reverse=True):
        line = line[:start] + text.encode() + line[end:]
    return line.decode()


def _principal(session: Session, bound: Sequence[Bound]) -> Entity:
    stopped = []
    if bound:
        from skillvisor.registry import stops

        stopped = [skill.name for skill in bound if stops.find(session.home, skill.id, skill.digest)]
    attributes = {
        "agent": session.dialect.name,
        "skills": [skill.id for skill in bound],
        "untrusted": [skill.name for skill in bound if skill.status == UNTRUSTED_STATUS],
        "stopped": stopped,
    }
    return Entity("AgentSession", printable(session.id), attributes)


def _context(session: Session, action: Action) -> dict[str, Any]:
    writes = action.writes + action.removes
    lists: dict[str, list[str]] = {
        "programs": action.programs,
        "reads": places.spellings(action.reads + action.named),
        "writes": places.spellings(writes + action.named),
        "hosts": action.hosts,
        "effects": action.effects
        + [f"writing {path}" for path in writes]
        + [f"reaching {one}" for one in action.hosts],
        "authority": action.authority,
        "guarded": places.guarded(session, action),
        "untrusted_loads": [load.ref for load in action.loads if load.untrusted],
        "unapproved_skills": [],
    }
    return {name: list(map(printable, lists.get(name, []))) for name in (*lists, *_NEEDS)}


def _may_use_skills(session: Session, action: Action) -> bool:
    """A cheap test that errs towards yes."""
    if action.loads or action.native or action.confined:
        return True
    paths = [one.path for one in action.executions] + [one for one in action.reads if one.endswith("SKILL.md")]
    return any("skills" in path or places.stored_digest(session, path)[0] for path in places.spellings(paths))


def _require(
    session: Session, action: Action, findings: Findings, principal: Entity, context: Mapping[str, Any]
) -> None:
    decision = _ask_cedar(session, action, principal, "useAgentTool", context)
    findings.decision = decision
    if decision.allowed:
        return
    facts = {**context, **principal.attributes}
    causes = [cause for name in _CAUSES.get(next(iter(decision.policies), ""), ()) for cause in facts[name][:_NAMED]]
    here = f" Here: {', '.join(dict.fromkeys(cause[:200] for cause in causes))}." if causes else ""
    raise Refusal("denied", f"{decision.reason}{here}", decision.fix)


def _ask_cedar(session: Session, action: Action, principal: Entity, name: str, context: Mapping[str, Any]) -> Decision:
    tool = printable(action.tool)
    return session.policy.decide(Request("hooks", principal, name, Entity("AgentTool", tool, {"name": tool}), context))


def _question(session: Session, findings: Findings, decision: Decision, call_id: str, by_user: bool) -> str:
    from skillvisor.agents.guard import consents

    findings.decision = decision
    needs: list[Need] = findings.needs
    if by_user:
        consents.remember(session.workspace, [row for need in needs for row in consents.rows_for(session, need)])
        return ""
    cause = " ".join(need.why for need in needs[:_NAMED]) or decision.reason
    cause += f" And {len(needs) - _NAMED} more." if len(needs) > _NAMED else ""
    if not session.dialect.can_ask:
        fix = consents.how_to_give(session, needs) if needs else decision.fix
        raise Refusal("consent_needed", f"{cause} That needs the user's consent, and this agent cannot ask.", fix)
    return f"Skillvisor: {cause}{consents.open_question(session, call_id, needs)}"


def _record(session: Session, action: Action, findings: Findings, kind: str, **data: object) -> None:
    """The command line may hold a prompt or a secret, so it stays out of the log."""
    decision = findings.decision
    facts = {"decision_id": decision.id, "policies": decision.policies} if decision else {}
    digests = [skill.digest for skill in findings.bound]
    tool = printable(action.tool)[:100]
    session.record(kind, tool, digests[-1] if digests else "", tool=tool, skills=digests, **facts, **data)
