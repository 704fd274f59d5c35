"""The skills that a workload has loaded, and what they leave of its rights."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from skillvisor.delivery import dev, load, pins
from skillvisor.delivery.clearance import clear
from skillvisor.delivery.load import UNTRUSTED_CHANNEL, LoadedSkill
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.policy.capabilities import TIERS
from skillvisor.registry import stops
from skillvisor.runtime import rights, settings, workloads
from skillvisor.runtime.rights import Rights
from skillvisor.runtime.workloads import Held, Workload
from skillvisor.trust.channels import check_not_stopped
from skillvisor.trust.statements import Approval, check_current

SKILLS_LIMIT = "what was admitted for the loaded skills"
_READ_ONLY_AND_OFFLINE = ("fs.read:.", "script.run:*")
# Bounds the delay for what changes without an event, such as a registry going stale.
_KEEP_SECONDS = 30
_NEWS = (
    "SELECT MAX(seq), SUM(CASE WHEN substr(type, 1, 6) IN ('action', 'model.') THEN 0 ELSE 1 END)"
    " FROM events WHERE seq > ?"
)


class InForce(NamedTuple):
    """A loaded skill as its signed approval describes it now."""

    id: str
    digest: str
    tier: int
    capabilities: tuple[str, ...]
    untrusted: bool = False


class _Cleared(NamedTuple):
    approval: Approval
    # How far the log has been looked at.
    seq: int
    until: float


_CLEARED: "WeakKeyDictionary[Workspace, dict[Held, _Cleared]]" = WeakKeyDictionary()


def take(workspace: Workspace, workload: Workload, ref: str, *, untrusted: bool = False) -> LoadedSkill:
    """Load one skill for a workload. From here on its actions are held to what was admitted for its skills."""
    workloads.current(workspace.home, workload.id)
    if untrusted and not settings.data_class(workspace.config, workload.data_class).untrusted:
        raise Refusal(
            "denied",
            f"A task with {workload.data_class} data may not try a skill that nobody approved.",
            "Approve the skill with `skillvisor add`, or give the task a data class that allows it, such as public.",
        )
    loaded = load.load(workspace, [ref], untrusted=untrusted, session=workload.id)
    if loaded.error:
        raise loaded.error
    if not loaded.skills:
        raise UsageError("usage", f"{ref} is a collection.", "Name one of its skills; `skillvisor load` lists them.")
    (skill,) = loaded.skills
    workloads.hold(workspace.home, workload.id, Held(skill.id, skill.binding.digest, skill.binding.policy_channel))
    return skill


def in_force(workspace: Workspace, held: Sequence[Held]) -> list[InForce]:
    """Refuses if any of the skills could no longer be loaded."""
    return [_in_force(workspace, skill) for skill in held]


def effective(granted: Rights, skills: Sequence[InForce]) -> Rights:
    """The grant and the task, narrowed by the skills. A second skill adds only what those two already allow."""
    return _narrowed(granted, tuple(skills)) if skills else granted


@lru_cache(maxsize=256)
def _narrowed(granted: Rights, skills: tuple[InForce, ...]) -> Rights:
    asked = tuple(capability for skill in skills for capability in skill.capabilities)
    if not any(skill.untrusted for skill in skills):
        return granted.narrowed(SKILLS_LIMIT, rights.admitted(asked))
    tainted = granted.narrowed("a session with an unapproved skill", _READ_ONLY_AND_OFFLINE, [rights.READ])
    return tainted.narrowed(SKILLS_LIMIT, rights.admitted((*asked, "fs.read:.")))


def _in_force(workspace: Workspace, skill: Held) -> InForce:
    try:
        pins.catch_up(workspace)
        check_not_stopped(stops.find(workspace.home, skill.id, skill.digest))
        if skill.channel == UNTRUSTED_CHANNEL:
            return InForce(skill.id, skill.digest, len(TIERS) - 1, (), untrusted=True)
        approval = _approval(workspace, skill)
    except SkillvisorError as error:
        raise error.about(skill.id, workspace.reference_to(skill.id)) from None
    return InForce(skill.id, skill.digest, TIERS.index(approval.risk), approval.capabilities)


def _approval(workspace: Workspace, skill: Held) -> Approval:
    """`clear` hashes a project's copy and checks a signature. Its answer is kept while only agents have acted since."""
    home, known = workspace.home, _CLEARED.setdefault(workspace, {})
    last = known.get(skill)
    if last and home.clock() < last.until and skill.channel != dev.CHANNEL:
        ((newest, others),) = home.db.query(_NEWS, last.seq)
        if not others:
            check_current(last.approval, home.now())
            known[skill] = last._replace(seq=newest or last.seq)
            return last.approval
    seq = home.db.value("SELECT MAX(seq) FROM events") or 0
    approval = clear(workspace, skill.id, "" if skill.channel == dev.CHANNEL else skill.digest).approval
    known[skill] = _Cleared(approval, seq, home.clock() + _KEEP_SECONDS)
    return approval
