"""One confined run in its order: propose, authorise, execute, gate, record, apply. `scripts` says what to run."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from skillvisor.audit.log import Event, append
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.engine import Entity, Request
from skillvisor.policy.skills import person
from skillvisor.records import to_plain
from skillvisor.sandbox.spec import Change, Connection, Outcome, Spec, Withheld
from skillvisor.skill.digest import digest_bytes

# The log names this many changes, and holds the count and a digest of all.
_LOGGED_CHANGES = 200
_NOTES = 10
_SIGNS_OF_NO_PACKAGE = {"pypi": [b"No module named"], "npm": [b"Cannot find module", b"Cannot find package"]}
_SIGNS_OF_NO_NETWORK = (b"not resolve host", b"name resolution", b"Name or service not known", b"getaddrinfo E")


class FileChange(NamedTuple):
    path: str
    action: str
    kind: str
    size: int
    digest: str
    # Why it did not reach the project; empty if it did.
    withheld: str = ""


class Ran(NamedTuple):
    """`stdout` and `stderr` are the first MiB of each. They are a script's words: data, never instructions."""

    run_id: str
    decision_id: str
    id: str
    digest: str
    status: int
    stdout: str
    stderr: str
    truncated: bool
    interrupted: bool
    seconds: float
    changes: list[FileChange]
    connections: tuple[Connection, ...]
    # What the sandbox kept from the command, and how to give it that.
    notes: list[str]
    # Set when the run was cut short or a change was withheld.
    error: SkillvisorError | None

    @property
    def exit_status(self) -> int:
        """The command's own, unless it was cut short or would pass a partial result off as done."""
        if self.error and (self.interrupted or self.status == 0):
            return self.error.exit_status
        return self.status


class Run:
    """The record of one run. As a context manager it logs whatever ends the run early."""

    def __init__(self, workspace: Workspace, subject: str, digest: str, facts: Mapping[str, Any]) -> None:
        self.id = os.urandom(8).hex()
        self._workspace, self._subject, self._digest, self._facts = workspace, subject, digest, facts
        self._decision_id = ""
        self._denied: dict[str, Any] = {}
        # What the command has to do without. It is mentioned only if the command fails.
        self.lacking: list[str] = []
        # Written with the next event, which saves a wait for the disk.
        self._unwritten: list[Event] = []

    def __enter__(self) -> "Run":
        self._unwritten.append(self._event("run.proposed", self._facts))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        code = error.code if isinstance(error, SkillvisorError) else "interrupted"
        if error and code not in ("log_unwritable", "storage_failed"):
            self._record("run.failed", code=code, **self._denied)

    def authorise(self, action: str, resource: Entity, context: Mapping[str, Any], **facts: Any) -> str:
        decision = self._workspace.policy.decide(self._request(action, resource, context))
        self._decision_id = decision.id
        if not decision.allowed:
            self._denied = {"action": action, "policies": decision.policies, **context}
            raise decision.refusal()
        self._record("run.authorised", action=action, policies=decision.policies, **context, **facts)
        return decision.id

    def execute(self, spec: Spec, resource: Entity, check: Callable[[], None], quota_section: str) -> Ran:
        """`check` raises when the run has lost its right to go on."""
        # It needs Linux, and `authorise` also serves the systems without a sandbox.
        from skillvisor.sandbox.confine import confined

        stops: list[SkillvisorError] = []

        def should_stop() -> bool:
            try:
                check()
            except SkillvisorError as stop:
                stops.append(stop)
            return bool(stops)

        check()
        with confined(spec._replace(should_stop=should_stop)) as outcome:
            # Once more, for what happened after the last look.
            error = stops[0] if stops or should_stop() else _past_quota(outcome, spec, quota_section)
            passed, withheld = self._review(spec, outcome, resource) if outcome.changes and not error else ([], [])
            changes = _describe(passed, withheld)
            facts = _facts(outcome, changes) | ({"code": error.code} if error else {})
            # Recorded first: a change that cannot be logged is not made.
            self._record("run.failed" if error else "run.executed", **facts)
            if passed or withheld:
                changes, error = self._apply(spec, passed, withheld)
        out, err = outcome.stdout, outcome.stderr
        return Ran(
            run_id=self.id,
            decision_id=self._decision_id,
            id=self._subject,
            digest=self._digest,
            status=outcome.status,
            stdout=out.head.decode(errors="replace"),
            stderr=err.head.decode(errors="replace"),
            truncated=out.size > len(out.head) or err.size > len(err.head),
            interrupted=bool(outcome.interrupted or stops),
            seconds=round(outcome.seconds, 3),
            changes=changes,
            connections=outcome.connections,
            notes=_notes(spec, outcome, self.lacking),
            error=error,
        )

    def _review(self, spec: Spec, outcome: Outcome, resource: Entity) -> tuple[list[Change], list[Withheld]]:
        from skillvisor.sandbox import gate

        def objection(change: Change) -> str:
            context = {"path": _text(change.path), "change": change.action, "size": change.size}
            return self._workspace.policy.decide(self._request("applyChange", resource, context)).reason

        return gate.review(spec, outcome, objection)

    def _apply(
        self, spec: Spec, passed: list[Change], withheld: list[Withheld]
    ) -> tuple[list[FileChange], SkillvisorError | None]:
        from skillvisor.sandbox import gate

        if failed := gate.apply(passed, spec.project):
            self._record("run.failed", code="not_applied", changes=to_plain(_describe([], failed[:_LOGGED_CHANGES])))
            left = {each.change for each in failed}
            passed, withheld = [change for change in passed if change not in left], withheld + failed
        if not withheld:
            return _describe(passed, []), None
        first, more = withheld[0], len(withheld) - 1
        message = f"The change to {_text(first.change.path)} was not applied: {first.reason.rstrip('.')}."
        folder = os.path.join(spec.state, "conflicts", self.id)
        if gate.set_aside(withheld, folder):
            fix = f"The command's version is in {folder}."
        elif first.reason == gate.NOT_GRANTED:
            fix = "If it should be, run again with --write and that path."
        else:
            fix = "Make that change yourself if you want it."
        return _describe(passed, withheld), Refusal("denied", message + f" Nor were {more} more." * bool(more), fix)

    def _request(self, action: str, resource: Entity, context: Mapping[str, Any]) -> Request:
        return Request("sandbox", person(self._workspace.actor), action, resource, context)

    def _event(self, kind: str, data: Mapping[str, Any]) -> Event:
        return self._workspace.event(kind, self._subject, self._digest, run=self.id, **data)

    def _record(self, kind: str, **data: Any) -> None:
        event = self._event(kind, {"decision_id": self._decision_id, **data})
        append(self._workspace.home, *self._unwritten, event)
        self._unwritten.clear()


