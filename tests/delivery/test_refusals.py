"""Each way in which a load must fail, through the command line and through Python."""

from pathlib import Path

import pytest

from skillvisor import Refusal
from skillvisor.delivery.workspace import Workspace
from skillvisor.state import keyring
from skillvisor.trust.keys import Signer
from skillvisor.trust.statements import Approval, sign
from tests.machines import skill_md, write_files

PDF = "gh:acme/skills/pdf"
SECRET_STEP = "Fill in the form."


def in_store(machine, files):
    folder = Path(machine.loaded(PDF)["path"])
    folder.chmod(0o755)
    write_files(folder, files)


def replace_statement(machine, signer, **changes):
    approval = Approval(**machine.ok("why", PDF)["approval"])._replace(issuer=signer.keyid, **changes)
    machine.sql("UPDATE approvals SET envelope = ? WHERE key = ?", sign(signer, approval), PDF)


def own_signer(machine):
    return keyring.identity(machine.api.home).signer


SWAP = "UPDATE approvals SET envelope = (SELECT envelope FROM approvals WHERE key <> ?1) WHERE key = ?1"
FULL_LOG = "CREATE TRIGGER no_room BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
OVERFLOW = (
    'forbid (principal, action == Action::"load", resource) when { resource.tier - 9223372036854775807 - 9 < 0 };'
)
CASES = {
    "changed byte": ("tampered", lambda m: in_store(m, {"notes.txt": "Notez"})),
    "added file": ("tampered", lambda m: in_store(m, {"extra.py": ""})),
    "added excluded file": ("tampered", lambda m: in_store(m, {".git/config": ""})),
    "removed file": ("tampered", lambda m: in_store(m, {"notes.txt": None})),
    "file swapped for a link": (
        "tampered",
        lambda m: in_store(m, {"notes.txt": write_files(m.root, {"n": "Notes"}) / "n"}),
    ),
    "executable bit": ("tampered", lambda m: (Path(m.loaded(PDF)["path"]) / "notes.txt").chmod(0o555)),
    "swapped statement": ("tampered", lambda m: m.sql(SWAP, PDF)),
    "missing statement": ("tampered", lambda m: m.sql("DELETE FROM approvals")),
    "wrong issuer": ("untrusted_issuer", lambda m: replace_statement(m, Signer(b"x" * 32))),
    "distrusted issuer": ("untrusted_issuer", lambda m: m.ok("trust", "remove", own_signer(m).keyid)),
    "expired": ("expired", lambda m: replace_statement(m, own_signer(m), expires_at="2020-01-01T00:00:00.000Z")),
    "revoked": ("revoked", lambda m: m.ok("revoke", PDF, "--reason", "leaks")),
    "quarantined": ("quarantined", lambda m: m.ok("quarantine", PDF)),
    "removed": ("not_approved", lambda m: m.ok("remove", PDF)),
    "shadowed": (
        "shadowed",
        lambda m: write_files(m.atskills, {"gh/acme/skills/pdf/SKILL.md": skill_md(body="Other")}),
    ),
    "forbidden": ("denied", lambda m: m.configure({"policy.cedar": "forbid (principal, action, resource);"})),
    "policy that does not parse": ("denied", lambda m: m.configure({"policy.cedar": "permit ("})),
    "policy with a typo": (
        "denied",
        lambda m: m.configure({"policy.d/a.cedar": 'forbid (principal, action == Action::"lod", resource);'}),
    ),
    "policy that errors": ("denied", lambda m: m.configure({"policy.cedar": OVERFLOW})),
    "policy that is not text": ("denied", lambda m: m.configure({"policy.cedar": b"\xff\xfe"})),
    "unwritable log": ("log_unwritable", lambda m: m.sql(FULL_LOG)),
}


@pytest.fixture
def digest(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(), "pdf/notes.txt": "Notes", "other/SKILL.md": skill_md("other", "Other")})
    digest = machine.add(PDF, "gh:acme/skills/other")["digest"]
    assert SECRET_STEP in machine.loaded(PDF)["body"]
    return digest


@pytest.mark.parametrize("case", CASES)
def test_a_load_is_refused(machine, digest, case):
    code, damage = CASES[case]
    damage(machine)

    printed = machine.cli("load", PDF)
    assert (printed.status, printed.out) == (3, "")
    assert f"({code})" in printed.err
    assert "fix:" in printed.err
    as_json = machine.cli("load", f"{PDF}@{digest}", "--json")
    assert (as_json.status, as_json.code, as_json.json["skills"]) == (3, code, [])
    with pytest.raises(Refusal) as refused:
        machine.api.load(PDF)
    assert refused.value.code == code

    if code != "log_unwritable":
        assert (
            machine.events("--type", "failed")[-2]["data"] | {"digest": digest, "code": code}
            == (machine.events("--type", "failed")[-2]["data"])
        )
        assert machine.cli("why", PDF, "--json").code == code


@pytest.mark.parametrize("case", ["revoked", "quarantined", "shadowed", "changed byte", "expired"])
def test_untrusted_is_no_way_around_a_refusal(machine, digest, case):
    code, damage = CASES[case]
    damage(machine)
    assert machine.fails("load", PDF, "--untrusted")["code"] == code


def test_a_row_in_the_database_approves_nothing(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    machine.ok("submit", PDF)
    assert machine.fails("load", PDF)["code"] == "not_approved"
    machine.sql("UPDATE versions SET standing = 'approved'")
    assert machine.fails("load", PDF)["code"] == "tampered"


def test_an_approval_expires_by_the_clock(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    machine.add(PDF, "--expires", "2h")
    api = machine.api
    now = api.home.clock()
    api.home.clock = lambda: now + 3600
    assert api.load(PDF).skills
    api.home.clock = lambda: now + 7201
    with pytest.raises(Refusal, match="expired"):
        api.load(PDF)
    api.approve(PDF, yes=True)
    assert api.load(PDF).skills


def test_why_names_the_check_that_stopped_it(machine, digest):
    assert all(check["passed"] for check in machine.ok("why", "pdf")["checks"])
    CASES["forbidden"][1](machine)
    checks = {check["check"]: check["passed"] for check in machine.cli("why", "pdf", "--json").json["checks"]}
    assert (checks["signature"], checks["policy"], checks["bytes"]) == (True, False, None)


def test_repair_undoes_tampering_with_the_store(machine, digest):
    CASES["changed byte"][1](machine)
    assert "notes.txt changed" in machine.fails("verify")["message"]
    machine.ok("verify", "--repair")
    assert (Path(machine.loaded(PDF)["path"]) / "notes.txt").read_text() == "Notes"


def test_a_model_cannot_name_a_path(machine):
    workspace = Workspace(machine.api.home, machine.cwd, from_model=True)
    write_files(machine.cwd, {"mine/SKILL.md": skill_md()})
    assert workspace.as_path("mine") is None
    with pytest.raises(Exception, match="not a reference"):
        workspace.parse("./mine")
