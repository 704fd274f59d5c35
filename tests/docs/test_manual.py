"""The manual is held to the product: its guides are run, its other commands parsed, and its links followed."""

import os
import pty
import re
import select
import shlex
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import click
import pytest

from skillvisor.cli.app import app
from skillvisor.delivery.resident import ResidentSettings
from skillvisor.delivery.review import ApprovalSettings
from skillvisor.policy.engine import PolicyFile, validate
from skillvisor.records import to_plain
from skillvisor.skill.limits import Limits
from skillvisor.sources.session import SourceSettings
from skillvisor.state.config import SECTIONS, PolicySettings
from tests.machines import skill_md, write_files
from tests.support import need

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
PDF = "gh:acme/skills/pdf"


def blocks(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def follow(machine, *scripts, **variables):
    """Run them at a terminal whose user says yes, with a scratch HOME and nothing else in the environment."""
    path = os.pathsep.join([os.path.dirname(sys.executable), "/usr/local/bin", "/usr/bin", "/bin"])
    environment = {"HOME": os.environ["HOME"], "PATH": path, **machine.env, **variables}
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shown = bytearray()
    with subprocess.Popen(["bash", "-ec", "\n".join(scripts)], cwd=machine.cwd, env=environment, **streams) as shell:
        os.close(theirs)
        with suppress(OSError):
            while select.select([ours], [], [], 60)[0] and (chunk := os.read(ours, 4096)):
                shown += chunk
                if re.search(rb"\? \[[^\n]*: $", shown):
                    os.write(ours, b"y\n")
            shell.kill()
    os.close(ours)
    assert shell.returncode == 0, shown.decode()
    return shown.decode()


@pytest.fixture
def published(upstream):
    upstream.push({"pdf/SKILL.md": skill_md(), "xls/SKILL.md": skill_md("xls", "Sum the column.", "Add up sheets.")})


def test_the_readme(machine, published):
    need("bwrap")
    own = write_files(Path.home() / ".claude/skills/notes", {"SKILL.md": skill_md("notes", "Be brief.", "Take notes.")})
    assert "Fill in the form." in follow(machine, *blocks("README.md", "sh")[1:])
    assert (machine.fails("load", "pdf")["code"], machine.loaded("notes")["name"]) == ("revoked", "notes")
    assert not own.exists()
    assert "skillvisor" in (Path.home() / ".claude/settings.json").read_text()


def test_the_guides_for_one_developer(machine, published):
    assert "skill.loaded" in follow(machine, *blocks("docs/skills.md", "sh"), *blocks("docs/trust.md", "sh"))
    shown = follow(machine, f"python - <<'END'\n{blocks('docs/python.md', 'python')[0]}END")
    assert "Fill in the form." in shown
    assert "not_approved" in shown


def test_the_guide_for_teams(machine, published, tmp_path):
    author, teammate, ci, submitter = blocks("docs/teams.md", "sh")
    fingerprint = re.search(r"sha256:\w{64}", follow(machine, author).rpartition("approved")[2])[0]
    for name, script in (("teammate", teammate + submitter), ("ci", ci)):
        clone = machine.clone(tmp_path / name)
        follow(clone, script, FINGERPRINT=fingerprint)
        assert clone.loaded("pdf")["body"] == skill_md()


def test_the_runbook(machine, upstream, published):
    machine.add(PDF)
    upstream.push({"pdf/SKILL.md": skill_md(body="Worse")})
    machine.add(PDF)
    *bad_skill, bad_key = blocks("docs/runbook.md", "sh")
    follow(machine, *bad_skill)
    assert machine.loaded("pdf")["body"] == skill_md()
    assert "untrusted_issuer" in follow(machine, bad_key, KEY_ID=machine.ok("trust", "key")["keyid"][:16])


@each_page
def test_every_command_and_option_exists(page):
    text = "\n".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    for line in re.findall(r"(?:^\$? *|\$\(|&& )skillvisor (.*)", text, re.MULTILINE):
        words, command = shlex.split(re.split(r" [|>&;#]|\)", line)[0]), app
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        command.make_parser(click.Context(command, help_option_names=["--help"])).parse_args(words)


@each_page
def test_examples_of_policy_and_settings_are_valid(page):
    for text in blocks(page, "cedar"):
        validate(PolicyFile(page.name, text))
    for text in blocks(page, "toml"):
        assert tomllib.loads(text)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_configuration_page_has_the_defaults_and_every_section():
    kinds = {"policy": PolicySettings, "approvals": ApprovalSettings, "resident": ResidentSettings}
    kinds |= {"sources": SourceSettings, "limits": Limits}
    assert tomllib.loads(blocks("docs/configuration.md", "toml")[0]) == {
        name: to_plain(kinds[name]()) for name in kinds
    }
    assert all(f"[{section}]" in (ROOT / "docs/configuration.md").read_text() for section in SECTIONS)


def test_the_command_reference_is_current():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/cli_reference.py"], text=True)
    assert printed == (ROOT / "docs/cli.md").read_text(), "Run: python scripts/cli_reference.py > docs/cli.md"


def test_the_architecture_page_has_the_packages_in_the_order_that_is_enforced():
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]["layers"]
    table = (ROOT / "docs/architecture.md").read_text().partition("\n## ")[0]
    assert re.findall(r"^\|[^|]*\| `(\w+)` \|", table, re.MULTILINE) == re.findall(r"\w+", " ".join(layers[1:]))
