import json

import jsonschema
import pytest
from prov.model import ProvDerivation, ProvDocument

from skillvisor.assurance import passages
from skillvisor.errors import SkillvisorError
from skillvisor.runtime.models import Call
from skillvisor.runtime.settings import Grant
from tests.assurance.desk import CLAIMS, REPORT, SAFE, SOURCES, TEXT, VOTE, claim, codes

LAST = "A last line."


def inference(name, *premises):
    return claim(name, LAST, kind="model_inference", follows_from=premises)


@pytest.mark.parametrize(
    ("claims", "found"),
    [
        ([claim("x", LAST)], ["no_evidence"]),
        ([claim("x", LAST, core=False)], []),
        ([claim("x", LAST, "the bridge is unsafe", core=False)], ["invented_quotation"]),
        ([claim("x", LAST, "the bridge", source="wiki")], ["unknown_source"]),
        ([claim("x", "Something else.", "the bridge")], ["claim_not_made"]),
        ([claim("x", VOTE, "to reopen the bridge")], ["unsourced_figure"]),
        ([claim("x", LAST, kind="procedural_instruction")], ["skill_as_evidence"]),
        ([claim("x", LAST, "the bridge", kind="empirical_observation")], ["not_observed"]),
        ([claim("x", LAST, "the bridge", kind="policy_rule")], []),
        ([inference("x", "y"), inference("y", "vote")], []),
        ([inference("x", "y"), inference("y", "x")], ["unsupported_premise"] * 2),
        ([inference("x", "y"), claim("y", LAST, core=False)], ["unsupported_premise"]),
    ],
)
def test_a_status_follows_from_the_evidence(desk, claims, found):
    desk.save(claims=CLAIMS + claims)
    assert codes(desk.reviewed()) == found


def test_a_quotation_is_checked_in_the_text_too(desk):
    invented = '"The bridge is safe again for nobody," the chair said.'
    desk.save(TEXT.replace(SAFE, invented), [claim("safe", invented.replace('"', ""), "The bridge is safe again")])
    assert codes(desk.reviewed()) == ["invented_quotation"]
    desk.save(TEXT + 'She added: \u201cWe will build ten more of them.\u201d\n`print("a b c d e f")`\n')
    assert codes(desk.reviewed()) == ["unsourced_quotation"]


@pytest.mark.parametrize(
    ("source", "quote", "is_found"),
    [
        ("It ROSE\r\n  by **4.5%**, she said", "it rose by 4.5%", True),
        ("it rose by 4.5%", "5%", False),
        ("it was -5 degrees", "was 5 degrees", False),
        ("it is unsafe", "safe", False),
        ("cafe\u0301 isn\u2019t open", "caf\u00e9 isn't open", True),
        ("<p>Fish &amp; <b>chips</b></p>", "fish & chips", True),
        ('{"body": "caf\\u00e9\\nopen", "n": 1.50}', "caf\u00e9 open", True),
        ("\u6a4b\u306f\u5b89\u5168\u3067\u3059", "\u5b89\u5168", True),
        ("anything", "...", False),
    ],
)
def test_words_must_match_and_layout_need_not(source, quote, is_found):
    assert bool(passages.locate(passages.normalise(source), [quote])) == is_found


def test_a_skills_text_is_no_evidence(desk):
    desk.skill("The bridge is the oldest in the whole county.")
    for path, code in (("style/SKILL.md", "skill_as_evidence"), ("copy.txt", "quotation_of_skill")):
        desk.write({"copy.txt": "Notes: the bridge is the oldest in the whole county."})
        cited = claim("x", LAST, "the bridge is the oldest in the whole county", "s")
        desk.save(claims=[*CLAIMS, cited], sources=[*SOURCES, {"id": "s", "path": path}])
        assert codes(desk.reviewed(desk.run(skills=["style"]))) == [code]


def test_what_the_writer_wrote_is_no_evidence(desk):
    grant = Grant(["fs.write:report.txt"], ["read", "write"])
    writer = desk.run(Call("write_file", {"path": "report.txt", "content": REPORT}), grant=grant)
    assert "own_evidence" in codes(desk.reviewed(writer))


def test_an_observation_links_to_its_trace_and_the_snapshot_stays(desk):
    digest = desk.skill(allow=["fs.read:report.txt"])
    desk.save(claims=[CLAIMS[0] | {"kind": "empirical_observation"}, CLAIMS[1]])
    artifact = desk.run(Call("read_file", {"path": "report.txt"}), skills=["style"]).propose("post.md")
    desk.write({"report.txt": "Gone."})
    graph = desk.person.graph(artifact.id)
    (source,), (action,) = graph.sources, artifact.contract.tool_actions
    assert source[-3:] == (action.decision_id, "scripted:writer", [digest])
    assert [one.status for one in graph.claims] == ["supported", "supported"]
    jsonschema.validate(
        desk.machine.ok("artifact", "show", artifact.id)["contract"], desk.machine.ok("artifact", "schema", "contract")
    )
    document = ProvDocument.deserialize(content=desk.machine.cli("artifact", "graph", artifact.id, "--prov").out)
    quoted = [one for one in document.get_records(ProvDerivation) if "Quotation" in str(one)]
    assert [source.digest[7:] in str(one) for one in quoted] == [True, True]
    assert digest[7:] in document.get_provn()


def test_a_contradiction_stays_open_until_a_person_resolves_it(desk):
    artifact = desk.assured(objections=[{"claim": "vote", "contradicts": "safe", "reason": "Both cannot be."}])
    desk.save(claims=CLAIMS[::-1])
    (finding,) = desk.assured().findings
    assert [one.status for one in desk.person.graph(artifact.id).claims] == ["disputed", "disputed"]
    assert desk.person.resolve(artifact.id, finding.id, reason="Different days.").assurance_state == "passed"
    assert "Different days." in desk.person.brief(artifact.id).text


@pytest.mark.parametrize(
    ("ledger", "code"),
    [
        ({"claims": [CLAIMS[0] | {"status": "supported"}]}, "self_promotion"),
        ({"claims": [CLAIMS[0] | {"kind": "fact"}]}, "bad_ledger"),
        ({"claims": CLAIMS * 2}, "bad_ledger"),
        ({"sources": [{"id": "s", "url": "https://example.com"}]}, "bad_ledger"),
        ({"sources": [{"id": "s", "path": "absent.txt"}]}, "not_found"),
        ({"sources": [{"id": "s", "path": "../outside.txt"}]}, "denied"),
        ({"sources": [{"id": "s", "path": ".env"}]}, "denied"),
    ],
)
def test_a_bad_ledger_is_refused(desk, ledger, code):
    desk.write({"../outside.txt": "x", ".env": "x", "ledger.json": json.dumps(ledger)})
    with pytest.raises(SkillvisorError) as caught:
        desk.writer.propose("post.md", "ledger.json")
    assert caught.value.code == code
    assert not desk.person.list()


def test_files_as_windows_saves_them(desk):
    for name in ("post.md", "post.md.claims.json", "report.txt"):
        desk.write({name: (desk.machine.cwd / name).read_text().replace("\n", "\r\n").encode("utf-8-sig")})
    assert desk.assured().assurance_state == "passed"


def test_limits_are_refused_by_name(desk):
    desk.configure("[assurance]\nclaims = 1")
    assert "claims = 1" in desk.machine.fails("artifact", "propose", "post.md", status=1)["message"]
