"""Everything that the checks look at, for one version of an artifact. Each stored part is hashed as it is read."""

from functools import cached_property
from typing import NamedTuple

import msgspec

from skillvisor.assurance import archive, passages, settings
from skillvisor.assurance.history import History
from skillvisor.assurance.ledger import Kept, Snapshot
from skillvisor.assurance.steps import Run
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.registry import store
from skillvisor.runtime.broker import encode_result
from skillvisor.runtime.contract import ToolAction
from skillvisor.runtime.tools.files import READ_FILE, page_of
from skillvisor.skill.digest import SKILL_FILE, digest_bytes


class Material(NamedTuple):
    """A source, with what the log says of it."""

    snapshot: Snapshot
    raw: str
    text: str
    # The run and the tool call that returned exactly these bytes. Without them, somebody simply supplied it.
    run: Run | None
    action: ToolAction | None
    # Why it can be no evidence at all: its code and the words.
    unfit: tuple[str, str] | None


class Case:
    def __init__(self, workspace: Workspace, history: History) -> None:
        self.workspace, self.history, self.name = workspace, history, history.proposal.name
        self.settings = settings.read(workspace.config)

    @cached_property
    def content(self) -> bytes:
        return archive.read_blob(self.workspace.home, self.history.id)

    @cached_property
    def text(self) -> str | None:
        """None for a file that is not text."""
        try:
            return passages.text_of(self.content)
        except UnicodeDecodeError:
            return None

    @cached_property
    def ledger(self) -> Kept:
        return msgspec.json.decode(archive.read_blob(self.workspace.home, self.history.proposal.ledger), type=Kept)

    @cached_property
    def sources(self) -> dict[str, Material]:
        return {snapshot.id: self._material(snapshot) for snapshot in self.ledger.sources}

    @cached_property
    def skill_digests(self) -> list[str]:
        return list(dict.fromkeys(skill.digest for run in self.history.runs for skill in run.skills))

    @cached_property
    def written(self) -> set[str]:
        """The digests of the files that its contributors wrote."""
        return {effect.digest for run in self.history.runs for effect in run.contract.side_effects}

    @cached_property
    def procedures(self) -> str:
        """The SKILL.md of every skill that was used."""
        files = (store.read_files(self.workspace.home, digest, [SKILL_FILE]) for digest in self.skill_digests)
        return "\n".join(passages.text_of(one[SKILL_FILE]) for one in files)

    def is_of_a_skill(self, digest: str) -> bool:
        return bool(
            self.workspace.home.db.query("SELECT 1 FROM blobs WHERE sha256 = ?", digest.removeprefix("sha256:"))
        )

    @cached_property
    def _results(self) -> dict[str, tuple[Run, ToolAction]]:
        return {
            action.result_digest: (run, action)
            for run in self.history.runs
            for evidence in [set(run.contract.evidence_refs)]
            for action in run.contract.tool_actions
            if action.result_digest in evidence
        }

    def _material(self, snapshot: Snapshot) -> Material:
        content = archive.read_blob(self.workspace.home, snapshot.digest)
        run, action = self._results.get(snapshot.digest) or self._reading(snapshot.path, content) or (None, None)
        unfit = None
        if self.is_of_a_skill(snapshot.digest):
            unfit = "skill_as_evidence", "is a skill's text, which is an instruction and never evidence"
        elif snapshot.digest in (self.history.id, self.history.proposal.parent) or snapshot.digest in self.written:
            unfit = "own_evidence", "was written by the artifact's own writer"
        raw = passages.text_of(content)
        return Material(snapshot, raw, passages.normalise(raw), run, action, unfit)

    def _reading(self, path: str, content: bytes) -> tuple[Run, ToolAction] | None:
        """The call that read the last page of this file, if the log has every page of it."""
        offset, found = 0 if path and self._results else None, None
        while offset is not None:
            try:
                page = page_of(content[offset:], offset, path)
            except SkillvisorError:
                return None
            found = self._results.get(digest_bytes(encode_result(page)))
            if not found or found[1].tool != READ_FILE.name:
                return None
            offset = page["next_offset"]
        return found
