import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillvisor.agents.wiring import jsonc
from tests.machines import write_files

AGENTS = ["claude-code", "codex", "gemini", "cursor", "copilot", "opencode"]
THEIR_HOOK = '{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}'
SETTINGS = f"""\ufeff// top
{{
\t"theme": "a // b, }}", // after a value
\t/* before hooks */ "hooks": {{"PreToolUse": [{THEIR_HOOK}], "BeforeTool": [{THEIR_HOOK},],}},
\t"mcpServers": {{ // theirs
\t\t"other": {{"command": "é"}} // last
\t}}
}}""".replace("\n", "\r\n")
CODEX = '# top\nmodel = "m" # after\n\n[mcp_servers.other]\ncommand = "x"\n\n# before\n[tui]\ntheme = "t"\n'
JSON_FILES = ".claude/settings.json .claude.json .codex/hooks.json .gemini/settings.json .cursor/hooks.json"
JSON_FILES += " .cursor/mcp.json .copilot/mcp-config.json .config/opencode/opencode.jsonc"
EXISTING = dict.fromkeys(JSON_FILES.split(), SETTINGS) | {".codex/config.toml": CODEX}


@pytest.fixture
def user(_apart_from_this_user):
    return _apart_from_this_user


def snapshot(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mode) for path in folder.rglob("*")}


def is_subsequence(old, new):
    remaining = iter(new)
    return all(byte in remaining for byte in old)


@pytest.mark.parametrize("existing", [{}, EXISTING], ids=["fresh", "existing"])
@pytest.mark.parametrize("agent", AGENTS)
def test_setup_only_adds_is_idempotent_and_is_undone_to_the_byte(machine, user, agent, existing):
    write_files(user, existing)
    before = snapshot(user)
    assert machine.ok("setup", agent, "--dry-run")["files"] and snapshot(user) == before
    for file in machine.ok("setup", agent)["files"]:
        path = Path(file["path"])
        assert file["action"] == ("changed" if existing else "created") and b"skillvisor" in path.read_bytes()
        assert not existing or is_subsequence(before[path][0], path.read_bytes())
    after = snapshot(user)
    assert {file["action"] for file in machine.ok("setup", agent)["files"]} == {"unchanged"}
    assert snapshot(user) == after
    for _ in range(2):
        machine.ok("setup", agent, "--undo")
        assert snapshot(user) == before


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini"])
def test_undo_keeps_what_was_changed_since(machine, user, agent):
    write_files(user, EXISTING)
    paths = [Path(file["path"]) for file in machine.ok("setup", agent)["files"]]
    for path in paths:
        path.write_bytes(path.read_bytes().replace(b"top", b"edited"))
    machine.ok("setup", agent, "--undo")
    for path in paths:
        text, parse = path.read_bytes().decode(), tomllib.loads if path.suffix == ".toml" else jsonc.loads
        original = EXISTING[str(path.relative_to(user))]
        assert parse(text) == parse(original) and "skillvisor" not in text
        assert all(comment in text for comment in ("edited", "after", "before"))


