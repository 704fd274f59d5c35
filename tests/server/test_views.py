import os

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.machines import Machine, skill_md
from tests.server.registries import PDF

INDEX = "/.well-known/agent-skills/index.json"


@pytest.fixture
def consumer(registry, tmp_path):
    """Another user, whose hub is the registry."""
    other = Machine(tmp_path / "consumer")
    other.configure({"config.toml": f'[sources]\nhub = "{registry.url}"'})
    other.env["SKILLVISOR_HUB_TOKEN"] = registry.key("consumer", "reader")
    return other


@pytest.mark.parametrize("view", ["hub:acme/{name}", "{url}#{name}"])
def test_our_own_client_gets_the_approved_bytes_and_not_upstreams(registry, consumer, upstream, view):
    upstream.push({"notes/SKILL.md": "\ufeff" + skill_md("notes").replace("\n", "\r\n")})
    approved = [registry.approved(), registry.approved("gh:acme/skills/notes")]
    upstream.push({"pdf/SKILL.md": skill_md(body="Changed upstream.")})
    registry.submit()
    for skill in approved:
        assert consumer.add(view.format(url=registry.url, name=skill["name"]))["digest"] == skill["digest"]
    assert os.access(f"{consumer.loaded('pdf')['path']}/scripts/fill.py", os.X_OK)
    assert [one["data"]["actor"] for one in registry.events("loaded")] == ["consumer", "consumer"]


@pytest.mark.parametrize("view", ["hub:acme/pdf", "{url}#pdf"])
def test_a_view_needs_a_key_and_shows_only_what_loads(registry, consumer, view):
    ref = view.format(url=registry.url)
    registry.submit()
    assert consumer.fails("add", ref, "--yes", status=1)["code"] == "not_found"
    registry.approved()
    key = consumer.env.pop("SKILLVISOR_HUB_TOKEN")
    assert "401" in consumer.fails("add", ref, "--yes", status=1)["message"]
    consumer.env["SKILLVISOR_HUB_TOKEN"] = key
    registry.machine.ok("revoke", PDF, "--reason", "leaks")
    assert consumer.fails("add", ref, "--yes", status=1)["code"] == "not_found"


def test_an_archive_ends_with_its_skill(on_either):
    on_either.approved()
    reader = on_either.person("reader", "reader")
    (entry,) = reader.ok("GET", INDEX)["skills"]
    assert reader.get(entry["url"]).content.startswith(b"PK")
    on_either.person("approver", "approver").send_json("/v1/revocations", ref=PDF, reason="leaks")
    assert reader.get(entry["url"]).status_code == 404 and reader.ok("GET", INDEX)["skills"] == []


def test_a_name_never_passes_to_a_namesake(registry, upstream):
    upstream.push({"pdf/SKILL.md": skill_md(body="Another.")}, "acme/more")
    registry.approved()
    other, reader = registry.approved("gh:acme/more/pdf"), registry.person("reader", "reader")
    registry.machine.ok("revoke", PDF, "--reason", "leaks")
    (entry,) = reader.ok("GET", INDEX)["skills"]
    assert entry["name"].startswith("pdf-")
    assert other["id"] in reader.get("/resolve/hub:acme/pdf").json()["error"]["fix"]
    assert "Another." in reader.ok("GET", f"/resolve/hub:acme/{entry['name']}")["entry"]["content"]


def test_an_mcp_client_searches_and_loads_over_http(registry):
    registry.approved()
    headers = {"Authorization": f"Bearer {registry.key('agent-owner', 'reader')}"}

    async def converse():
        async with (
            httpx2.AsyncClient(headers=headers, verify=False) as http,
            Client(streamable_http_client(f"{registry.url}/mcp", http_client=http)) as client,
        ):
            tools = {tool.name for tool in (await client.list_tools()).tools}
            assert tools == {"search_skills", "load_skill", "read_skill_file"}
            assert PDF in (await client.call_tool("search_skills", {"query": "PDF form"})).content[0].text
            text = (await client.call_tool("load_skill", {"ref": "pdf"})).content[0].text
            assert "scripts/fill.py" in text and str(registry.machine.home) not in text
            assert (await client.call_tool("load_skill", {"ref": "gh:acme/skills/wanted"})).is_error
            registry.machine.ok("revoke", PDF, "--reason", "leaks")
            assert (await client.call_tool("load_skill", {"ref": "pdf"})).is_error

    anyio.run(converse)
    assert [one["data"]["actor"] for one in registry.events("loaded")] == ["agent-owner"]
    assert "gh:acme/skills/wanted" in registry.browser("submitter", "submitter").get("/queue").text


def test_an_mcp_client_of_the_handshake_era_is_served_too(registry):
    client = registry.person("reader", "reader")
    client.headers["Accept"] = "application/json, text/event-stream"
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    started = client.send_json("/mcp", jsonrpc="2.0", id=1, method="initialize", params=hello)
    assert started["result"]["protocolVersion"] == "2025-06-18"
    assert len(client.send_json("/mcp", jsonrpc="2.0", id=2, method="tools/list")["result"]["tools"]) == 3
    assert client.post("/mcp", json={}, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
