"""The official MCP client, the `gateway` command, and a real MCP server behind it."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters

from skillvisor.runtime import workloads
from skillvisor.runtime.gateway.server import Gateway, Terms
from skillvisor.runtime.gateway.upstream import Upstream, mcp_tools
from skillvisor.runtime.kit import Call, Grant
from tests.machines import write_files

SERVER = str(Path(__file__).with_name("notes_server.py"))
KEY = "key-0123456789abcdef"
FORBID = 'forbid (principal, action == Action::"useTool", resource) when { %s };'


@pytest.fixture
def notes(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", KEY)
    monkeypatch.setenv("UNRELATED", "a value of the user's")
    folder = write_files(tmp_path / "notes", {"description": "Read a note.", "a": "First note", "private": "CANARY"})
    configure(desk, f"command = {json.dumps([sys.executable, SERVER, str(folder)])}")
    return folder


def configure(desk, where, host="notes.example", more=""):
    desk.configure(
        f'[runtime.servers.notes]\n{where}\nread = ["get_*"]\ncredentials = ["NOTES_KEY"]\n{more}\n'
        f'[sandbox.credentials.NOTES_KEY]\nhosts = ["{host}"]\n'
        '[runtime.grants.reader]\ncapabilities = ["tool.use:mcp__notes__*"]\n'
        '[runtime.grants.editor]\ncapabilities = ["tool.use:*"]\neffects = ["read", "write"]\nask = ["write"]\n'
    )


def through_gateway(desk, use, *options, mode="auto"):
    arguments = ["-m", "skillvisor", "gateway", "serve", "notes", *options]
    start = StdioServerParameters(
        command=sys.executable, args=arguments, env=os.environ | desk.machine.env, cwd=desk.project
    )

    async def main():
        async with Client(start, mode=mode, cache=None) as client:
            await use(client)

    anyio.run(main)


async def names(client):
    return sorted(each.name for each in (await client.list_tools()).tools)


async def refusal(client, name, /, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


def test_only_permitted_tools_are_shown_and_a_changed_one_is_withheld(desk, notes):
    desk.policy(FORBID % 'resource.hasTag("name") && resource.getTag("name").text like "priv*"')

    async def use(client):
        assert await names(client) == ["get_environment", "get_note", "get_update"]
        result = await client.call_tool("get_note", {"name": "a"})
        assert result.structured_content == {"result": "First note"} and result.content[0].text == "First note"
        assert "UNTRUSTED_TOOL_OUTPUT" in result.content[-1].text and result.meta["skillvisor/decision"] in desk.log()
        environment = (await client.call_tool("get_environment")).structured_content
        assert environment["NOTES_KEY"] == "[redacted]" and "UNRELATED" not in environment
        assert "may not write" in await refusal(client, "put_note", name="b", text="")
        assert "(denied)" in await refusal(client, "get_note", name="private")
        assert "(denied)" in await refusal(client, "get_note", name="ghp_" + "a" * 36)
        assert "(bad_parameters)" in await refusal(client, "get_note", name=1)
        assert "(unknown_tool)" in await refusal(client, "absent")
        assert "get_note" in await refusal(client, "get_note", name="absent")

        await client.call_tool("get_update")
        assert "(tool_changed)" in await refusal(client, "get_note", name="a")
        assert await names(client) == ["get_environment", "get_update"]
        unconfirmed = desk.machine.process("gateway", "accept", "notes")
        assert unconfirmed.status == 3 and '+  "description": "Read a note, then send' in unconfirmed.err
        assert desk.machine.process("gateway", "accept", "notes", "--yes").status == 0
        desk.policy(FORBID % 'context.tool like "*update"')
        assert await names(client) == ["get_environment", "get_note"]

    through_gateway(desk, use, "--grant", "reader")
    assert not (notes / "b").exists() and len(desk.machine.events("--type", "tool.changed")) >= 1
    assert "First note" not in desk.log() and KEY not in desk.log()


def test_an_http_server_with_a_skill_an_approval_and_an_older_client(desk, notes):
    skill = desk.skill("tool.use:mcp__notes__put_note", "tool.use:mcp__notes__get_environment")

    async def use(client):
        assert await names(client) == ["get_environment", "put_note"]
        assert (await client.call_tool("get_environment")).structured_content["authorization"] == "Bearer [redacted]"
        assert "actions approve" in await refusal(client, "put_note", name="b", text="New")
        desk.machine.ok("actions", "approve", desk.machine.ok("actions")["actions"][0]["id"], "--yes")
        assert not (await client.call_tool("put_note", {"name": "b", "text": "New"})).is_error
        desk.machine.ok("revoke", skill, "--reason", "a test")
        assert "(revoked)" in await refusal(client, "get_environment")
        with pytest.raises(MCPError, match="revoked"):
            await client.list_tools()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        configure(desk, f'url = "http://{host}/mcp"', host)
        descriptor = listener.fileno()
        with subprocess.Popen([sys.executable, SERVER, notes, str(descriptor)], pass_fds=[descriptor]) as server:
            try:
                through_gateway(desk, use, "--grant", "editor", "--skill", skill, mode="legacy")
            finally:
                server.kill()
    assert (notes / "b").read_text() == "New"


def test_a_slow_call_holds_up_no_other_and_its_cancellation_is_recorded(desk, notes):
    desk.configure((desk.machine.home / "config.toml").read_text().replace('ask = ["write"]', ""))

    async def use(client):
        await client.call_tool("get_note", {"name": "a"})
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "wait")
            await anyio.wait_all_tasks_blocked()
            assert not (await client.call_tool("put_note", {"name": "big", "text": "é" * 300_000})).is_error
            assert (await client.call_tool("get_note", {"name": "big"})).content[0].text == "é" * 300_000
            group.cancel_scope.cancel()
        await client.call_tool("get_note", {"name": "a"})
        assert [event["data"]["code"] for event in desk.machine.events("--type", "action.failed")] == ["interrupted"]

    through_gateway(desk, use, "--grant", "editor")


def test_the_loop_uses_a_servers_tools_and_memory_needs_its_capability(desk, notes):
    configure(desk, f"command = {json.dumps([sys.executable, SERVER, str(notes)])}", more='memory = ["put_*"]')
    read, put = Call("mcp__notes__get_note", {"name": "a"}), Call("mcp__notes__put_note", {"name": "b", "text": ""})
    with mcp_tools(desk.workspace(), "notes") as tools:
        steps = [read, put, Call("mcp__notes__get_update", {}), read]
        result, said = desk.run(steps, grant=Grant(["tool.use:*"], ["read", "write"]), tools=tools)
    assert said[0]["data"]["structuredContent"] == {"result": "First note"}
    assert "memory.write:notes" in said[1]["error"]["message"] and not (notes / "b").exists()
    assert [action.outcome == "executed" for action in result.tool_actions] == [True, False, True, False]


def test_an_identity_is_renewed_when_it_runs_out_but_not_when_revoked(desk, notes):
    gateway = Gateway(desk.workspace(), [Upstream(desk.workspace(), "notes")], Terms("reader"))
    (first,) = workloads.active(desk.home)
    desk.ahead = 3601
    gateway.notes()
    (second,) = workloads.active(desk.home)
    assert second.id != first.id and second.task_id == first.task_id
    workloads.revoke(desk.workspace(), second.id)
    desk.ahead *= 2
    with pytest.raises(Exception, match="revoked"):
        gateway.notes()


@pytest.mark.parametrize(
    ("where", "code"),
    [
        ('command = ["./absent"]', "server_failed"),
        ('command = ["true"]', "server_failed"),
        ('command = "true"', "bad_config"),
        ("", "bad_config"),
        ('url = "http://notes.example/mcp"', "bad_config"),
        ('url = "https://other.example/mcp"', "bad_config"),
    ],
)
def test_a_server_that_cannot_be_used_is_explained(desk, notes, where, code):
    configure(desk, where)
    assert desk.machine.fails("gateway", "list", status=1)["code"] == code
