"""Requests for approval that travel in the lock, so that a second person on another machine can decide."""

from collections.abc import Iterator, Sequence

from skillvisor.delivery import intake, lockfile, locking, origins, resolve
from skillvisor.delivery.intake import Intake
from skillvisor.delivery.lockfile import Entry
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure
from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.reference import Reference
from skillvisor.sources.session import Sources
from skillvisor.state import keyring
from skillvisor.trust.statements import Submission, sign, verify


def share(workspace: Workspace, versions: Sequence[Version]) -> None:
    project = workspace.project
    if project is None or not versions:
        return
    signer, now = keyring.identity(workspace.home).signer, workspace.home.now()
    submitted = {ids.key_of(project.spell(version.id)): version for version in versions}
    with locking.editing(workspace, project) as entries:
        for entry in [entry for entry in entries if entry.kind == lockfile.SUBMISSION]:
            if version := submitted.get(key := ids.key_of(entry.ref)):
                if version.digest == entry.digest:
                    del submitted[key]
                else:
                    entries.remove(entry)
        for version in submitted.values():
            request = Submission(project.spell(version.id), version.digest, version.revision, version.follows, now)
            entries.append(Entry(lockfile.SUBMISSION, request.ref, request.digest, envelope=sign(signer, request)))


def waiting(workspace: Workspace) -> list[tuple[str, Entry]]:
    project = workspace.project
    entries = locking.read(project) if project else []
    return [(project.identify(one.ref), one) for one in entries if project and one.kind == lockfile.SUBMISSION]


def identify(workspace: Workspace, text: str) -> Reference:
    """Like `resolve.identify`, but a name may also be that of a submission which this home has not seen yet."""
    try:
        return origins.onward(workspace.home, resolve.identify(workspace, text))
    except Refusal:
        reference = workspace.parse(text)
        named = {skill_id for skill_id, _ in waiting(workspace) if ids.last_name(skill_id).lower() == reference.id}
        if len(named) != 1:
            raise
        return reference._replace(id=named.pop())


def fetch(workspace: Workspace, sources: Sources, reference: Reference) -> Iterator[Intake | Failure]:
    """What teammates submitted at or below `reference`, fetched from its source and not from them."""
    for skill_id, entry in waiting(workspace):
        is_meant = ids.is_within(skill_id, reference.id) or reference.id == entry.digest
        if not is_meant or reference.digest not in ("", entry.digest):
            continue
        try:
            request, issuer = verify(Submission, entry.envelope, skill_id, entry.digest, workspace.find_issuer)
            newest = next(iter(catalogue.history(workspace.home, skill_id)), None)
            if (
                not reference.digest
                and newest
                and newest.recency > (True, request.issued_at)
                and newest.digest != entry.digest
            ):
                continue
            if keyring.own_public_key(workspace.home, issuer.keyid) and catalogue.get(
                workspace.home, skill_id, entry.digest
            ):
                continue
            yield _fetch(workspace, sources, skill_id, request)._replace(submitter=issuer.name)
        except SkillvisorError as error:
            yield Failure(skill_id, error)


def _fetch(workspace: Workspace, sources: Sources, skill_id: str, request: Submission) -> Intake:
    is_git = ids.locate(skill_id).kind in ("gh", "git")
    fetched = sources.fetch_one(Reference(skill_id, rev=request.revision if is_git else ""))
    if fetched.bundle.digest != request.digest:
        message = f"Its source now has {fetched.bundle.digest}, but {request.digest} was submitted."
        raise Refusal("tampered", message, "Have it submitted again with `skillvisor submit REF`.")
    return intake.consider_copy(workspace, sources, fetched._replace(follows=request.follows))
