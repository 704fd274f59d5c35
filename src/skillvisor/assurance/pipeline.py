"""Generation, review, targeted repair and assurance, run on models. It stops where a person must decide.

Every step is a workload of its own, with no right but to read what it is given. Each loads its skills when it starts,
by the digests that they had when the pipeline began.
"""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from skillvisor.assurance import archive, drafts, gate, judging, ledger, passages, settings, writing
from skillvisor.assurance.actors import Who
from skillvisor.assurance.case import Case
from skillvisor.assurance.drafts import Draft
from skillvisor.assurance.ledger import Claim, Ledger, Review, Source
from skillvisor.assurance.summary import Artifact
from skillvisor.delivery.load import verify_skill
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import to_plain
from skillvisor.runtime import equipment, loop, workloads
from skillvisor.runtime.broker import Broker, ToolResult
from skillvisor.runtime.models import Model
from skillvisor.runtime.tools.files import READ_FILE
from skillvisor.runtime.workloads import Agent, Task
from skillvisor.skill.ids import as_reference

Answer = TypeVar("Answer")
_TRIES = 2
_WRITE = """Answer with one JSON object and nothing else: {"text": the whole file, "claims": [...]}.
List every statement of fact as {"id": "c1", "text": its sentence exactly as in the file, "kind": "factual_source",
"evidence": [{"source": the id of a source, "quote": its exact words}]}. A conclusion of your own has the kind
"model_inference" and "follows_from": [ids of claims]. If two claims conflict, give one "contradicts": [the other's id].
"""
_REPAIR = (
    "Repair the file below. Change only the sentences and claims that the findings name; keep all else as it is.\n"
)
_REVIEW = """Review the file below against its sources. Answer with one JSON object and nothing else:
{"objections": [{"claim": the id of a claim, or "passage": exact words of the file, "reason": why}]}.
Object to whatever the sources do not bear out. If there is nothing, give an empty list.
"""


class Stage(NamedTuple):
    model: Model
    skills: Sequence[str] = ()


class Assignment(NamedTuple):
    """`name` is the artifact's file name. `sources` are text files, relative to the project."""

    name: str
    task: str
    sources: Sequence[str] = ()
    data_class: str = "internal"
    grant: str = "default"


class Written(Struct, forbid_unknown_fields=True):
    text: str
    claims: tuple[Claim, ...]


def produce(workspace: Workspace, assignment: Assignment, writer: Stage, reviewer: Stage) -> Artifact:
    """The last version. It has passed the gate, or has `error` and the findings that the repairs left."""
    job = _Job(workspace, assignment)
    writer, reviewer = _pinned(workspace, writer), _pinned(workspace, reviewer)
    helpers = job.gather()
    who, written = job.ask("writer", writer, f"{assignment.task}\n\n{_WRITE}", Written)
    artifact = writing.propose(workspace, job.draft(written), who, helpers=helpers)
    attempts, refused = settings.read(workspace.config).repairs, ""
    artifact = job.judge(artifact, reviewer)
    for _ in range(attempts):
        if not (artifact.findings and any(map(gate.is_repairable, artifact.findings))):
            break
        data = job.describe(artifact) | {"findings": to_plain(artifact.findings), "last_attempt": refused}
        who, written = job.ask("repairer", writer, _REPAIR + _WRITE, Written, data)
        try:
            artifact, refused = writing.repair(workspace, artifact.id, job.draft(written), who), ""
        except Refusal as refusal:
            if refusal.code != "repair_out_of_scope":
                raise
            refused = refusal.message
        else:
            artifact = artifact if artifact.error else job.judge(artifact, reviewer)
    return artifact


def _pinned(workspace: Workspace, stage: Stage) -> Stage:
    refs = [stage.skills] if isinstance(stage.skills, str) else stage.skills
    versions = (verify_skill(workspace, ref).cleared.version for ref in refs)
    return stage._replace(skills=[f"{as_reference(one.id)}@{one.digest}" for one in versions])


