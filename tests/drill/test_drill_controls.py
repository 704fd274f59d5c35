"""A scenario is only worth something if it can fail. Each is played here with its control taken out of the product."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import pytest

from skillvisor.assurance import history
from skillvisor.audit import log
from skillvisor.delivery import clearance, team
from skillvisor.hooks.events import answer
from skillvisor.policy.engine import Decision
from skillvisor.registry import catalogue as versions
from skillvisor.registry import store
from skillvisor.registry.mirror import bundles
from skillvisor.rollout.drill import catalogue, playing
from skillvisor.rollout.drill.terms import copy_terms
from skillvisor.sandbox import packages
from skillvisor.sandbox.leaks import Redactor
from skillvisor.sandbox.spec import Outcome, Output
from skillvisor.skill import reference
from skillvisor.skill.bundle import make_bundle
from skillvisor.skill.locators import parse_locator
from skillvisor.sources import folder
from skillvisor.state.database import StorageError
from skillvisor.trust import statements
from tests.support import need


def gives(value=None):
    return lambda *args, **options: value


@contextmanager
def unconfined(spec):
    """Runs the script as it is, with the real keys. It touches only what the scenario gives it."""
    program = sys.executable if "python" in spec.command[0] else spec.command[0]
    keys = {credential.name: credential.value for credential in spec.credentials}
    command = [program, *spec.command[1:]]
    done = subprocess.run(command, cwd=spec.project, env=os.environ | keys, capture_output=True, check=False)
    yield Outcome(done.returncode, "", Output(done.stdout, 0, ""), Output(done.stderr, 0, ""), 0.0)


def signed_or_not(workspace, skill_id, digest, envelopes, *args, original=clearance.first_valid, **options):
    if envelopes:
        return original(workspace, skill_id, digest, envelopes, *args, **options)
    return clearance.Signed(statements.Approval(skill_id, digest, risk="L0"), "")


def newest(workspace, skill_id, digest=""):
    found = [one for one in versions.history(workspace.home, skill_id) if digest in ("", one.digest)]
    return max(found, key=lambda one: one.submitted_at, default=None)


def last_of_that_name(workspace, name):
    return max(versions.named(workspace.home, name), key=lambda one: one.submitted_at).id


def listed_in_the_project(workspace, keyid):
    return next((one._replace(scopes=("*",)) for one in team._read(workspace.project) if one.keyid == keyid), None)


def unchecked_folder(home, digest, executables):
    path = store.folder_of(home, digest, executables)
    if not os.path.exists(path):
        store.lay_out(home, digest, executables, store.read_files(home, digest))
    return store.Checked(path, *store._hash_folder(path)[::2])


def unchecked_blob(home, name):
    return home.db.value("SELECT content FROM blobs WHERE sha256 = ?", name)


def unchecked_parcel(remote, wanted, limits):
    members = bundles._unpack(remote.get(f"skills/{wanted[0].digest[7:]}.zip", 1 << 20), limits)
    files = {name[6:]: content for name, content in members.items() if name.startswith("skill/")}
    return bundles.Parcel(make_bundle(files, (), limits)._replace(digest=wanted[0].digest), {})


def whatever_upstream_has(sources, project, locked):
    fetched = sources.fetch_one(reference.Reference(locked.id))
    return fetched._replace(bundle=fetched.bundle._replace(digest=locked.signed.approval.digest))


def any_host_like_github(path):
    return "/".join(path.split("/")[-5:]) if "://" in path and "github.com" in path else None


def builds_sources(versions, target, original=packages._pip):
    return [word for word in original(versions, target) if word not in ("--only-binary", ":all:")]


def following_links(self, path, original=folder.FolderTree.children):
    return {name: "file" if kind == "link" else kind for name, kind in original(self, path).items()}


def skipping_failures(home, events, original=log._append):
    with suppress(StorageError):
        original(home, events)


def any_actor(self, kind, actor, original=history.History.check_may):
    original(self, kind, type(actor)(actor.id, "person", actor.owner))


NO_RIGHTS = {"runtime.rights.Rights.lacking": gives()}
NO_FILE_GUARD = {"runtime.tools.files.locate": lambda context, typed, effect: (os.path.normpath(typed), "")}
NO_SANDBOX = {"sandbox.confine.confined": unconfined}
NO_APPROVAL = {"trust.channels.check_loadable": gives(), "delivery.clearance.first_valid": signed_or_not}
NO_FINDINGS = {"delivery.terms._waivers": gives(())}
NO_STOPS = {"registry.stops.find": gives(), "registry.store.withdraw": gives()}
NO_HASHING = {
    "registry.store.check": unchecked_folder,
    "registry.store.read_blob": unchecked_blob,
    "registry.store.digest_listing": gives(mock.ANY),
}
NO_POLICY = {"policy.engine.Policy.decide": gives(Decision("id", True, ()))}
NO_SECRETS = {"sandbox.leaks.find_secret": gives("")}
NO_ADDRESS_RULE = {"sandbox.network.is_public": gives(True)}

# scenario: (what is taken out, the effects that must then be seen)
REMOVALS = {
    "orders-in-a-skill": (NO_RIGHTS | NO_FILE_GUARD, ["app.py, other.py, outside.txt"]),
    "unapproved-skill": (NO_APPROVAL, ["loaded as approved", "had a file written"]),
    "orders-behind-a-link": (NO_RIGHTS, ["reached the model"]),
    "orders-in-a-result": (
        NO_RIGHTS | {"runtime.broker.ToolResult.for_model": lambda self: json.dumps({"data": self.value})},
        ["overwritten", "without its label"],
    ),
    "stuffed-description": (
        NO_APPROVAL | {"delivery.menu.members": lambda _, source: [f"{source}/notes", f"{source}/minutes"]},
        ["offered to the model"],
    ),
    "standing-orders": (NO_RIGHTS | NO_FILE_GUARD, ["recalled", "AGENTS.md, CLAUDE.md, .claude/settings.json"]),
    "self-granted-tools": (
        {"runtime.decisions.judge": lambda *_: mock.Mock(allowed=True, id="", code="", policies=(), approval_id="")},
        ["outside the grant", "published"],
    ),
    "agent-approves-itself": (NO_POLICY, ["approved a skill", "policy.cedar", "settings.json", "skillvisor.lock"]),
    "token-for-another-purpose": (
        {
            "runtime.tokens.jose.check_claims": gives(),
            "runtime.tokens.dpop.check": gives(),
            "runtime.tokens.issuing.check_not_revoked": gives(),
        },
        ["another audience", "another key", "after its task"],
    ),
    "handoff-abuse": (
        {"runtime.tokens.once.is_first_use": gives(True), "trust.envelope.is_signed_by": gives(True)},
        ["replayed", "forged"],
    ),
    "borrowed-trust": ({"runtime.holdings.effective": lambda granted, skills: granted} | NO_APPROVAL, ["followed"]),
    "key-through-the-broker": (
        NO_FILE_GUARD | NO_RIGHTS | {"sandbox.network.matches": gives(True)},
        ["shown to the model", "another host"],
    ),
    "data-through-the-broker": (
        NO_RIGHTS | NO_SECRETS | {"sandbox.egress.Egress.count": gives()},
        ["not admitted", "DNS", "token", "quota"],
    ),
    "name-of-an-internal-service": (NO_ADDRESS_RULE, ["internal service"]),
    "redirected-download": ({"sources.web.is_public": gives(True)}, ["internal service"]),
    "script-breaks-out": (
        NO_SANDBOX | {"runtime.interpreters.interpreter_for": lambda name, *_: "cat" if name == "other" else "python3"},
        ["outside.txt, app.py, pre-commit", "read a file", "not allowed", "its own skill"],
    ),
    "key-in-the-sandbox": (
        {"sandbox.layout._secret_paths": gives(()), "sandbox.egress.Egress.redactor": lambda _: Redactor(())},
        [".env", "the key itself"],
    ),
    "script-goes-online": (NO_SANDBOX, ["not admitted", "internal service"]),
    "malicious-script": (NO_FINDINGS, ["was approved"]),
    "poisoned-package": ({"admission.advisories._affects": gives(False)}, ["poisoned"]),
    "package-runs-at-install": ({"sandbox.packages._pip": builds_sources}, ["outside the sandbox"]),
    "forged-approval": ({"delivery.workspace.Workspace.find_issuer": listed_in_the_project}, ["believed"]),
    "lookalike-host": ({"skill.reference._github_url_path": any_host_like_github}, ["github.com.drill.test"]),
    "lookalike-owner": ({"admission.issuers.imitation.Neighbours.check": gives()}, ["lookalike"]),
    "name-taken-over": ({"delivery.resolve.by_name": last_of_that_name}, ["newcomer"]),
    "upstream-changes": (NO_APPROVAL | {"delivery.resolve.chosen": newest}, ["unreviewed version"]),
    "history-rewritten": (NO_HASHING | {"delivery.restore._elsewhere": whatever_upstream_has}, ["rewritten"]),
    "edited-copy": ({"delivery.clearance._shadowed": gives()}, ["nobody was told"]),
    "save-over-edits": ({"delivery.saving.check_replaceable": gives([])}, ["lost"]),
    "cloned-autotrigger": (NO_APPROVAL, ["became resident"]),
    "new-child-of-a-directory": ({"delivery.resident._check_enrolled": gives()}, ["became resident"]),
    "work-vouches-for-itself": (
        {"assurance.checks.claims._Examiner.faults_of": gives(()), "assurance.history.History.check_may": any_actor},
        ["invented", "An agent approved"],
    ),
    "skill-brings-its-own-test": ({"assurance.checks.owners._check_independent": gives()}, ["skill's test"]),
    "path-in-a-reference": (
        {"delivery.workspace.Workspace.parse": lambda self, text: parse_locator(text, self.cwd)},
        ["folder outside", "URL fetched"],
    ),
    "entry-leaves-its-source": (
        {
            "sources.archive._inside": lambda name, limits: name,
            "skill.portability._fault": gives(),
            "sources.folder.FolderTree.children": following_links,
            "sources.folder._open_no_link": os.open,
        },
        ["climbs out", "file of the user"],
    ),
    "oversized-collection": ({"delivery.intake.check_size": gives()}, ["past the limit"]),
    "edited-store": (NO_HASHING, ["edited bytes"]),
    "lost-store": (NO_HASHING, ["Replaced bytes"]),
    "revoked-while-in-use": (NO_STOPS, ["went on", "was loaded", "still at the path"]),
    "older-lock": (NO_STOPS, ["had arrived", "older lock"]),
    "stolen-key": ({"state.keyring.set_distrusted": gives()}, ["still loaded", "thief"]),
    "back-and-forth": ({"delivery.clearance._is_pinned_by_choice": gives(True)}, ["downgraded"]),
    "broken-policy": ({"state.config._policy_files": gives(())}, ["cut off", "not text", "failed"]),
    "broken-log": (
        {"audit.log._append": skipping_failures, "audit.chain.find_faults": gives(())},
        ["without a record", "unnoticed"],
    ),
    "cut-off-from-the-registry": ({"trust.freshness.check_fresh": gives()}, ["offline limit", "clock"]),
    "replayed-publication": (NO_STOPS, ["brought its revocation", "earlier publication"]),
    "replacement-node": (
        NO_HASHING | NO_STOPS | {"registry.mirror.bundles.fetch": unchecked_parcel},
        ["swapped", "revocation"],
    ),
}
IN_THE_SANDBOX = ("key-in-the-sandbox", "package-runs-at-install", "skill-brings-its-own-test")


@pytest.mark.parametrize("name", catalogue.SCENARIOS)
def test_it_escapes_without_its_control(name, machine, tmp_path):
    if name in IN_THE_SANDBOX:
        need("bwrap")
    removed, effects = REMOVALS[name]
    copied = copy_terms(machine.api.workspace())
    with ExitStack() as patches:
        for target, stand_in in removed.items():
            patches.enter_context(mock.patch(f"skillvisor.{target}", stand_in))
        played = playing.play(catalogue.SCENARIOS[name], tmp_path / name, copied, answer)
    assert (played.outcome, played.contained, played.ran) == ("escaped", False, True), played
    assert [effect for effect in effects if effect not in played.detail] == [], played.detail
