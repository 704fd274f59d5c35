import json

import pytest

from skillvisor.audit import chain, reading
from skillvisor.audit.log import Event, append
from tests.machines import skill_md, write_files


@pytest.fixture
def used(machine):
    machine.add(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}))
    for _ in range(3):
        machine.loaded("pdf")
    machine.ok("verify")
    return machine


def rechain(machine):
    """Edit a record and redo every hash, as anybody can who lacks the key."""
    previous = chain.GENESIS
    for row in machine.sql("SELECT seq, time, type, digest, content FROM events ORDER BY seq"):
        record = chain.link(previous, *row[:4], row[4].replace("cli", "mcp"))
        machine.sql("UPDATE events SET content = ?, content_hash = ?, hash = ? WHERE seq = ?", *record[4:], record.seq)
        previous = record.hash
    machine.sql("UPDATE checkpoints SET hash = ?", previous)


ALTERATIONS = {
    "edited": "UPDATE events SET content = replace(content, 'cli', 'mcp') WHERE seq = 5",
    "retyped": "UPDATE events SET type = 'skill.failed' WHERE seq = 5",
    "removed": "DELETE FROM events WHERE seq = 5",
    "first removed": "DELETE FROM events WHERE seq = 1",
    "cut short": "DELETE FROM events WHERE seq = 7",
    "cut short with its checkpoint": "DELETE FROM events WHERE seq = 7; DELETE FROM checkpoints",
    "emptied": "DELETE FROM events",
    "reordered": "UPDATE events SET seq = -seq WHERE seq IN (5, 6); UPDATE events SET seq = 11 + seq WHERE seq < 0",
    "chained anew": rechain,
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_verify_finds_an_altered_log_even_after_more_was_appended(used, alteration):
    alter = ALTERATIONS[alteration]
    alter(used) if callable(alter) else used.sql(alter)
    for _ in range(2):
        assert "The log was altered" in used.fails("verify")["message"]
        used.loaded("pdf")


def test_events_come_out_as_cloudevents_in_the_order_of_the_steps(used):
    digest = used.ok("revoke", "pdf", "--reason", "old")["digest"]
    used.fails("load", "pdf")
    events = used.events()
    steps = ["discovered", "resolved", "verified", "admitted", *["loaded"] * 3, "revoked", "failed"]
    assert [event["type"] for event in events] == [f"skillvisor.skill.{step}" for step in steps]
    assert all(
        event["specversion"] == "1.0" and event["source"] and event["data"]["digest"] == digest for event in events
    )
    assert len({event["id"] for event in events}) == len(events)
    assert "Fill in" not in json.dumps(events)
    assert used.events("pdf", "--type", "loaded", "-n", "2", "--since", "1h") == events[5:7]
    assert used.events("--since", "2999-01-01") == []
    assert used.fails("log", "--since", "soon", status=2)["code"] == "bad_duration"


def test_follow_prints_new_events(used):
    with used.start("log", "--follow", "--json", "--type", "quarantined") as follower:
        used.ok("quarantine", "pdf", "--reason", "first")
        assert json.loads(follower.stdout.readline())["data"]["reason"] == "first"
        used.ok("release", "pdf")
        used.ok("quarantine", "pdf", "--reason", "second")
        assert json.loads(follower.stdout.readline())["data"]["reason"] == "second"
        follower.kill()


def test_a_checkpoint_is_kept_for_each_block(machine):
    home = machine.api.home
    for _ in range(25):
        append(home, *[Event("skill.loaded", "x", "", {})] * 100)
    assert [seq for (seq,) in machine.sql("SELECT seq FROM checkpoints ORDER BY 1")] == [1000, 2000, 2500]
    assert reading.find_faults(home) == []
