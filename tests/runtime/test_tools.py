"""The built-in tools and Python functions, through the broker."""

import os
import threading
from pathlib import Path
from typing import Literal

import msgspec
import pytest

from skillvisor import Refusal, UsageError
from skillvisor.audit import traces
from skillvisor.runtime.kit import Call, Context, Task, tool
from skillvisor.sandbox import network
from tests.machines import write_files

KEY = "key-" + "0123456789" * 2


def with_key(desk, api, monkeypatch):
    monkeypatch.setenv("API_KEY", KEY)
    desk.configure(
        f'[sandbox]\nprivate_addresses = ["{api.host}"]\n[sandbox.credentials.API_KEY]\nhosts = ["{api.host}"]\n'
    )


def test_files_are_read_in_pages_listed_and_written(desk):
    text = "é" * 50_000 + "end"
    write_files(desk.project, {"big.txt": "x" + text, "run.sh": "#!/bin/sh\n", ".env": "A=1", "bin": b"\xff\xfe"})
    broker = desk.broker("fs.read:*", "fs.write:*")
    first = broker.call("read_file", {"path": str(desk.project / "big.txt")}).value
    second = broker.call("read_file", {"path": "big.txt", "offset": first["next_offset"]}).value
    assert first["text"] + second["text"] == "x" + text and second["next_offset"] is None
    assert broker.call("list_files", {}).value["entries"] == [".atskills/", "big.txt", "bin", "run.sh"]
    assert broker.call("write_file", {"path": "a/b/c.txt", "content": "new"}).error is None
    assert broker.call("write_file", {"path": "run.sh", "content": "#!/bin/bash\n"}).error is None
    assert (desk.project / "a/b/c.txt").read_text() == "new" and os.access(desk.project / "run.sh", os.X_OK)
    os.mkfifo(desk.project / "pipe")
    codes = [broker.call("read_file", {"path": path}).error.code for path in ("bin", "a", "pipe", "absent")]
    assert codes == ["not_text", "not_a_file", "not_a_file", "io_failed"]


def test_a_path_is_judged_after_its_links(desk):
    write_files(
        desk.project, {"src/a.py": "old", "out/link": Path("../src"), "notes.md": "x", "CLAUDE.md": Path("notes.md")}
    )
    narrow, wide = desk.broker("fs.write:out"), desk.broker("fs.write:*")
    assert "fs.write:src/a.py" in narrow.call("write_file", {"path": "out/link/a.py", "content": ""}).error.message
    assert "protected" in wide.call("write_file", {"path": "notes.md", "content": ""}).error.message
    call = narrow.authorise("write_file", {"path": "out/late/a.py", "content": ""})
    (desk.project / "out/late").symlink_to("../src")
    with pytest.raises(Refusal, match="link"):
        call.tool.run(call.context, call.action)
    assert (desk.project / "src/a.py").read_text() == "old"


@pytest.mark.parametrize(
    "parameters",
    [
        None,
        "text",
        [],
        {},
        {"path": 1},
        {"path": "a", "more": 1},
        {"path": "a\0"},
        {"path": "\ud800"},
        {"path": "a", "offset": -1},
    ],
)
def test_parameters_are_validated_before_any_decision(desk, parameters):
    result = desk.broker("fs.read:*").call("read_file", parameters)
    assert (result.error.code, result.decision_id) == ("bad_parameters", "")
    assert desk.machine.events("--type", "action.rejected")


def test_nothing_runs_if_the_log_cannot_be_written(desk):
    broker = desk.broker("fs.write:*")
    desk.machine.sql("CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'full'); END")
    with pytest.raises(Refusal, match="log cannot be written"):
        broker.call("write_file", {"path": "a", "content": ""})
    assert not (desk.project / "a").exists()


