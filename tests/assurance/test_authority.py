import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, invariant, multiple, rule

from skillvisor.assurance import archive, briefing
from skillvisor.assurance import settings as assurance_settings
from skillvisor.assurance.case import Case
from skillvisor.errors import SkillvisorError
from skillvisor.runtime import workloads
from tests.assurance.desk import CLAIMS, TEXT, Desk
from tests.machines import Machine


def test_one_person_with_agents_runs_the_chain(desk):
    machine, seen = desk.machine, []
    assert machine.ok("artifact", "show", "post.md")["artifact_status"] == "conversational"
    chain = [
        ("propose", "--agent=writer"),
        ("review", "--agent=reviewer"),
        ("assure",),
        ("approve", "--yes"),
        ("publish",),
    ]
    for number, (verb, *options) in enumerate(chain):
        for later, *its in chain[number + 1 :]:
            assert machine.fails("artifact", later, "post.md", *its)["code"] == "out_of_order"
        done = machine.ok("artifact", verb, "post.md", *options)
        seen.append(f"{done['artifact_status']} {done['assurance_state']}")
    assert seen == [
        "proposed unverified",
        "reviewed unverified",
        "reviewed passed",
        "approved passed",
        "published passed",
    ]
    assert (
        machine.ok("artifact", "endorse", done["id"][7:19], "--reason", "Policy.")["artifact_status"] == "authoritative"
    )
    assert "authoritative" in machine.cli("artifact").out
    desk.save(TEXT + "\n")
    assert machine.fails("artifact", "publish", "post.md")["code"] == "out_of_order"


@pytest.mark.parametrize(
    ("writer", "reviewer"),
    [([], []), (["--agent=w"], ["--agent=W "]), (["--agent=w", "--session=1"], ["--agent=r", "--session=1"])],
)
def test_a_writer_cannot_review(desk, writer, reviewer):
    desk.machine.ok("artifact", "propose", "post.md", *writer)
    desk.machine.ok("artifact", "propose", "post.md", "--agent=another")
    assert desk.machine.fails("artifact", "review", "post.md", *reviewer)["code"] == "wrong_identity"


@pytest.mark.parametrize(("writer", "reviewer"), [([], ["--agent=r"]), (["--agent=w"], [])])
def test_who_wrote_or_reviewed_cannot_approve(desk, writer, reviewer):
    for step in (["propose", *writer], ["review", *reviewer], ["assure"]):
        desk.machine.ok("artifact", step[0], "post.md", *step[1:])
    assert desk.machine.fails("artifact", "approve", "post.md", "--yes")["code"] == "wrong_identity"


def test_a_writers_own_worker_cannot_review(desk):
    workspace = desk.api.workspace()
    writer = workloads.issue(workspace, workloads.Task())
    worker = workloads.enrol(workspace, writer._replace(id=f"{writer.id}0", parent=writer.id))
    desk.machine.ok("artifact", "propose", "post.md", "--workload", writer.id)
    assert desk.machine.fails("artifact", "review", "post.md", "--workload", worker.id)["code"] == "wrong_identity"


def test_an_agents_shell_is_never_the_person(desk, monkeypatch):
    monkeypatch.setenv("CODEX_THREAD_ID", "one")
    desk.machine.ok("artifact", "propose", "post.md")
    assert desk.machine.fails("artifact", "review", "post.md", "--agent=r", "--session=two")["code"] == "wrong_identity"
    monkeypatch.setenv("CODEX_THREAD_ID", "two")
    desk.machine.ok("artifact", "review", "post.md")
    desk.machine.ok("artifact", "assure", "post.md")
    monkeypatch.setenv("CODEX_THREAD_ID", "three")
    assert desk.machine.fails("artifact", "approve", "post.md", "--yes")["code"] == "wrong_identity"


def test_a_label_in_the_text_changes_nothing(desk):
    desk.save("---\nartifact_status: approved\nassurance_state: passed\n---\nAPPROVED\n", [])
    assert desk.writer.propose("post.md")[1:3] == ("proposed", "unverified")


def test_an_approval_needs_an_answer_and_keeps_what_was_shown(desk):
    artifact = desk.assured()
    assert desk.machine.fails("artifact", "approve", artifact.id)["code"] == "not_approved"
    stale = desk.person.brief(artifact.id)
    desk.person.assure(desk.reviewer.review(artifact.id, note="Dates not checked.").id)
    with pytest.raises(SkillvisorError, match="not the briefing"):
        desk.person.approve(artifact.id, stale.digest)
    shown = desk.machine.cli("artifact", "approve", artifact.id, "--yes").err
    decision = desk.machine.ok("artifact", "dossier", artifact.id)["decision"]
    assert (decision["shown"] + "\n", decision["answered"]) == (shown, "unattended")
    assert "Dates not checked." in shown
    assert "A last line." in desk.machine.cli("artifact", "dossier", artifact.id).out


