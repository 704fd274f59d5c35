"""Shadow mode: noting what the router would have offered for a prompt, and offering nothing."""

from skillvisor.agents.guard.action import Session
from skillvisor.errors import SkillvisorError

OBSERVED = "shadow.observed"


def is_on(session: Session) -> bool:
    if "rollout" not in session.config.user.tables and "rollout" not in session.config.system.tables:
        return False
    from skillvisor.state import rollout

    return rollout.read(session.config).shadow


def observe(session: Session, request: str, *, is_named: bool) -> None:
    """`request` is the prompt without the skills that it names. Only the router's answer is logged, never the text."""
    from skillvisor.delivery.resolve import identify
    from skillvisor.delivery.search import search

    try:
        found = search(session.workspace, request, 1, for_model=True) if request.strip() else None
    except SkillvisorError as error:
        session.record(OBSERVED, "", named=is_named, code=error.code)
        return
    if found and found.results:
        best = found.results[0]
        facts = {"confidence": best.confidence, "confident": found.confident}
        session.record(OBSERVED, identify(session.workspace, best.ref).id, best.digest, named=is_named, **facts)
    else:
        session.record(OBSERVED, "", named=is_named)