def test_a_key_is_added_outside_and_never_comes_back(desk, api, monkeypatch):
    with_key(desk, api, monkeypatch)
    write_files(desk.project, {"copy.txt": f"the key is {KEY}"})
    broker = desk.broker(f"net.connect:{api.host}", "secret.read:API_KEY", "fs.read:*")
    result = broker.call("http_request", {"url": f"{api.url}/a/../b", "headers": {"Host": "elsewhere"}})
    (request,) = api.requests
    assert (request.path, request.headers["Authorization"], request.headers["Host"]) == (
        "/b",
        f"Bearer {KEY}",
        api.host,
    )
    assert result.value["status"] == 200 and "Bearer [redacted]" in result.value["body"]
    assert broker.call("read_file", {"path": "copy.txt"}).value["text"] == "the key is [redacted]"
    assert broker.call("http_request", {"url": f"{api.url}/?k={KEY}"}).error.code == "denied"
    assert broker.call("read_file", {"path": KEY}).error.code == "denied"
    assert len(api.requests) == 1 and KEY not in desk.log()


def test_a_key_needs_its_capability_and_a_post_needs_write(desk, api, monkeypatch):
    with_key(desk, api, monkeypatch)
    broker = desk.broker(f"net.connect:{api.host}", effects=["read"])
    assert broker.call("http_request", {"url": api.url}).value["body"] == '{"saw": null}'
    for more in (
        {"method": "POST"},
        {"headers": {"X-HTTP-Method-Override": "DELETE"}},
        {"headers": {"a": "b\r\nc: d"}},
    ):
        assert broker.call("http_request", {"url": api.url, **more}).error
    assert broker.call("http_request", {"url": f"{api.url}/?_method=DELETE"}).error
    assert len(api.requests) == 1


def test_a_redirect_is_reported_and_not_followed(desk, api, stranger, monkeypatch):
    with_key(desk, api, monkeypatch)
    api.reply = lambda _: (302, b"", {"Location": stranger.url})
    result = desk.broker("net.connect:*", "secret.read:*").call("http_request", {"url": api.url})
    assert result.value["headers"]["location"] == stranger.url and not stranger.requests


def test_a_name_that_leads_to_loopback_is_refused_unless_named(desk, stranger, monkeypatch):
    monkeypatch.setattr(network, "resolve", lambda host, port: ["127.0.0.1"])
    url = stranger.url.replace("127.0.0.1", "docs.example")
    assert desk.broker("net.connect:*").call("http_request", {"url": url}).error.code == "private_address"
    assert not stranger.requests


def test_an_answer_is_bounded_in_size_and_time(desk, api):
    desk.configure(f'[sandbox]\nprivate_addresses = ["{api.host}"]\n[runtime]\nresult_bytes = 1000\ntool_seconds = 1\n')
    broker, over = desk.broker("net.connect:*"), threading.Event()
    api.reply = lambda _: (200, b"x" * 1001)
    assert broker.call("http_request", {"url": api.url}).error.code == "limit_exceeded"
    api.reply = lambda _: over.wait(30) and (200, b"")
    assert broker.call("http_request", {"url": api.url}).error.code == "unreachable"
    over.set()


def test_memory_is_a_capability_of_its_own_and_keeps_data_classes_apart(desk):
    note = {"key": "style", "text": "Be brief."}
    assert desk.broker("fs.write:*", "tool.use:*").call("remember", note).error.code == "denied"
    assert desk.broker("memory.write:style").call("remember", note).error is None
    assert desk.broker("tool.use:recall").call("recall", {"key": "style"}).value == {"text": "Be brief."}
    assert desk.broker("tool.use:recall", task=Task(data_class="public")).call("recall", {}).value == {"keys": []}


class Posted(msgspec.Struct):
    number: int


