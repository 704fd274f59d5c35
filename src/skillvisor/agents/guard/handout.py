"""Skills and their files, as a model asks for them. Asking for an unapproved one leaves a request for the user."""

import posixpath
from typing import NamedTuple

from skillvisor.delivery import load
from skillvisor.delivery.load import Loaded, Verified
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.records import Failure
from skillvisor.registry import catalogue, store
from skillvisor.skill import ids

_MOST_REQUESTS = 200
_NAMED_FILES = 40


class Request(NamedTuple):
    id: str
    asked_at: str


def load_skill(workspace: Workspace, ref: str) -> Loaded:
    check_only_loads(workspace, ref)
    loaded = load.load(workspace, [ref])
    return loaded._replace(failed=[_with_request(workspace, failure) for failure in loaded.failed])


def check_only_loads(workspace: Workspace, ref: str) -> None:
    reference = workspace.parse(ref)
    if reference.save or reference.install:
        fix = "Load it without the suffix. The user can type the reference with it in a prompt."
        raise Refusal("denied", ":save and :install change the project's lock, which an agent may not do.", fix)


def read_file(workspace: Workspace, skill: Verified, path: str) -> bytes:
    """One file, checked against the digest and logged."""
    version, hashes = skill.cleared.version, skill.checked.hashes
    name = posixpath.normpath(path.removeprefix(skill.checked.path + "/").removeprefix("$SKILL_DIR/"))
    if name not in hashes:
        known = ", ".join(sorted(hashes)[:_NAMED_FILES]) + ", ..." * (len(hashes) > _NAMED_FILES)
        raise UsageError("no_such_file", f"The skill has no file {path[:200]!r}.", f"Name one of these: {known}.")
    content = store.read_blob(workspace.home, hashes[name])
    workspace.record("skill.read", version.overrides or version.id, skill.cleared.approval.digest, file=name)
    return content


def open_requests(workspace: Workspace) -> list[Request]:
    """What agents asked for and is still not approved, newest first."""
    rows = workspace.home.db.query("SELECT id, asked_at FROM skill_requests ORDER BY asked_at DESC")
    return [Request(*row) for row in rows if not catalogue.approved(workspace.home, row[0])]


def _with_request(workspace: Workspace, failure: Failure) -> Failure:
    """Nothing is fetched: a model must not be able to make this machine call an address of its choosing."""
    error, db = failure.error, workspace.home.db
    is_known = bool(catalogue.history(workspace.home, failure.id))
    if error.code != "not_approved" or not (is_known or ids.locate(failure.id).kind in ("gh", "hub")):
        return failure
    with db.transaction():
        db.query(
            "INSERT INTO skill_requests VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET asked_at = excluded.asked_at",
            ids.key_of(failure.id),
            failure.id,
            workspace.home.now(),
        )
        newest = f"SELECT key FROM skill_requests ORDER BY asked_at DESC LIMIT {_MOST_REQUESTS}"
        db.query(f"DELETE FROM skill_requests WHERE key NOT IN ({newest})")
        workspace.record("skill.requested", failure.id)
    fix = f"A request was filed, and only the user can grant it. Tell them: {error.fix}"
    told: SkillvisorError = Refusal(error.code, error.message, fix)
    return Failure(failure.id, told)