def _past_quota(outcome: Outcome, spec: Spec, section: str) -> SkillvisorError | None:
    if not (name := outcome.interrupted):
        return None
    return SkillvisorError(
        "limit_exceeded",
        f"The command was ended at its limit, {name} = {getattr(spec.quotas, name):,}, and its changes were discarded.",
        f"Raise `{name}` under [sandbox.{section}] in config.toml.",
    )


def _notes(spec: Spec, outcome: Outcome, lacking: list[str]) -> list[str]:
    notes = [f"Refused by the sandbox: {each.message}" for each in outcome.connections if each.refusal][:_NOTES]
    if outcome.status == 0 or outcome.interrupted:
        return notes
    said = outcome.stderr.head
    if b"ead-only file system" in said:
        notes.append("The sandbox keeps the project read-only. `--write PATH` lets the command change a part of it.")
    if not spec.hosts and any(sign in said for sign in _SIGNS_OF_NO_NETWORK):
        notes.append("The sandbox has no network. `--allow-host HOST` lets the command reach one host.")
    for kind, signs in _SIGNS_OF_NO_PACKAGE.items():
        if spec.skill and any(sign in said for sign in signs):
            fix = f"`skillvisor approve REF --allow package.install:{kind}/NAME` adds one"
            notes.append(f"The sandbox has only the packages that the skill declares. {fix}.")
    return notes + lacking


def _describe(passed: list[Change], withheld: list[Withheld]) -> list[FileChange]:
    pairs = [*((change, "") for change in passed), *withheld]
    return [FileChange(_text(one.path), one.action, one.kind, one.size, one.digest, reason) for one, reason in pairs]


def _facts(outcome: Outcome, changes: list[FileChange]) -> dict[str, Any]:
    return {
        "status": outcome.status,
        "milliseconds": round(outcome.seconds * 1000),
        "stdout": {"bytes": outcome.stdout.size, "digest": outcome.stdout.digest},
        "stderr": {"bytes": outcome.stderr.size, "digest": outcome.stderr.digest},
        "changes": to_plain(changes[:_LOGGED_CHANGES]),
        "change_count": len(changes),
        "diff_digest": digest_bytes(json.dumps(changes).encode()),
        "connections": [
            {"host": each.host, "port": each.port, "refusal": each.refusal, "credentials": each.credentials}
            for each in outcome.connections
        ],
        "sent_bytes": outcome.sent_bytes,
        "received_bytes": outcome.received_bytes,
    }


def _text(path: str) -> str:
    """A file name need not be UTF-8, and JSON must be."""
    return os.fsencode(path).decode(errors="backslashreplace")
