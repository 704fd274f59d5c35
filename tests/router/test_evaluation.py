import json

import pytest

from skillvisor.router.evaluation import Outcome, score
from tests.machines import write_files

ROWS = [
    {"query": "fill in a PDF form", "gold": ["pdf"]},
    {"query": "deploy to Kubernetes", "gold": "acme/skills/deploy"},
    {"query": "write the release notes", "gold": ["gh:acme/skills/sql-tuning"]},
    {"query": "What is the capital of France?", "gold": []},
]
TEXT = "".join(json.dumps(row) + "\n" for row in ROWS)


def test_scores():
    outcomes = [
        Outcome([0, None], 0.9, True),
        Outcome([3], 0.9, True),
        Outcome([0], 0.5, False),
        Outcome([], 0.9, True),
    ]
    assert score(outcomes) == pytest.approx((3, 1, 2 / 3, 2.5 / 3, 2 / 3, 1 / 3, 0, (1.7 + 0.5) / 4))


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", " \r\n") + "\r\n"])
def test_an_evaluation_gives_the_shares_and_the_misses(stocked, text):
    write_files(stocked.cwd, {"queries.jsonl": text})
    evaluation = stocked.ok("search", "--evaluate", "queries.jsonl")
    assert (evaluation["scores"]["hit_at_1"], evaluation["scores"]["declined"]) == (pytest.approx(2 / 3), 1)
    assert [(miss["line"], miss["first"]) for miss in evaluation["misses"]] == [(3, "gh:acme/skills/release-notes")]
    assert "66.7%" in stocked.cli("search", "--evaluate", "queries.jsonl").out


@pytest.mark.parametrize(
    "line", ["query,gold", '{"gold": []}', '{"query": "a", "skill": "pdf"}', '{"query": "a", "gold": ["pfd"]}', "[]"]
)
def test_a_bad_line_is_named(stocked, line):
    write_files(stocked.cwd, {"queries.jsonl": TEXT + line})
    assert "queries.jsonl:5" in stocked.fails("search", "--evaluate", "queries.jsonl", status=1)["message"]


def test_an_absent_or_empty_file_is_no_result(machine):
    write_files(machine.cwd, {"empty.jsonl": "\n"})
    for name in ("absent.jsonl", "empty.jsonl"):
        assert name in machine.fails("search", "--evaluate", name, status=1)["message"]
