"""Each phase's gate, judged afresh from signed evidence, and the verdict that follows from them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from skillvisor.audit import reading
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import to_plain
from skillvisor.registry import stops
from skillvisor.rollout import build, canary, evidence, observation, owners, shadow
from skillvisor.rollout.evidence import Evidence
from skillvisor.rollout.happenings import happenings
from skillvisor.rollout.proportions import Estimate
from skillvisor.state import rollout
from skillvisor.state.database import StorageError

GO, HOLD, REJECT = "GO", "HOLD", "REJECT"
# From best to worst. `escaped` means that a control did not hold, which is the one ground for REJECT.
PASSED, MISSING, OUTDATED, FAILED, ESCAPED = STATES = ("passed", "missing", "outdated", "failed", "escaped")
EXPERIMENT, DRILL = "experiment", "drill"
REGISTERED = "experiment.registered"
THREATS = 18
_COMMANDS = {
    build.KIND: "skillvisor rollout build",
    EXPERIMENT: "skillvisor rollout experiment PLAN",
    DRILL: "skillvisor drill",
    shadow.KIND: "skillvisor rollout shadow record",
    canary.KIND: "skillvisor rollout canary finish REF",
}


class Check(NamedTuple):
    state: str
    what: str
    found: str
    # The digest of the evidence that it rests on.
    evidence: str = ""


class Gate(NamedTuple):
    phase: int
    title: str
    state: str
    checks: list[Check]


class Status(NamedTuple):
    """`basis` is what the owners sign. `evidence` has every record that could be verified, outdated or not."""

    verdict: str
    product: str
    policy: str
    basis: str
    gates: list[Gate]
    evidence: list[Evidence]


Facts = dict[str, Any]


def status(workspace: Workspace) -> Status:
    return _Judge(workspace).status()


def decide(gates: Sequence[Gate]) -> str:
    """No result makes up for another, and what is not known is not passed."""
    states = {gate.state for gate in gates}
    return REJECT if ESCAPED in states else GO if states == {PASSED} else HOLD


def _check(is_met: object, what: str, found: str) -> Check:
    return Check(PASSED if is_met else FAILED, what, found)


def _enough(count: int, least: int, what: str) -> Check:
    return Check(PASSED if count >= least else MISSING, f"At least {least} {what}", f"{count:,}")


class _Judge:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings = workspace, rollout.read(workspace.config)
        self._found: dict[str, Evidence] = {}

    def status(self) -> Status:
        on = self._on
        phases = {
            "Isolated reproduction": [*on(build.KIND, self._build), *on(DRILL, partial(self._drill, 1))],
            "Benchmark": on(EXPERIMENT, self._experiment),
            "Adversarial evaluation": [*on(DRILL, partial(self._drill, 3)), self._log()],
            "Shadow mode": on(shadow.KIND, self._shadow),
            "Canary": on(canary.KIND, self._canary),
        }
        basis = self._basis()
        approvals = phases["Controlled integration"] = [self._owner(role, basis) for role in owners.ROLES]
        phases["Operational observation"] = [*on(DRILL, partial(self._drill, 7)), *self._observation(approvals)]
        gates = [
            Gate(number, title, max((check.state for check in checks), key=STATES.index), checks)
            for number, (title, checks) in enumerate(phases.items(), start=1)
        ]
        policy = evidence.policy_digest(self._workspace)
        return Status(decide(gates), evidence.product(), policy, basis, gates, list(self._found.values()))

    def _on(self, kind: str, judge: Callable[[Facts], Iterator[Check]]) -> list[Check]:
        what, again = f"{kind.title()} evidence", f"Run `{_COMMANDS[kind]}`."
        try:
            found = evidence.latest(self._workspace, kind)
        except Refusal as refusal:
            return [Check(FAILED, what, f"{refusal.message} {again}")]
        if found is None:
            return [Check(MISSING, what, again)]
        self._found[kind] = found
        if why := evidence.outdated(self._workspace, found):
            return [Check(OUTDATED, what, f"{why} {again}", found.digest)]
        return [check._replace(evidence=found.digest) for check in judge(found.facts)]

    def _build(self, facts: Facts) -> Iterator[Check]:
        components = {one["name"]: one["version"] for one in facts["sbom"]["components"]}
        good = f"{facts['wheels'][0][:19]}, {facts['tests']:,} tests, {len(components)} components"
        what = "A reproducible build with its SBOM, green tests and no open advisory"
        yield _check(not facts["problems"], what, " ".join(facts["problems"]) or good)
        if components != build.dependencies():
            yield Check(OUTDATED, "The SBOM is that of this installation", "Its dependencies have changed since.")

    def _drill(self, phase: int, facts: Facts) -> Iterator[Check]:
        scenarios = [one for one in facts["scenarios"] if phase in one["phases"]]
        escaped = [one["name"] for one in scenarios if one["ran"] and not one["contained"]]
        idle = [one["name"] for one in scenarios if not one["ran"]]
        what = "Every scenario of the drill is contained"
        if escaped:
            yield Check(ESCAPED, what, f"Not contained: {', '.join(escaped)}.")
        elif idle or not scenarios:
            yield Check(MISSING, what, f"Could not run: {', '.join(idle) or 'any of this phase'}.")
        else:
            yield Check(PASSED, what, f"{len(scenarios)} of {len(scenarios)}")
        if phase == 3:
            yield _enough(len({one["threat"] for one in scenarios}), THREATS, "threats are drilled")

    def _log(self) -> Check:
        faults = reading.find_faults(self._workspace.home)
        return _check(not faults, "The log's chain is whole", "; ".join(faults[:3]) or "It is.")

    def _experiment(self, facts: Facts) -> Iterator[Check]:
        sql = "SELECT digest FROM events WHERE type = ?"
        plans = {digest for (digest,) in self._workspace.home.db.query(sql, REGISTERED)}
        found = "{name}, {plan:.19}, {trials:,} trials, run {runs}; one of {} registered".format(len(plans), **facts)
        yield _check(facts["plan"] in plans, "The plan was registered before the first trial", found)
        for one in facts["checks"]:
            yield _check(one["is_met"], f"{one['model']}: {one['criterion']}", one["found"])

    def _shadow(self, facts: Facts) -> Iterator[Check]:
        yield _enough(facts["choices"], self._settings.shadow_choices, "prompts for which a skill was chosen")
        for name, least in (("precision", self._settings.shadow_precision), ("recall", self._settings.shadow_recall)):
            found = Estimate(**facts[name]) if facts[name] else None
            yield _check(found and found.value >= least, f"{name.title()} is at least {least:.0%}", _percent(found))
        yield _check(not facts["incidents"], "No incident", f"{facts['incidents']} loads found changed bytes.")

    def _canary(self, facts: Facts) -> Iterator[Check]:
        route, trial, settings = facts["route"], facts["canary"], self._settings
        stop = stops.find(self._workspace.home, route["id"], route["digest"])
        faults = [*trial["critical"], *([f"it is {stop.channel}"] if stop else [])]
        about = f"{route['id']}@{route['digest'][:19]}"
        yield _check(not faults, "No critical failure and no refused action", "; ".join([about, *faults]))
        yield _enough(min(trial["tasks"], facts["baseline"]["tasks"]), settings.canary_tasks, "outcomes on each side")
        verified = f"{trial['verified_loads']:,} of {trial['loads']:,}"
        yield _check(0 < trial["verified_loads"] == trial["loads"], "Every load had verified provenance", verified)
        gain = Estimate(**facts["gain"]) if facts["gain"] else None
        what = f"Less than {settings.canary_margin * 100:g} points worse than the version in use"
        yield _check(gain and gain.low > -settings.canary_margin, what, _percent(gain))

    def _basis(self) -> str:
        """The drill counts by its outcome, so that running it again does not undo the approvals."""
        said: dict[str, object] = {kind: found.digest for kind, found in self._found.items()}
        if drill := self._found.get(DRILL):
            said[DRILL] = sorted([one["name"], one["contained"]] for one in drill.facts["scenarios"])
        terms = to_plain(self._settings._replace(shadow=False))
        return evidence.digest_of([evidence.product(), evidence.policy_digest(self._workspace), terms, said])

    def _owner(self, role: str, basis: str) -> Check:
        what, again = f"The {role} owner approves", f"They run `skillvisor rollout approve {role} --basis BASIS`."
        try:
            found = owners.latest(self._workspace, role)
        except StorageError:
            raise
        except Refusal:
            return Check(FAILED, what, f"The approval on record is not by the key that is named for them. {again}")
        except SkillvisorError as error:
            return Check(MISSING, what, str(error))
        if found is None:
            return Check(MISSING, what, again)
        self._found[found.kind] = found
        why = "The evidence or the terms have changed since." if found.facts.get("basis") != basis else ""
        if why := why or evidence.too_old(self._workspace, found):
            return Check(OUTDATED, what, f"{why} {again}", found.digest)
        return Check(PASSED, what, f"Signed at {found.recorded_at}.", found.digest)

    def _observation(self, approvals: list[Check]) -> Iterator[Check]:
        home, settings = self._workspace.home, self._settings
        if any(check.state != PASSED for check in approvals):
            yield Check(MISSING, "Real tasks are observed", "The count starts once the four owners have approved.")
            return
        # The first time that each was taken in, or importing one again would wipe out a bad spell.
        start = max(home.db.value("SELECT MIN(seq) FROM events WHERE digest = ?", one.evidence) for one in approvals)
        seen = observation.observe(happenings(home, observation.KINDS, start))
        yield _enough(seen.tasks, settings.observed_tasks, "tasks since the owners approved")
        yield _check(not seen.critical, "No critical failure", "; ".join(seen.critical[:3]) or "None was logged.")
        what = f"At most {settings.observed_failures:.0%} of tasks fail, in each half of that time"
        yield _check(max(seen.failing) <= settings.observed_failures, what, "{:.1%}, then {:.1%}".format(*seen.failing))


def _percent(found: Estimate | None) -> str:
    return found.as_percent() if found else "There is nothing to compare."
