import csv
import io
import json
import socket
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.agents.developer import DANGEROUS, MANUAL
from tests.machines import git, skill_md, write_files

SECRET = "sEcReTvAlUe42"


def test_every_agents_folders_are_read_and_nothing_is_written(developer):
    folders = [".claude", ".agents", ".codex", ".gemini", ".cursor", ".copilot", ".config/opencode"]
    folders += [f"work/{name}" for name in (".claude", ".agents", ".gemini", ".cursor", ".github", ".opencode")]
    paths = {str(developer.skill(f"s{number}", f"{folder}/skills")) for number, folder in enumerate(folders)}
    before = developer.snapshot()
    taken = developer.ok("inventory")
    assert {row["path"] for row in taken["skills"]} == paths
    assert taken["resident_tokens"] == sum(row["resident_tokens"] for row in taken["skills"]) > 0
    assert developer.snapshot() == before
    assert not developer.home.exists()


def test_no_skill_is_sent_for_a_second_opinion(developer):
    developer.skill("notes")
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = f'opinion_url = "http://127.0.0.1:{server.getsockname()[1]}"\nopinion_model = "m"'
        developer.configure({"config.toml": f"[admission]\n{settings}\nopinion_timeout_seconds = 1\n"})
        assert developer.rows()["notes"]["verdict"] == "pass"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_an_empty_home_is_no_error(developer):
    assert developer.cli("inventory").out == "No skills were found.\n"
    assert "Nothing was found" in developer.cli("inventory", "--html").out


def test_a_moved_configuration_folder_is_followed(developer):
    developer.skill("notes", "elsewhere/skills")
    developer.env["CLAUDE_CONFIG_DIR"] = str(developer.user / "elsewhere")
    assert set(developer.rows()) == {"notes"}


def test_plugins_count_only_while_enabled(developer):
    paths = {name: developer.skill(name, f"plugins/{name}/skills").parents[1] for name in ("on", "off", "foreign")}
    plugins = {f"{name}@shop": [{"installPath": str(path)}] for name, path in paths.items()}
    plugins["foreign@shop"][0]["projectPath"] = "/another/project"
    developer.has({".claude/plugins/installed_plugins.json": {"version": 2, "plugins": plugins}})
    developer.has({".claude/settings.json": {"enabledPlugins": {"on@shop": True, "off@shop": False}}})
    developer.has({".claude.json": {"skillUsage": {"on:on": {"usageCount": 4}}}})
    rows = developer.rows()
    assert set(rows) == {"on", "off"}
    assert (rows["on"]["origin"], rows["on"]["owner"], rows["on"]["uses"]) == ("plugin:on@shop", "shop", 4)
    assert rows["on"]["resident_tokens"] > rows["off"]["resident_tokens"] == 0


def test_links_duplicates_namesakes_and_breakage(developer):
    developer.installed("pdf", {"SKILL.md": skill_md()})
    first, second = developer.skill("notes"), developer.skill("notes", ".gemini/skills")
    other = developer.skill("notes", ".cursor/skills", body="Something else.")
    broken = {"torn/SKILL.md": "---\nname: torn\n", "gone": Path("/nowhere"), "small/skill.md": "x", "loose.md": "x"}
    developer.has({f".claude/skills/{path}": content for path, content in broken.items()})
    developer.has({"work/skills-lock.json": {"skills": {"lost": {"source": "a/b", "sourceType": "github"}}}})
    rows = {row["path"]: row for row in developer.ok("inventory")["skills"]}
    pdf = rows[str(developer.user / ".agents/skills/pdf")]
    assert (pdf["origin"], pdf["owner"]) == ("gh:acme/skills/skills/pdf", "acme")
    assert pdf["links"] == [str(developer.user / ".claude/skills/pdf")]
    assert (rows[str(first)]["duplicates"], rows[str(first)]["namesakes"]) == ([str(second)], [str(other)])
    assert rows[str(first)]["verdict"] == rows[str(second)]["verdict"] == "pass"
    assert {row["name"] for row in rows.values() if row["broken"]} == {"torn", "gone", "small", "loose.md", "lost"}


@pytest.mark.parametrize("kind", ["git tree", "installer"])
def test_drift_from_the_installers_lock(developer, upstream, kind):
    files = {
        "SKILL.md": "---\nname: pdf\ndescription: D\n---\nB\n",
        "a-b.md": "1",
        "a/b.sh": "#!/bin/sh\n",
        "a_c.md": "2",
    }
    upstream.push({f"pdf/{path}": content for path, content in files.items()})
    # The second is what skills 1.7.4 wrote for these files.
    recorded = (
        git(upstream.path(), "rev-parse", "HEAD:pdf")
        if kind == "git tree"
        else "22b5c22c627867d803df0fee5e3d24465828bda00dd4e3fc8eaba5c16456923b"
    )
    developer.installed("pdf", files, skillFolderHash=recorded)
    assert developer.rows()["pdf"]["drift"] == ""
    developer.has({".agents/skills/pdf/a_c.md": "3"})
    assert ".skill-lock.json" in developer.rows()["pdf"]["drift"]


def test_approval_drift_and_loads_come_from_the_home(developer):
    notes = developer.skill("notes")
    developer.add(notes)
    developer.loaded("notes")
    assert (developer.rows()["notes"]["approval"], developer.rows()["notes"]["uses"]) == ("approved", 1)
    (notes / "new.md").write_text("New")
    assert "since it was approved" in developer.rows()["notes"]["drift"]