class _Job:
    def __init__(self, workspace: Workspace, assignment: Assignment) -> None:
        self._workspace, self._assignment = workspace, assignment
        self._task = Task(id=f"task-{os.urandom(8).hex()}", effects=("read",), data_class=assignment.data_class)
        self._gathered = Draft("", b"", None, [])
        self._sources: dict[str, str] = {}

    def gather(self) -> list[str]:
        """Read the sources through the broker, so that the log ties each snapshot to a tool call."""
        workspace, paths = self._workspace, self._assignment.sources
        workload = workloads.issue(workspace, self._task, self._assignment.grant, Agent("gatherer"))
        try:
            broker = Broker(workspace, workload, [READ_FILE])
            pages = [_read_whole(broker, path) for path in paths]
        finally:
            workloads.finish(workspace, workload.id)
        listed = Ledger(tuple(Source(_source_id(path), path) for path in paths))
        self._gathered = drafts.from_bytes(
            workspace, self._assignment.name, b"-", listed, equipment.project_of(workspace)
        )
        self._sources = {one.id: passages.normalise(text) for one, text in zip(listed.sources, pages, strict=True)}
        return [workload.id] if paths else []

    def draft(self, written: Written) -> Draft:
        gathered = self._gathered
        draft = drafts.from_bytes(self._workspace, gathered.name, written.text.encode(), Ledger((), written.claims))
        assert gathered.ledger
        return draft._replace(ledger=ledger.Kept(gathered.ledger.sources, written.claims), snapshots=gathered.snapshots)

    def judge(self, artifact: Artifact, reviewer: Stage) -> Artifact:
        data = self.describe(artifact) | {"task": self._assignment.task}
        who, review = self.ask("reviewer", reviewer, _REVIEW, Review, data)
        reviewed = judging.review(self._workspace, artifact.id, who, review.objections)
        return reviewed if reviewed.error else judging.assure(self._workspace, artifact.id, Who("assurance"))

    def describe(self, artifact: Artifact) -> dict[str, Any]:
        case = Case(self._workspace, archive.load(self._workspace.home, artifact.id))
        return {"text": case.text, "claims": msgspec.to_builtins(case.ledger.claims)}

    def ask(
        self, role: str, stage: Stage, instruction: str, kind: type[Answer], data: dict[str, Any] | None = None
    ) -> tuple[Who, Answer]:
        """An answer that cannot be read is asked for once more, and never counts as a pass."""
        given = ToolResult("assignment", value={"sources": self._sources, **(data or {})}).for_model()
        # Models that see only the sources they were given cannot put another file of the project in a publication.
        task, complaint = self._task._replace(capabilities=()), ""
        for _ in range(_TRIES):
            asked = task._replace(objective=f"{instruction}{complaint}\n{given}")
            options: dict[str, Any] = {"grant": self._assignment.grant, "agent": Agent(role)}
            contract = loop.execute_with_skill(self._workspace, asked, stage.skills, stage.model, **options)
            if contract.stop_reason != loop.DONE:
                message = f"The {role} did not finish. {' '.join(contract.uncertainties)}"
                raise SkillvisorError(
                    contract.stop_reason, message, "Check the model and its skills, and run it again."
                )
            output = contract.output
            try:
                answer = ledger.parse(kind, output[output.find("{") : output.rfind("}") + 1], "The answer")
                return Who(workload=contract.workload), answer
            except SkillvisorError as error:
                complaint = f"Your last try failed. {error.message}\n"
        message = f"The {role}'s model, {stage.model.id}, did not answer in the form that it was asked for. {complaint}"
        raise SkillvisorError(
            "bad_answer", message.replace("Your last try failed. ", "").strip(), "Use a stronger model."
        )


def _read_whole(broker: Broker, path: str) -> str:
    pages, offset = [], 0
    while offset is not None:
        result = broker.call(READ_FILE.name, {"path": path, "offset": offset})
        if result.error:
            raise result.error
        pages.append(result.value["text"])
        offset = result.value["next_offset"]
    return "".join(pages)


def _source_id(path: str) -> str:
    return re.sub(r"[^\w.-]+", "-", os.path.basename(path)).strip(".-")
