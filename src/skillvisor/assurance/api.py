"""`Skillvisor().artifacts`. Like every door, it translates and never decides."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Concatenate, ParamSpec, TypeVar

from skillvisor.assurance import (
    archive,
    deciding,
    dossier,
    drafts,
    graph,
    judging,
    pipeline,
    provenance,
    publishing,
    summary,
    writing,
)
from skillvisor.assurance.actors import PERSON, Who
from skillvisor.assurance.briefing import Briefing
from skillvisor.assurance.pipeline import Assignment, Stage
from skillvisor.assurance.summary import Artifact
from skillvisor.delivery.workspace import Workspace

Path = str | os.PathLike[str]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Artifacts:
    """The steps as the person, or after `as_agent` or `as_workload` as somebody else.

    A refused step raises. A review, repair or assurance that finds faults has still been done: its result has
    `assurance_state == "failed"`, the `findings`, and the refusal as `error`.
    """

    def __init__(self, call: Callable[[], AbstractContextManager[Workspace]], who: Who = PERSON) -> None:
        self._call, self._who = call, who

    def as_agent(self, name: str, session: str = "") -> "Artifacts":
        return Artifacts(self._call, Who(name or "agent", session))

    def as_workload(self, workload: str) -> "Artifacts":
        return Artifacts(self._call, Who(workload=workload or "none"))

    def produce(self, assignment: Assignment, writer: Stage, reviewer: Stage) -> Artifact:
        """Gather, write, review, repair and assure. It ends where a person must decide."""
        return self._do(pipeline.produce, assignment, writer, reviewer)

    def propose(self, file: Path, claims: object = None, data_class: str = "") -> Artifact:
        """`claims` is a ledger, or its path."""
        return self._do(writing.propose, self._draft(file, claims), self._who, data_class=data_class)

    def repair(self, artifact: str, file: Path, claims: object = None) -> Artifact:
        return self._do(writing.repair, artifact, self._draft(file, claims), self._who)

    def review(self, artifact: str, objections: Sequence[object] = (), note: str = "") -> Artifact:
        return self._do(judging.review, artifact, self._who, objections, note)

    def assure(self, artifact: str) -> Artifact:
        return self._do(judging.assure, artifact, self._who)

    def resolve(self, artifact: str, *findings: str, reason: str) -> Artifact:
        return self._do(deciding.resolve, artifact, findings, reason, self._who)

    def brief(self, artifact: str) -> Briefing:
        """Show its `text` to the person, and give its `digest` to `approve`."""
        return self._do(deciding.brief, artifact, self._who)

    def approve(self, artifact: str, shown: str, note: str = "") -> Artifact:
        return self._do(deciding.approve, artifact, shown, "python", self._who, note)

    def reject(self, artifact: str, reason: str) -> Artifact:
        return self._do(deciding.reject, artifact, reason, self._who)

    def publish(self, artifact: str, to: Path = "", branch: str = "") -> Artifact:
        return self._do(publishing.publish, artifact, os.fspath(to), branch, self._who)

    def endorse(self, artifact: str, reason: str) -> Artifact:
        return self._do(deciding.endorse, artifact, reason, self._who)

    def show(self, artifact: str) -> Artifact:
        return self._do(summary.show, artifact)

    def graph(self, artifact: str) -> graph.Graph:
        return self._do(graph.graph, artifact)

    def prov(self, artifact: str) -> dict[str, Any]:
        return self._do(graph.prov, artifact)

    def dossier(self, artifact: str) -> dossier.Dossier:
        return self._do(dossier.dossier, artifact)

    def verify(self, file: Path, key: str = "") -> provenance.Verified:
        with self._call() as workspace:
            trusted = provenance.only(key) if key else workspace.find_issuer
            return provenance.verify(os.path.join(workspace.cwd, file), trusted)

    def list(self, status: str = "") -> Sequence[archive.Entry]:
        return self._do(lambda workspace: archive.entries(workspace.home, status))

    def _draft(self, file: Path, claims: object) -> drafts.Draft:
        return self._do(
            drafts.from_file, os.fspath(file), os.fspath(claims) if isinstance(claims, os.PathLike) else claims
        )

    def _do(
        self,
        flow: Callable[Concatenate[Workspace, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        with self._call() as workspace:
            return flow(workspace, *arguments, **options)
