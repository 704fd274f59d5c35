"""Any sequence of commands, against a small model of the rules: what loads is approved, unrevoked and unchanged."""

import copy
import math
import os
import shutil
import time
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from skillvisor.skill.bundle import make_bundle
from skillvisor.state.home import Home
from tests.fleet.organisation import DAY, HOUR, Organisation
from tests.machines import skill_md, write_files

TEXTS = [skill_md(body=f"Edition {number}.") for number in range(3)]
DIGESTS = [make_bundle({"SKILL.md": text.encode()}).digest for text in TEXTS]
editions = st.sampled_from(range(len(TEXTS)))


class Model:
    def __init__(self):
        # When each edition's approval ends, in the order in which they were last approved. The last is in use.
        self.approved = {}
        self.stops = {}

    @property
    def in_use(self):
        return list(self.approved)[-1]

    def approve(self, edition, ends):
        self.approved.pop(edition, None)
        self.approved[edition] = ends

    def refusal(self, now):
        return self.stops.get(self.in_use) or ("expired" if self.approved[self.in_use] <= now else None)


class Commands(RuleBasedStateMachine):
    def __init__(self, root, monkeypatch):
        super().__init__()
        self.ahead = 0
        monkeypatch.setitem(Home.__init__.__kwdefaults__, "clock", self.now)
        self.org = Organisation(root)
        self.owner = self.org.owner
        self.owner.atskills.mkdir()
        self.source, self.copy = root / "pdf", self.owner.atskills / "folder/pdf"
        self.model, self.is_edited = Model(), False
        self.change_upstream(0)
        self.add(0)
        self.node = self.org.static_node()
        self.on_node, self.news_at = copy.deepcopy(self.model), self.now()

    def now(self):
        return time.time() + self.ahead

    def attempt(self, edition, *command):
        """Run a command that is about this edition. It must fail exactly when the edition is stopped."""
        outcome = self.owner.cli(*command, "--json")
        assert (outcome.code if outcome.status else None) == self.model.stops.get(edition), outcome
        if not outcome.status:
            self.submitted = edition
        return not outcome.status

    def approving(self, edition, hours, *command):
        model = self.model
        stands = model.approved and model.in_use == edition and not model.refusal(self.now()) and not hours
        if self.attempt(edition, *command, "--yes", *(["--expires", f"{hours}h"] if hours else [])) and not stands:
            model.approve(edition, self.now() + hours * HOUR if hours else math.inf)

    @rule(edition=editions)
    def change_upstream(self, edition):
        self.upstream = edition
        write_files(self.source, {"SKILL.md": TEXTS[edition]})

    @rule(hours=st.sampled_from([0, 2]))
    def add(self, hours):
        self.approving(self.upstream, hours, "add", self.source)

    @precondition(lambda self: self.upstream != self.model.in_use)
    @rule()
    def update(self):
        self.attempt(self.upstream, "update")

    @rule()
    def approve(self):
        self.approving(self.submitted, 0, "approve", self.source)

    @rule()
    def rollback(self):
        earlier = [edition for edition in list(self.model.approved)[:-1] if edition not in self.model.stops]
        if earlier:
            self.approving(earlier[-1], 0, "rollback", self.source)
        else:
            assert self.owner.fails("rollback", self.source, "--yes", status=1)["code"] == "not_found"

    @rule(edition=editions)
    def revoke(self, edition):
        self.owner.ok("revoke", DIGESTS[edition], "--reason", "a test")
        self.model.stops[edition] = "revoked"

    @rule(edition=editions)
    def quarantine_or_release(self, edition):
        stop = self.model.stops.get(edition)
        assert self.owner.cli("release" if stop else "quarantine", DIGESTS[edition]).status == 3 * (stop == "revoked")
        if stop == "quarantined":
            del self.model.stops[edition]
        elif not stop:
            self.model.stops[edition] = "quarantined"

    @rule()
    def save(self):
        is_refused = self.model.refusal(self.now()) or self.is_edited
        assert self.owner.cli("load", f"{self.source}:save").status == (3 if is_refused else 0)

    @precondition(lambda self: self.copy.exists())
    @rule()
    def edit_or_discard_the_copy(self):
        shutil.rmtree(self.copy) if self.is_edited else write_files(self.copy, {"mine.md": "My notes"})
        self.is_edited = not self.is_edited

    @rule(seconds=st.sampled_from([3 * HOUR, 31 * DAY]))
    def wait(self, seconds):
        self.ahead += seconds

    @rule()
    def sync(self):
        self.org.publish()
        self.node.ok("sync")
        self.on_node, self.news_at = copy.deepcopy(self.model), self.now()

    @invariant()
    def what_loads_is_what_the_model_says(self):
        assert not self.is_edited or (self.copy / "mine.md").exists()
        is_stale = self.now() - self.news_at > 30 * DAY
        for machine, model, otherwise in (
            (self.owner, self.model, "shadowed" if self.is_edited else None),
            (self.node, self.on_node, "stale" if is_stale else None),
        ):
            outcome = machine.cli("load", "pdf", "--json")
            assert (outcome.code if outcome.status else None) == (model.refusal(self.now()) or otherwise), outcome
            for skill in outcome.json["skills"]:
                assert skill["body"] == (Path(skill["path"]) / "SKILL.md").read_text() == TEXTS[model.in_use]


def test_commands_follow_the_model(tmp_path_factory, monkeypatch):
    runs = settings(max_examples=int(os.environ.get("FAULTS", "10")), stateful_step_count=25)
    run_state_machine_as_test(lambda: Commands(tmp_path_factory.mktemp("model"), monkeypatch), settings=runs)
