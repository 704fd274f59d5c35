"""Starting, watching and ending a canary. Nothing here promotes: that takes a person and `approve`."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from statistics import median
from typing import NamedTuple

from skillvisor.assurance import archive
from skillvisor.assurance.summary import FAILED
from skillvisor.clock import parse_duration, timestamp
from skillvisor.delivery import canary, intake, resolve
from skillvisor.delivery.approve import Reviewer, decide
from skillvisor.delivery.canary import Route
from skillvisor.delivery.clearance import signed_approval
from skillvisor.delivery.review import examine
from skillvisor.delivery.sessions import APPROVED_STATUS
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.records import Failure
from skillvisor.registry import catalogue, stops
from skillvisor.registry.catalogue import Version
from skillvisor.rollout import evidence
from skillvisor.rollout.happenings import Happening, happenings
from skillvisor.rollout.proportions import Estimate, difference, share
from skillvisor.skill import ids
from skillvisor.state import keyring
from skillvisor.state.database import StorageError
from skillvisor.state.home import Home
from skillvisor.trust.channels import CANDIDATE

KIND = "canary"
OUTCOMES = ("valid", "invalid", canary.CRITICAL)
RUNNING, ENDED, ROLLED_BACK = "running", "ended", "rolled back"
_PASSED, _FAILED = "canary.executed", "canary.failed"


class Arm(NamedTuple):
    """`tasks` counts those whose outcome was reported. `seconds` is the median time from load to report."""

    digest: str
    loads: int
    verified_loads: int
    tasks: int
    valid: Estimate | None
    seconds: float | None
    critical: list[str]


class Standing(NamedTuple):
    """`gain` is the canary's share of valid tasks less the baseline's."""

    route: Route
    state: str
    reason: str
    canary: Arm
    baseline: Arm
    gain: Estimate | None


def start(
    workspace: Workspace, ref: str, percent: float, unit: str, term: str, consent: Consent, reviewer: Reviewer
) -> Standing:
    """Approve a submitted version beside the one in use, and send it `percent` of the nodes or tasks."""
    consent.check()
    if not 0 < percent < 100 or unit not in canary.UNITS:
        fix = "To give it to everybody, approve it with `skillvisor approve`."
        raise UsageError("usage", "A canary takes more than 0 and less than 100 percent of the nodes or tasks.", fix)
    home, seconds = workspace.home, parse_duration(term)
    baseline, trial = _versions(workspace, ref)
    earlier, after = _find(home, baseline.id) or (None, 0)
    if earlier and (earlier.digest, earlier.baseline, earlier.unit) != (trial.digest, baseline.digest, unit):
        fix = "End it with `skillvisor rollout canary finish REF`."
        raise UsageError("usage", "Another canary of it has not been finished.", fix).about(baseline.id)
    _approve_beside(workspace, trial, consent, reviewer)
    began, ends = earlier.started_at if earlier else home.now(), timestamp(home.clock() + seconds)
    route = Route(baseline.id, trial.digest, baseline.digest, baseline.approved_at, percent / 100, unit, began, ends)
    with home.db.transaction():
        _set_route(workspace, route, canary.sign(keyring.identity(home).signer, route))
        after = after or home.db.value("SELECT MAX(seq) FROM events")
        home.db.query("DELETE FROM canaries WHERE key = ?", baseline.key)
        home.db.query("INSERT INTO canaries VALUES (?, ?, ?)", baseline.key, json.dumps(route), after)
        workspace.record("canary.started", route.id, route.digest, share=route.share, unit=unit, expires_at=ends)
    return _watch(workspace, route, after)


def watch(workspace: Workspace) -> list[Standing]:
    """Compare each canary with its baseline, and quarantine any that has had a critical failure."""
    return [_watch(workspace, route, after) for route, after in _started(workspace.home)]


def report(workspace: Workspace, ref: str, session: str, outcome: str) -> list[str]:
    """Record what a check outside the skill found of one task. Gives the digests that the task had loaded."""
    if outcome not in OUTCOMES:
        raise UsageError("usage", f"{outcome!r} is not an outcome.", f"Use one of {', '.join(OUTCOMES)}.")
    home, skill_id = workspace.home, resolve.identify(workspace, ref).id
    sql = "SELECT DISTINCT digest FROM bindings WHERE session = ? AND key = ?"
    digests = [digest for (digest,) in home.db.query(sql, session, ids.key_of(skill_id))]
    if not digests:
        fix = "Give the --session of its `load`, or the `workload` of its contract."
        raise UsageError("not_found", f"The session {session[:64]!r} has not loaded {skill_id} here.", fix)
    for digest in digests:
        workspace.record(_PASSED if outcome == "valid" else _FAILED, skill_id, digest, session=session, code=outcome)
    baseline = catalogue.approved(home, skill_id)
    if outcome == canary.CRITICAL and baseline and baseline.canary:
        canary.route(workspace, baseline, "", session)
    return digests


def finish(workspace: Workspace, ref: str) -> Standing:
    """Send every load to the approved version again, and sign the comparison as evidence."""
    home, skill_id = workspace.home, resolve.identify(workspace, ref).id
    if not (found := _find(home, skill_id)):
        raise SkillvisorError("not_found", f"No canary of {skill_id} was started here.", "See `rollout canary list`.")
    standing = _watch(workspace, *found)
    if standing.state == RUNNING:
        standing = standing._replace(state=ENDED)
    with home.db.transaction():
        _set_route(workspace, standing.route, "")
        home.db.query("DELETE FROM canaries WHERE key = ?", ids.key_of(skill_id))
        evidence.record(workspace, KIND, standing._asdict())
    return standing


def _versions(workspace: Workspace, ref: str) -> tuple[Version, Version]:
    home, reference = workspace.home, resolve.identify(workspace, ref)
    baseline = catalogue.approved(home, reference.id)
    if baseline is None:
        raise resolve.unknown(reference.id).about(reference.id)
    signed_approval(workspace, baseline)
    if home.db.query("SELECT 1 FROM mirrored_skills WHERE key = ?", baseline.key):
        raise Refusal("denied", f"{baseline.id} comes from this machine's registry.", "Start the canary there.")
    running = _find(home, baseline.id)
    wanted = reference.digest or (running[0].digest if running else "")
    for version in catalogue.history(home, baseline.id):
        if version.digest != baseline.digest and (
            version.digest == wanted if wanted else version.standing == CANDIDATE
        ):
            return baseline, version
    fix = "Fetch one with `skillvisor update REF` or `skillvisor submit REF`."
    raise SkillvisorError("not_found", "It has no other version to try.", fix).about(baseline.id)


def _approve_beside(workspace: Workspace, trial: Version, consent: Consent, reviewer: Reviewer) -> None:
    """The whole review of `approve`. Like an old saved copy, the version is signed without becoming the one in use."""
    failed: list[Failure] = []
    reviews = examine(workspace, [intake.from_store(workspace, trial)], failed)
    with_standing = [review._replace(from_saved_copy=True) for review in reviews]
    admitted = decide(workspace, with_standing, consent, reviewer, failed)
    if failed:
        raise failed[0].error
    # `rollback` goes by this date, and must not go back to a version that was only ever a canary.
    catalogue.move(workspace.home, admitted[0].version, "supersede", approved_at=trial.approved_at)


def _set_route(workspace: Workspace, route: Route, envelope: str) -> None:
    if baseline := catalogue.get(workspace.home, route.id, route.baseline):
        catalogue.put(workspace.home, baseline._replace(canary=envelope))
        workspace.has_changed = True


def _started(home: Home) -> Iterator[tuple[Route, int]]:
    for route, after in home.db.query("SELECT route, after_seq FROM canaries ORDER BY key"):
        yield Route(*json.loads(route)), after


def _find(home: Home, skill_id: str) -> tuple[Route, int] | None:
    return next((one for one in _started(home) if ids.key_of(one[0].id) == ids.key_of(skill_id)), None)


def _watch(workspace: Workspace, route: Route, after: int) -> Standing:
    home = workspace.home
    events = list(happenings(home, ("skill.loaded", _PASSED, *canary.FAILURES), after))
    trial, baseline = (_arm(home, route, digest, events) for digest in (route.digest, route.baseline))
    state, reason = _state(workspace, route)
    if trial.critical and state == RUNNING:
        canary.trip(workspace, route, trial.critical[0])
    if stop := stops.find(home, route.id, route.digest):
        state, reason = ROLLED_BACK, stop.reason
    return Standing(route, state, reason, trial, baseline, difference(trial.valid, baseline.valid))


def _state(workspace: Workspace, route: Route) -> tuple[str, str]:
    baseline = catalogue.approved(workspace.home, route.id)
    if baseline is None or baseline.digest != route.baseline:
        return ENDED, "Its baseline is no longer the approved version."
    try:
        canary.in_force(workspace, baseline)
    except StorageError:
        raise
    except SkillvisorError as error:
        return ENDED, error.message
    return RUNNING, ""


def _arm(home: Home, route: Route, digest: str, events: list[Happening]) -> Arm:
    loads = [one for one in events if one.kind == "skill.loaded" and one.digest == digest]
    began = {one.task: one.time for one in reversed(loads) if one.task}
    reports: dict[str, list[Happening]] = defaultdict(list)
    critical = []
    for one in events:
        # An action is logged under one of its task's skills only, and a failure counts against each.
        is_in_task = one.task in began and one.kind not in ("skill.failed", _FAILED)
        if canary.is_critical(one.kind, one.code) and (one.digest == digest or is_in_task):
            critical.append(f"{one.kind} ({one.code})")
        if one.kind in (_PASSED, _FAILED) and one.digest == digest:
            reports[one.task].append(one)
    critical += [
        f"the artifact {entry.id[:19]} failed assurance"
        for entry in archive.touched_by(home, [digest])
        if entry.assurance_state == FAILED and entry.updated_at >= route.started_at
    ]
    # A task counts once, and as valid only if no check found otherwise.
    valid = sum(all(one.kind == _PASSED for one in found) for found in reports.values())
    spans = [span for task, found in reports.items() for span in _seconds(began.get(task, ""), found[0].time)]
    verified = sum(one.data.get("status") == APPROVED_STATUS for one in loads)
    seconds = round(median(spans), 3) if spans else None
    return Arm(digest, len(loads), verified, len(reports), share(valid, len(reports)), seconds, critical[:20])


def _seconds(start: str, end: str) -> Iterator[float]:
    # A node's times are its own word.
    with suppress(ValueError, TypeError):
        yield (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