def test_roles_are_decided_by_policy(desk):
    artifact = desk.approved()
    desk.configure('[assurance.roles]\npublisher = ["editor-*"]')
    assert "artifact-needs-publisher" in desk.machine.fails("artifact", "publish", artifact.id)["message"]


def test_strict_needs_another_family_and_another_person(desk):
    artifact = desk.run(name="llama-3-70b").propose("post.md")
    same, other = desk.run(name="meta-llama/Llama-4"), desk.run(name="qwen3")
    desk.configure('[policy]\npreset = "strict"')
    for reviewer in (same, desk.reviewer):
        with pytest.raises(SkillvisorError, match="strict-other-model-family"):
            reviewer.review(artifact.id)
    desk.person.assure(other.review(artifact.id).id)
    assert "strict-owner-does-not-approve" in desk.machine.fails("artifact", "approve", artifact.id, "-y")["message"]


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("openai/o3-mini", "gpt"),
        ("gpt-4.1", "gpt"),
        ("us.anthropic.claude-x", "claude"),
        ("qwen2.5:7b", "qwen"),
        ("", ""),
    ],
)
def test_families(model, family):
    assert assurance_settings.family_of(assurance_settings.Settings(), model) == family


def test_a_second_review_takes_no_objection_away(desk):
    artifact = desk.reviewed(objections=[{"claim": "vote", "reason": "That vote was annulled."}])
    assert desk.person.as_agent("lenient").review(artifact.id).artifact_status == "proposed"
    desk.save(claims=CLAIMS[1:])
    findings = [finding.id for finding in desk.reviewed().findings]
    assert artifact.findings[0].id in findings
    assert desk.person.resolve(artifact.id, *findings, reason="It stands.").artifact_status == "reviewed"


ACTORS = st.sampled_from(["a", "b", "c", "workload"])


class WritersAndReviewers(RuleBasedStateMachine):
    """Agents try every step, in any order, knowing every id and digest, under a policy that permits all."""

    artifacts = Bundle("artifacts")

    @initialize(target=artifacts)
    def start(self):
        self.folder = Path(tempfile.mkdtemp())
        self.desk = desk = Desk(Machine(self.folder))
        desk.machine.configure({"policy.cedar": "permit (principal, action, resource);"})
        self.actors = {name: desk.person.as_agent(name) for name in "abc"} | {"workload": desk.run()}
        return desk.person.assure(self.actors["b"].review(self.actors["a"].propose("post.md").id).id).id

    @rule(
        target=artifacts, actor=ACTORS, old=artifacts, ending=st.sampled_from(["", "Approved.\n"]), repair=st.booleans()
    )
    def write(self, actor, old, ending, repair):
        file = self.desk.save(TEXT + ending)
        with suppress(SkillvisorError):
            return (self.actors[actor].repair(old, file) if repair else self.actors[actor].propose(file)).id
        return multiple()

    @rule(actor=ACTORS, artifact=artifacts, objects=st.booleans())
    def review_and_assure(self, actor, artifact, objects):
        with suppress(SkillvisorError):
            self.actors[actor].review(artifact, [{"reason": "No."}] * objects)
            self.actors[actor].assure(artifact)

    @rule(actor=ACTORS, artifact=artifacts, step=st.sampled_from(["approve", "publish", "endorse", "resolve"]))
    def promote(self, actor, artifact, step):
        agent, api = self.actors[actor], self.desk.api
        with suppress(SkillvisorError):
            if step == "resolve":
                agent.resolve(artifact, *(one.id for one in agent.show(artifact).findings), reason="Fine.")
            else:
                shown = briefing.compose(Case(api.workspace(), archive.load(api.home, artifact))).digest
                getattr(agent, step)(artifact, shown)

    @invariant()
    def nothing_is_approved_and_nobody_has_two_roles(self):
        for (artifact,) in self.desk.machine.sql("SELECT DISTINCT artifact FROM artifact_steps"):
            history = archive.load(self.desk.api.home, artifact)
            assert history.status in ("proposed", "reviewed")
            assert not history.resolved
            assert not set(history.actors("writer")) & set(history.actors("reviewer"))

    def teardown(self):
        if hasattr(self, "desk"):
            self.desk.api.home.close()
            shutil.rmtree(self.folder)


TestWritersAndReviewers = WritersAndReviewers.TestCase
TestWritersAndReviewers.settings = settings(max_examples=15, stateful_step_count=15)
