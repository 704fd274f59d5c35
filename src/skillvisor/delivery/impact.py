"""Where a digest has been used, from the log."""

import json
from typing import NamedTuple

from skillvisor.audit import reading
from skillvisor.delivery import pins, resolve
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.registry import catalogue

_USES = ("loaded", "resident", "executed", "authorised")
_PLACES = ("project", "session", "actor", "node", "task", "artifact")


class Use(NamedTuple):
    """All the times that one digest was used in one way, in one place: a project, session, task and node."""

    digest: str
    type: str
    project: str
    session: str
    actor: str
    node: str
    task: str
    artifact: str
    times: int
    first: str
    last: str


class Impact(NamedTuple):
    id: str
    digests: list[str]
    loads: list[Use]
    pinned_in: list[str]


def digests_of(workspace: Workspace, text: str) -> tuple[str, list[str]]:
    """The id, with the digest that `text` names or else every digest that the id has had."""
    reference = resolve.identify(workspace, text)
    if reference.digest:
        return reference.id, [reference.digest]
    if digests := catalogue.every_digest(workspace.home, reference.id):
        return reference.id, digests
    raise SkillvisorError("not_found", f"{reference.id} has never been here.", "`skillvisor list` shows what has.")


def impact(workspace: Workspace, text: str) -> Impact:
    skill_id, digests = digests_of(workspace, text)
    uses: dict[tuple[str, ...], Use] = {}
    for record in reading.records(workspace.home, reading.Filter(_USES, digests)):
        data = json.loads(record.content)["data"]
        where = (record.digest, record.type, *(str(data.get(name, "")) for name in _PLACES))
        time = data.get("occurred_at", record.time)
        use = uses.get(where) or Use._make((*where, 0, time, time))
        uses[where] = use._replace(times=use.times + 1, last=time)
    pins.catch_up(workspace)
    projects = {root for digest in digests for root in pins.projects_pinning(workspace, digest)}
    return Impact(skill_id, digests, list(uses.values()), sorted(projects))
