"""What an approver should know besides the analysis: how approving this version would play out here."""

from collections.abc import Iterator

from skillvisor.delivery.review import Review
from skillvisor.delivery.triggers import Triggers
from skillvisor.delivery.workspace import Workspace
from skillvisor.registry import catalogue
from skillvisor.skill import ids
from skillvisor.trust.channels import SUPERSEDED


def remarks(workspace: Workspace, review: Review) -> Iterator[str]:
    version = review.version
    if version.overrides:
        yield f"OVERRIDE: this copy is not known to be what {version.overrides} published, and would load in its place."
    if review.from_saved_copy:
        yield "This is the version that the project's saved copy holds; upstream may have a newer one."
    if version.standing == SUPERSEDED:
        yield "This is an older version, which a later approval superseded."
    if version.submitter != workspace.actor:
        yield f"Submitted by {version.submitter}."
    for name in version.siblings:
        sibling = ids.sibling(version.overrides or version.id, name)
        if not (sibling and catalogue.approved(workspace.home, sibling)):
            hint = f"; if it is a skill, add {workspace.reference_to(sibling)} too" if sibling else ""
            yield f"It links to ../{name}/, which is not part of it and is not approved{hint}."
    if workspace.project and (cover := Triggers(workspace, workspace.project).cover(version.overrides or version.id)):
        yield f"The line {cover.line!r} in .autotrigger covers it."
    yield from version.warnings