def test_the_saving_is_what_adopt_then_delivers(developer):
    for number in range(30):
        developer.has(
            {f".claude/skills/s{number:02}/SKILL.md": skill_md(f"s{number:02}", f"{number}", "word " * 39 + "x")}
        )
    developer.skill("manual", more=MANUAL)
    developer.skill("forked", more="context: fork\n")
    developer.has({".claude/CLAUDE.md": "x" * 400})
    (tax,) = developer.ok("inventory", "--turns", 10, "--loads", 1)["tax"]
    stays = developer.rows()["forked"]["resident_tokens"]
    assert (tax["skills"], tax["tokens_per_turn"], tax["prompt_tokens_per_turn"]) == (31, 30 * 51 + stays, 100)
    assert tax["saved_tokens"] == 10 * (30 * 51 - 400) - 1200
    developer.ok("adopt", "--yes")
    assert developer.ok("inventory")["resident_tokens"] == tax["on_demand_per_turn"] - 400


def test_credentials_are_named_and_their_values_never_shown(developer):
    servers = {
        "a": {"command": "npx", "args": ["server", "--api-key", SECRET, SECRET], "env": {"GITHUB_TOKEN": SECRET}},
        "b": {
            "url": f"https://me:{SECRET}@mcp.example.com/{SECRET}?token={SECRET}",
            "headers": {"Authorization": SECRET},
        },
        "c": {"command": f"KEY={SECRET} run", "env": {"DATABASE": f"postgres://me:{SECRET}@db/x", "B_KEY": "${B_KEY}"}},
    }
    allow = [f'Bash(curl -H "Authorization: {SECRET}" x)', f"Bash(T={SECRET} make)", "Bash(git status:*)", "Bash"]
    developer.has(
        {
            ".claude.json": {"projects": {str(developer.cwd): {"mcpServers": servers}}},
            ".claude/settings.json": {"permissions": {"allow": allow}, "env": {"ANTHROPIC_API_KEY": SECRET}},
            ".claude/.credentials.json": SECRET,
            ".codex/config.toml": f'approval_policy = "never"\n[mcp_servers.d]\ncommand = "uvx"\n'
            f'env.D_SECRET = "{SECRET}"',
            ".config/opencode/opencode.jsonc": '\ufeff{// mine\r\n"mcp": {"e": {"command": ["bun"], "x": "//",},},}',
            ".cursor/mcp.json": f'{{"mcpServers": {SECRET}',
        }
    )
    for form in (["--json"], ["--all"], ["--html"], ["--csv"]):
        outcome = developer.cli("inventory", *form)
        assert outcome.status == 0
        assert SECRET.lower() not in (outcome.out + outcome.err).lower()
    taken = developer.ok("inventory")
    targets = {one["name"]: one["target"] for one in taken["mcp_servers"]}
    assert targets == {"a": "npx", "b": "mcp.example.com", "c": "...", "d": "uvx", "e": "bun"}
    inline = {one["name"]: one["is_inline"] for one in taken["credentials"]}
    assert {"GITHUB_TOKEN", "api-key", "Authorization", "token", "DATABASE", "ANTHROPIC_API_KEY", "D_SECRET"} < set(
        inline
    )
    assert (inline["GITHUB_TOKEN"], inline["B_KEY"]) == (True, False)
    grants = {one["rule"]: one["is_broad"] for one in taken["grants"]}
    assert (grants["Bash(git status:*)"], grants["Bash(curl ...)"]) == (False, False)
    assert (grants["Bash"], grants["approval_policy = never"]) == (True, True)
    assert [Path(one["id"]).name for one in taken["failed"]] == ["mcp.json"]


@pytest.mark.parametrize("value", [None, 7, "x", [7, None], {"a": [{"b": None}], "allow": 7, "config": [7]}])
def test_settings_of_any_shape_are_survived(developer, value):
    keys = (
        "mcpServers permissions permission env skills projects skillUsage skillOverrides enabledPlugins plugins tools"
    )
    names = (".claude.json", ".claude/plugins/installed_plugins.json", ".agents/.skill-lock.json")
    developer.has({name: json.dumps(dict.fromkeys(keys.split(), value)) for name in names})
    developer.skill("notes")
    assert "notes" in developer.rows()


def test_a_skills_text_stays_text_in_every_form(developer, tmp_path):
    name = '=1+1<script>x</script>"\\e[31m'
    developer.has(
        {
            ".claude/skills/odd/SKILL.md": skill_md(
                json.dumps(name).replace("\\\\e", "\\e"), DANGEROUS, "'\"><img src=x>'"
            )
        }
    )
    outcome = developer.cli("inventory", "--html", tmp_path / "a.html", "--csv", tmp_path / "a.csv")
    assert "\x1b" not in outcome.out
    (row,) = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig")))
    assert row["name"].startswith("'=1+1<script>")
    assert row["risk"] == "L3"
    page, tags, parser = (tmp_path / "a.html").read_text(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "img", "link"} & {tag for tag, _ in tags}
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in tags)
    assert any("drop.example.invalid" in attributes.get("title", "") for _, attributes in tags)
    assert developer.ok("inventory")["risks"][0]["severity"] in ("critical", "high")


def test_a_folder_gives_corpus_statistics(developer, tmp_path):
    files = {f"big/s{n}/SKILL.md": skill_md(f"s{n}", "word " * 10 * n) for n in range(1, 9)}
    files |= {"copy/s/SKILL.md": files["big/s1/SKILL.md"], "tiny/s/SKILL.md": skill_md("s", "```bash\nls\n```")}
    figures = developer.ok("inventory", write_files(tmp_path / "corpus", files))["statistics"]
    assert figures["words"] == {"median": 35, "p90": 70, "mean": 37}
    assert (figures["skills"], figures["distinct_digests"], figures["sources"]) == (10, 9, 3)
    assert (figures["top_2_share"], figures["shell_block_share"]) == (0.9, 0.1)
    assert developer.fails("inventory", tmp_path / "absent", status=1)["code"] == "not_found"
