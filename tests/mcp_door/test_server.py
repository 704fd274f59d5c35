"""The official client against the real server: over stdio once, and otherwise in this process."""

import json
import os
import sys
from contextlib import asynccontextmanager, closing

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.extensions.skills.client import SkillsClient

from skillvisor.delivery.workspace import Workspace
from skillvisor.mcp import extension
from skillvisor.mcp.server import build_server
from skillvisor.skill.text import estimate_tokens
from skillvisor.state.home import Home
from tests.machines import skill_md
from tests.support import need

pytestmark = pytest.mark.anyio
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
FILES = {
    "pdf/SKILL.md": skill_md("pdf", "Read references/a form.md, then run `python scripts/count.py`."),
    "pdf/references/a form.md": "Sign on the line.\n",
    "pdf/assets/logo.png": PICTURE,
    "pdf/scripts/count.py": "import sys\nprint(sys.argv[1:])\nsys.exit(len(sys.argv) - 2)\n",
    "pdf/scripts/save.py": "import sys\nopen(sys.argv[1], 'w').write('saved')\n",
    "deploy/SKILL.md": skill_md("deploy", "Ship it.", "Deploy the site.", "disable-model-invocation: true\n"),
    "loose/SKILL.md": skill_md("Loose Name", "Be loose.", "Breaks the specification."),
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def stocked(machine, upstream):
    upstream.push(FILES)
    machine.add("gh:acme/skills", "--all")
    return machine


@asynccontextmanager
async def connected(machine, **options):
    with closing(Home(machine.home)) as home:
        async with Client(build_server(lambda _: Workspace(home, machine.cwd, door="mcp"), **options)) as client:
            yield client


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result
    return result.content[0].text


async def test_over_stdio_it_lists_searches_loads_and_reads_and_sees_changes(stocked, upstream):
    command = {"command": sys.executable, "args": ["-m", "skillvisor", "mcp"], "cwd": stocked.cwd}
    async with Client(StdioServerParameters(**command, env=dict(os.environ | stocked.env))) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["search_skills", "load_skill", "read_skill_file", "run_skill_script"]
        standing = json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
        assert estimate_tokens(standing + client.instructions) < 400
        assert (await client.list_resources()).resources == []

        assert "- gh:acme/skills/pdf " in await call(client, "search_skills", query="fill in a PDF form")
        assert await call(client, "load_skill", ref="pdf") == stocked.cli("load", "pdf").out
        assert await call(client, "read_skill_file", ref="pdf", path="references/a form.md") == "Sign on the line.\n"

        upstream.push({"new/SKILL.md": skill_md("new", "Brand new.")})
        told = await call(client, "load_skill", ref="gh:acme/skills/new", fails=True)
        assert "not_approved" in told and "skillvisor add gh:acme/skills/new" in told
        assert "An agent asked for gh:acme/skills/new" in stocked.cli("doctor").out
        stocked.add("gh:acme/skills/new")
        assert "Brand new." in await call(client, "load_skill", ref="gh:acme/skills/new")
        assert "An agent asked" not in stocked.cli("doctor").out

        stocked.ok("revoke", "pdf", "--reason", "Leaks")
        assert "revoked" in await call(client, "load_skill", ref="pdf", fails=True)
        assert "revoked" in await call(client, "read_skill_file", ref="pdf", path="SKILL.md", fails=True)
        assert "revoked" in await call(client, "run_skill_script", ref="pdf", script="scripts/count.py", fails=True)
        assert "- gh:acme/skills/pdf " not in await call(client, "search_skills", query="fill in a PDF form")


async def test_a_model_names_no_path_and_changes_nothing(stocked):
    lock = stocked.lock.read_bytes()
    async with connected(stocked) as client:
        for ref in (str(stocked.cwd), "../x", "git+file:///x#y", "https://other.example/a", "pdf:install", "swordfish"):
            await call(client, "load_skill", ref=ref, fails=True)
        for path in ("../../../keys/signing.key", "/etc/hostname", "references", ""):
            assert "no_such_file" in await call(client, "read_skill_file", ref="pdf", path=path, fails=True)
        for tool, arguments in [("approve", {}), ("load_skill", {"ref": 1}), ("load_skill", {"ref": "a", "yes": True})]:
            assert "usage" in await call(client, tool, fails=True, **arguments)
        await call(client, "search_skills", query="swordfish")
    assert stocked.lock.read_bytes() == lock and not (stocked.atskills / ".autotrigger").exists()
    assert "swordfish" not in json.dumps(stocked.events())


async def test_manual_only_skills_load_by_name_and_are_never_offered(stocked):
    async with connected(stocked) as client:
        assert "deploy" not in await call(client, "search_skills", query="deploy the site")
        assert "Ship it." in await call(client, "load_skill", ref="deploy")


async def test_a_changed_store_is_refused(stocked):
    path = stocked.loaded("pdf")["path"] + "/references/a form.md"
    os.chmod(path, 0o644)
    with open(path, "w") as file:
        file.write("Sign elsewhere.")
    async with connected(stocked) as client:
        assert "tampered" in await call(client, "read_skill_file", ref="pdf", path="references/a form.md", fails=True)


async def test_the_skills_extension_passes_the_clients_own_verification(stocked, monkeypatch):
    monkeypatch.setattr(extension, "_PAGE", 1)
    async with connected(stocked) as client:
        skills = SkillsClient(client)
        (entry,) = (await skills.list_skills()).skills
        assert entry.name == "pdf" and len(entry.resources) == 5
        assert (await skills.get_skill(entry.uri)).skill == entry
        for path in ("SKILL.md", "references/a form.md", "assets/logo.png"):
            expected = FILES[f"pdf/{path}"]
            assert (await skills.read_file(entry, path)).content == (expected if path[-1] == "g" else expected.encode())
        folder = await skills.read_directory(entry.uri.removesuffix("/SKILL.md"))
        assert len(folder.resources) == 4
        assert (await client.call_tool("read_skill_file", {"ref": "pdf", "path": "assets/logo.png"})).content[0].data

        stocked.ok("quarantine", "pdf", "--reason", "Checking")
        assert (await skills.list_skills()).skills == []
        for uri in (entry.uri, "skill://pdf/SKILL.md", "file:///etc/SKILL.md"):
            for attempt in (skills.get_skill, client.read_resource):
                with pytest.raises(MCPError) as refused:
                    await attempt(uri)
                assert refused.value.code == -32602


async def test_a_skill_that_the_extension_cannot_carry_is_named(stocked):
    async with connected(stocked) as client:
        (left_out,) = (await SkillsClient(client).list_skills()).meta["dev.skillvisor/left-out"]
        assert "load_skill" in left_out["error"]["fix"]
        assert "Be loose." in await call(client, "load_skill", ref=left_out["urn"])


async def test_scripts_run_in_the_sandbox(stocked):
    need("bwrap")
    async with connected(stocked) as client:
        script = {"ref": "pdf", "script": "scripts/count.py"}
        assert "['$(id); a']" in await call(client, "run_skill_script", **script, args=["$(id); a"])
        assert "exit status: 1" in await call(client, "run_skill_script", **script, args=["a", "b"], fails=True)
        await call(client, "run_skill_script", ref="pdf", script="/bin/sh", fails=True)
    assert [event for event in stocked.events() if event["type"].endswith("run.executed")]


async def test_a_script_writes_only_where_the_user_has_let_it(stocked):
    need("bwrap")
    (stocked.cwd / "out").mkdir()
    async with connected(stocked) as client:
        script = {"ref": "pdf", "script": "scripts/save.py"}
        assert "skillvisor consent fs.write" in await call(
            client, "run_skill_script", **script, args=["out/a"], fails=True
        )
        stocked.ok("consent", "fs.write:./out/", "--skill", "pdf")
        await call(client, "run_skill_script", **script, args=["out/a"])
        await call(client, "run_skill_script", **script, args=["b"], fails=True)
    assert (stocked.cwd / "out/a").read_text() == "saved" and not (stocked.cwd / "b").exists()


async def test_without_a_sandbox_no_script_runs(stocked, monkeypatch):
    monkeypatch.setenv("PATH", str(stocked.root / "nothing"))
    async with connected(stocked) as client:
        told = await call(client, "run_skill_script", ref="pdf", script="scripts/count.py", fails=True)
    assert "sandbox_unavailable" in told and "consent" in told


async def test_a_remote_server_runs_nothing_and_shows_no_path(stocked):
    async with connected(stocked, remote=True) as client:
        assert len((await client.list_tools()).tools) == 3
        await call(client, "run_skill_script", ref="pdf", script="scripts/count.py", fails=True)
        assert str(stocked.home) not in await call(client, "load_skill", ref="pdf")
