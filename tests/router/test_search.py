import json
import subprocess

import pytest

from skillvisor.delivery.load import load
from skillvisor.delivery.search import MAX_CHARACTERS, search
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.state.home import Home
from tests.machines import skill_md, write_files
from tests.router.catalogue import SKILLS, files, names

PDF = "gh:acme/skills/pdf"
SCANS = {"pdf": ("Recognise the text of scanned PDF pages.", "Run tesseract.")}


def as_model(machine):
    return Workspace(Home(machine.home), machine.cwd, from_model=True)


def test_a_result_names_the_bytes_that_load_gives(stocked):
    found = stocked.ok("search", "fill", "in", "a PDF form")
    first = found["results"][0]
    assert found["confident"]
    assert (first["id"], first["description"], first["channel"]) == (PDF, SKILLS["pdf"][0], "approved")
    assert first["digest"] == stocked.loaded(first["ref"])["binding"]["digest"]


def test_the_python_api_gives_the_same(stocked):
    assert stocked.api.search("helm", limit=1).results[0]._asdict() == stocked.ok("search", "helm")["results"][0]


def test_an_empty_home_finds_nothing(machine):
    assert machine.ok("search", "pdf") == {"results": [], "confident": False, "left_out": []}


@pytest.mark.parametrize(("command", "code"), [("revoke", "revoked"), ("quarantine", "quarantined")])
def test_a_stopped_digest_leaves_a_running_search_at_once(stocked, command, code):
    home = Home(stocked.home)
    assert search(Workspace(home, stocked.cwd), "pdf").results
    assert stocked.process(command, PDF, "--reason", "leaks").status == 0
    found = search(Workspace(home, stocked.cwd), "pdf", candidates=True)
    assert (found.results, found.confident) == ([], False)
    assert [(failure.id, failure.error.code) for failure in found.left_out] == [(PDF, code)]


def test_a_row_that_claims_approval_is_not_believed(stocked):
    stocked.sql("DELETE FROM approvals WHERE key = ?", PDF)
    assert names(stocked, "pdf") == []


def test_policy_filters(stocked):
    stocked.configure({"policy.cedar": 'forbid (principal, action == Action::"load", resource);'})
    found = stocked.ok("search", "pdf")
    assert (found["results"], found["left_out"][0]["error"]["code"]) == ([], "denied")


def test_candidates_come_only_when_asked_for_and_are_marked(machine, upstream):
    upstream.push(files())
    machine.ok("submit", PDF)
    assert names(machine, "pdf") == []
    (result,) = machine.ok("search", "pdf", "--candidates")["results"]
    assert result["channel"] == "candidate"
    assert "CANDIDATE" in machine.cli("search", "pdf", "--candidates").out
    assert machine.fails("load", result["ref"])["code"] == "not_approved"
    with pytest.raises(Refusal):
        search(as_model(machine), "pdf", candidates=True, for_model=True)
    machine.ok("revoke", PDF, "--reason", "bad")
    assert names(machine, "pdf", "--candidates") == []


def test_a_submitted_update_stands_beside_the_approved_version(stocked, upstream):
    upstream.push(files({"pdf": (SKILLS["pdf"][0], SKILLS["pdf"][1] + " Save.")}))
    stocked.ok("update")
    results = stocked.ok("search", "pdf", "--candidates")["results"]
    assert sorted(result["channel"] for result in results) == ["approved", "candidate"]


def test_each_project_finds_the_version_that_it_would_load(stocked, upstream, tmp_path):
    upstream.push(files(SCANS))
    elsewhere = stocked.at(tmp_path / "elsewhere")
    elsewhere.add(PDF)
    assert (names(stocked, "pypdf"), names(stocked, "tesseract")) == (["pdf"], [])
    assert (names(elsewhere, "pypdf"), names(elsewhere, "tesseract")) == ([], ["pdf"])


def test_an_override_is_found_as_the_skill_that_it_replaces(stocked, tmp_path):
    stocked.add(PDF, "--save")
    write_files(stocked.atskills / "gh/acme/skills", files(SCANS))
    assert stocked.ok("search", "pdf")["left_out"][0]["error"]["code"] == "shadowed"
    override = stocked.add("./.atskills/gh/acme/skills/pdf")
    assert [(one["id"], one["digest"]) for one in stocked.ok("search", "pdf")["results"]] == [(PDF, override["digest"])]
    assert names(stocked.at(tmp_path / "elsewhere"), "tesseract") == []


def test_a_model_is_not_offered_a_manual_skill(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(more="disable-model-invocation: true\n")})
    machine.add(PDF)
    assert names(machine, "pdf") == ["pdf"]
    assert search(as_model(machine), "pdf", for_model=True) == ([], False, [])


def test_a_model_can_load_a_local_skill_that_it_found(machine, tmp_path):
    machine.add(write_files(tmp_path / "mine", files()) / "pdf")
    (result,) = search(as_model(machine), "pdf", for_model=True).results
    assert str(tmp_path) not in result.id + result.ref
    assert load(as_model(machine), [result.ref]).skills[0].binding.digest == result.digest


def test_a_description_cannot_drive_the_terminal(stocked):
    stocked.sql(
        "UPDATE versions SET description = 'PDF' || char(27) || '[2J' || char(10) || ' 99%  fake' WHERE name = 'pdf'"
    )
    out = stocked.cli("search", "pdf").out
    assert "\x1b" not in out
    assert len(out.splitlines()) == 2


def test_the_task_is_not_logged(stocked):
    before = stocked.events()
    stocked.ok("search", "pdf")
    assert stocked.events() == before


@pytest.mark.parametrize(
    "arguments", [(), (" ",), ("pdf", "--limit", "0"), ("pdf", "--limit", "9999"), ("pdf", "--rebuild")]
)
def test_wrong_usage(stocked, arguments):
    assert stocked.fails("search", *arguments, status=2)["fix"]


def test_a_task_past_the_limit_is_refused(machine):
    with pytest.raises(UsageError, match="limit"):
        search(as_model(machine), "a" * (MAX_CHARACTERS + 1))


def test_the_process_takes_dashed_text_stray_bytes_and_standard_input(stocked):
    for text in ("- fill a pdf\n- sign it", "-pdf", "pdf \udcff"):
        assert stocked.process("search", text, "--json", "--limit", "1").json["results"][0]["id"] == PDF
    with stocked.start("search", "-", "--json", stdin=subprocess.PIPE) as process:
        assert json.loads(process.communicate(b"\xef\xbb\xbfpdf\r\n")[0])["results"][0]["id"] == PDF


def test_the_process_imports_nothing_slow(stocked):
    stocked.ok("search", "pdf")
    stocked.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in stocked.process("search", "pdf").err.splitlines()}
    assert "tantivy" in imported
    assert not imported & {"click", "yaml", "rich", "msgspec", "numpy", "tomlkit"}