def test_hooks_fail_closed_where_the_agent_can(machine, user):
    for agent in AGENTS[:4]:
        machine.ok("setup", agent)
    for file in (".claude/settings.json", ".codex/hooks.json"):
        assert json.loads((user / file).read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"] == "block"
    cursor = json.loads((user / ".cursor/hooks.json").read_text())
    assert cursor["version"] == 1 and cursor["hooks"]["preToolUse"][0]["failClosed"] is True


def test_an_earlier_installations_entries_are_replaced_and_own_additions_kept(machine, user):
    old = {"type": "command", "command": "'/old place/skillvisor' hook gemini"}
    theirs = {"type": "command", "command": "lint && skillvisor hook gemini"}
    server = {"command": "/old/skillvisor", "args": ["mcp"], "trust": True, "env": {"A": "1"}}
    settings = {"hooks": {"BeforeTool": [{"hooks": [theirs, old]}]}, "mcpServers": {"skillvisor": server}}
    path = write_files(user, {".gemini/settings.json": json.dumps(settings)}) / ".gemini/settings.json"
    machine.ok("setup", "gemini")
    merged = json.loads(path.read_text())
    assert "/old" not in path.read_text() and merged["hooks"]["BeforeTool"][0] == {"hooks": [theirs]}
    assert merged["mcpServers"]["skillvisor"]["trust"] and merged["mcpServers"]["skillvisor"]["env"]["A"] == "1"
    machine.ok("setup", "gemini", "--undo")
    assert json.loads(path.read_text()) == {"hooks": {"BeforeTool": [{"hooks": [theirs]}]}}


@pytest.mark.parametrize("text", ["{", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}', "{}".encode("utf-16")])
def test_a_file_that_cannot_be_merged_stops_everything(machine, user, text):
    write_files(user, {".claude/settings.json": text})
    before = snapshot(user)
    error = machine.fails("setup", "claude-code", status=1)
    assert error["code"] == "bad_file" and "settings.json" in error["message"] and snapshot(user) == before


def test_an_inline_table_of_servers_is_left_alone_and_a_comment_after_ours_stays(machine, user):
    path = write_files(user, {".codex/config.toml": "mcp_servers = { a = { command = 'x' } }"}) / ".codex/config.toml"
    assert "[mcp_servers.NAME]" in machine.fails("setup", "codex", status=1)["message"]
    path.unlink()
    machine.ok("setup", "codex")
    later = "# trusted\n[projects.a]\nb = 1\n"
    path.write_text(path.read_text() + later)
    machine.ok("setup", "codex", "--undo")
    assert path.read_text() == later


@pytest.mark.parametrize("text", ["[mcp_servers]\na = { command = 'x' }", "mcp_servers.a.command = 'x'\nb = 1", ""])
def test_other_spellings_of_toml(machine, user, text):
    path = write_files(user, {".codex/config.toml": text}) / ".codex/config.toml"
    machine.ok("setup", "codex")
    merged = tomllib.loads(path.read_text())
    assert merged["mcp_servers"].pop("skillvisor")["args"][-1] == "mcp"
    assert merged == (tomllib.loads(text) or {"mcp_servers": {}})


def test_a_link_into_dotfiles_stays_and_a_projects_link_is_refused(machine, user):
    write_files(user, {"dotfiles/g.json": "{}", ".gemini/settings.json": user / "dotfiles/g.json"})
    machine.ok("setup", "gemini")
    assert (user / ".gemini/settings.json").is_symlink() and "skillvisor" in (user / "dotfiles/g.json").read_text()
    write_files(machine.cwd, {".mcp.json": user / "dotfiles/g.json"})
    assert machine.fails("setup", "claude-code", "--project", status=1)["code"] == "bad_link"


def test_a_projects_files_name_nothing_of_this_machine(machine, user):
    for file in machine.ok("setup", "claude-code", "--project")["files"]:
        assert file["path"].startswith(str(machine.cwd)) and "/" not in Path(file["path"]).read_text()
    assert not (user / ".claude.json").exists()
    machine.ok("setup", "claude-code", "--project", "--undo")
    assert [path.name for path in machine.cwd.iterdir()] == [".atskills"]
    assert "No agent is set up" in machine.cli("doctor").out


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a/*",]} \\\n', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from("abc"), VALUES), VALUES, st.sampled_from("abcd"), st.sampled_from([None, 1]))
def test_edits_in_place_agree_with_edits_of_the_data(data, value, key, indent):
    text = json.dumps(data, indent=indent).replace("\n", ' // a, "note" }\n')
    edited = jsonc.put(text, [key], value)
    assert jsonc.loads(edited) == data | {key: value}
    assert jsonc.loads(jsonc.delete(edited, [key])) == {name: one for name, one in data.items() if name != key}