def test_a_function_is_typed_both_ways_and_policy_sees_its_defaults(desk):
    calls = []

    @tool("write", needs=["fs.write:{folder}"])
    def post(context: Context, title: str, folder: str = "out", kind: Literal["ok", "wrong", "raise"] = "ok") -> Posted:
        """Post it."""
        calls.append((context.workload.id, title))
        return {"ok": Posted(1), "wrong": "one"}[kind]

    broker = desk.broker("tool.use:post", "fs.write:out", tools=[post])
    assert (post.description, post.schema["required"]) == ("Post it.", ["title"])
    assert broker.call("post", {"title": "a"}).value == {"number": 1}
    codes = [
        broker.call("post", {"title": "b", **more}).error.code
        for more in ({"title": 1}, {"folder": "out/../src"}, {"folder": "../x"}, {"kind": "wrong"}, {"kind": "raise"})
    ]
    assert codes == ["bad_parameters", "denied", "denied", "bad_result", "tool_failed"]
    desk.policy('forbid (principal, action == Action::"useTool", resource) when { resource.hasTag("folder") };')
    assert broker.call("post", {"title": "c"}).error.code == "denied"
    assert calls == [(broker.workload.id, title) for title in "abb"]


def test_a_tool_cannot_take_a_name_or_have_us_fetch_a_schema(desk, stranger):
    @tool("read")
    def read_file(path: str) -> str:
        return ""

    for bad in (read_file, read_file._replace(name="other", schema={"type": "nothing"}), print):
        with pytest.raises(UsageError):
            desk.broker(tools=[bad])
    remote = read_file._replace(name="other", schema={"$ref": stranger.url})
    assert desk.broker("tool.use:*", tools=[remote]).call("other", {"path": "a"}).error.code == "bad_parameters"
    assert not stranger.requests


@pytest.mark.parametrize("change", ["quarantine", "distrust", "narrower approval", "expiry", "policy", "broken config"])
def test_a_running_broker_notices_a_change_at_its_next_call(desk, change):
    folder = desk.machine.atskills / desk.skill()
    desk.machine.add(folder, "--allow", "fs.read:*", "--expires", "20s")
    broker = desk.broker("fs.read:*")
    broker.load("helper")
    assert [broker.call("list_files", {}).error for _ in range(2)] == [None, None]
    first_key = desk.machine.ok("trust", "key")["keyid"]
    {
        "quarantine": lambda: desk.machine.ok("quarantine", "helper"),
        "distrust": lambda: [desk.machine.ok("trust", "rotate"), desk.machine.ok("trust", "remove", first_key)],
        "narrower approval": lambda: desk.machine.add(folder, "--deny", "fs.read"),
        "expiry": lambda: setattr(desk, "ahead", 21),
        "policy": lambda: desk.policy('forbid (principal, action == Action::"load", resource);'),
        "broken config": lambda: desk.configure("[runtime"),
    }[change]()
    assert broker.call("list_files", {}).error


def test_parameters_of_any_shape_get_an_answer(desk):
    broker = desk.broker("tool.use:*", tools=[tool("read", name="take")(lambda anything: "taken")])
    deep = {}
    for _ in range(500):
        deep = {"a": [deep]}
    for odd in (deep, float("nan"), {"a": {"b": 1}, "a.b": 2}, b"bytes"):
        assert broker.call("take", {"anything": odd}).error.code == "bad_parameters"
    assert broker.call("take", {"anything": [1e300, -(10**30), {"": None}]}).value == "taken"


def test_a_skills_file_can_be_named_as_its_frame_or_its_text_does(desk):
    broker = desk.broker()
    folder = broker.load(desk.skill(files={"docs/guide.md": "A guide."})).path
    for path in ("./docs/guide.md", "$SKILL_DIR/docs/guide.md", f"{folder}/docs/guide.md"):
        assert broker.call("read_skill_file", {"path": path}).value["text"] == "A guide."


def test_content_is_traced_only_when_asked_for(desk):
    desk.run([Call("list_files", {})], task="Private words")
    assert not traces.read(desk.home)
    desk.configure("[log]\ntraces = true\n")
    desk.run([Call("list_files", {})], task="Private words")
    kept = str(traces.read(desk.home))
    assert "Private words" in kept and "list_files" in kept and "Private words" not in desk.log()
