import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from skillvisor.assurance.pipeline import Assignment, Stage
from skillvisor.errors import SkillvisorError
from skillvisor.runtime.models import ScriptedModel
from tests.assurance.desk import CLAIMS, SOURCES, TEXT, VOTE, claim, codes

EXAMPLE = Path(__file__).parents[2] / "examples/editorial/run.py"
OLD = "It is the oldest in the land."
FAULTY = TEXT.replace(VOTE, f"{VOTE} {OLD}")


@pytest.fixture
def failed(desk):
    desk.save(FAULTY, [*CLAIMS, claim("old", OLD)])
    return desk.reviewed()


def test_a_repair_starts_again_and_reruns_the_failed_check_first(desk, failed):
    desk.save()
    repaired = desk.machine.ok("artifact", "repair", failed.id, "post.md", "--agent=fixer")
    assert (repaired["artifact_status"], repaired["assurance_state"], repaired["repairs"]) == (
        "proposed",
        "unverified",
        1,
    )
    assert list(repaired["checks"])[:2] == ["claims", "provenance"]
    assert desk.machine.fails("artifact", "review", "post.md", "--agent=writer")["code"] == "wrong_identity"
    assert desk.machine.fails("artifact", "review", failed.id, "--agent=reviewer")["code"] == "out_of_order"
    assert [one.id for one in desk.person.list()] == [repaired["id"]]


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        (TEXT.replace("A last", "The last"), CLAIMS),
        (TEXT.replace("# Bridge", "# Scandal"), CLAIMS),
        (TEXT + "Buy now.\n", CLAIMS),
        (FAULTY.replace(OLD, "Buy now. " * 100), CLAIMS),
        (TEXT, CLAIMS[1:]),
        (FAULTY, CLAIMS),
        (FAULTY, [*CLAIMS, claim("old", OLD, core=False)]),
        (FAULTY, [*CLAIMS, claim("old", OLD)]),
    ],
)
def test_a_repair_may_touch_only_what_failed(desk, failed, text, claims):
    desk.save(text, claims)
    assert (
        desk.machine.fails("artifact", "repair", failed.id, "post.md", "--agent=writer")["code"]
        == "repair_out_of_scope"
    )


def test_a_failed_claim_does_not_pass_by_leaving_the_ledger(desk, failed):
    desk.save(FAULTY)
    assert codes(desk.reviewed()) == ["claim_dropped"]


def test_a_repair_may_add_a_source_and_not_change_one(desk, failed):
    claims = [*CLAIMS, claim("old", OLD, OLD)]
    with pytest.raises(SkillvisorError, match="changes the source"):
        desk.writer.repair(failed.id, desk.save(FAULTY, claims, [{"id": "report", "text": OLD}]))
    claims[2] = claim("old", OLD, OLD, "new")
    assert not desk.writer.repair(failed.id, desk.save(FAULTY, claims, [*SOURCES, {"id": "new", "text": OLD}])).findings


def test_a_repair_that_breaks_another_check_fails(desk, failed):
    repaired = desk.writer.repair(failed.id, desk.save(FAULTY.replace(OLD, "Call +31 6 1234 5678.")))
    assert (repaired.assurance_state, codes(repaired)) == ("failed", ["personal_data"])
    assert not desk.writer.repair(repaired.id, desk.save()).findings


def test_an_objection_that_was_not_answered_stays(desk):
    desk.save(FAULTY)
    desk.writer.propose("post.md")
    objections = ("--object", OLD, "Says who?", "--object", "vote", "Annulled.")
    artifact = desk.machine.cli("artifact", "review", "post.md", "--agent=r", *objections, "--json").json
    (finding,) = desk.writer.repair(artifact["id"], desk.save()).findings
    assert finding.claim == "vote"


def test_a_rejection_allows_a_bounded_change(desk):
    desk.configure("[assurance]\nrepair_lines = 2")
    artifact = desk.person.reject(desk.approved().id, "Sign it.")
    with pytest.raises(SkillvisorError, match="repair_lines"):
        desk.writer.repair(artifact.id, desk.save(TEXT + "a\nb\nc\n"))
    assert not desk.writer.repair(artifact.id, desk.save(TEXT + "The desk\n")).findings


def test_repairs_are_bounded(desk, failed):
    desk.configure("[assurance]\nrepairs = 1")
    again = desk.writer.repair(
        failed.id, desk.save(FAULTY.replace(OLD, "It is new."), [*CLAIMS, claim("old", "It is new.")])
    )
    assert (
        desk.machine.fails("artifact", "repair", again.id, desk.save(), "--agent=writer")["code"] == "repairs_used_up"
    )


def produce(desk, drafts, reviews):
    stages = Stage(ScriptedModel(drafts, "writer")), Stage(ScriptedModel(reviews, "reviewer"))
    return desk.person.produce(Assignment("post.md", "Write.", ["report.txt"]), *stages)


def test_the_pipeline_gives_up_on_a_writer_that_does_not_repair(desk):
    stubborn = json.dumps({"text": FAULTY, "claims": [claim("old", OLD)]})
    artifact = produce(desk, [stubborn] * 4, ['{"objections": []}'])
    assert (artifact.artifact_status, artifact.assurance_state) == ("proposed", "failed")


def test_a_review_that_cannot_be_read_is_no_pass(desk):
    with pytest.raises(SkillvisorError, match="did not answer in the form"):
        produce(desk, [json.dumps({"text": TEXT, "claims": []})], ["SUCCESS", "{}"])
    assert [one.artifact_status for one in desk.person.list()] == ["proposed"]


def run_example(tmp_path, *options, answer=""):
    command = [sys.executable, EXAMPLE, "--folder", tmp_path, *options]
    return subprocess.run(command, input=answer, capture_output=True, text=True, check=False)


def test_the_editorial_example(tmp_path):
    done = run_example(tmp_path, answer="y\n")
    assert done.returncode == 0, done.stderr
    for said in ("are scripted", "oldest cites no evidence", "which its source does not say", "Published and verified"):
        assert said in done.stdout
    text = (tmp_path / "project/published/footbridge.md").read_text()
    assert ("safe again" in text, "proudest" in text, "oldest" in text) == (True, False, False)


def test_the_editorial_example_on_an_endpoint(tmp_path):
    written = {"text": "It had 12 beams.\n", "claims": [claim("a", "It had 12 beams.", "12 beams", "inspection.html")]}

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            content = f"```json\n{json.dumps(written if asked['model'] == 'one' else {'objections': []})}\n```"
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        done = run_example(
            tmp_path,
            "--url",
            f"http://127.0.0.1:{server.server_port}/v1",
            "--writer=one",
            "--reviewer=two",
            answer="n\n",
        )
        server.shutdown()
    assert "model two" in done.stdout
    assert "Nothing was published." in done.stderr
