import os
import pty
import subprocess
import sys
from contextlib import suppress

import click
import pytest

from skillvisor.cli.app import app
from tests.machines import skill_md, write_files

COMMANDS = app.list_commands(click.Context(app))


def at_terminal(machine, typed, *arguments):
    ours, theirs = pty.openpty()
    with machine.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return process.returncode, shown.decode()


def test_picking_reading_and_approving(machine, upstream):
    upstream.push({f"{name}/SKILL.md": skill_md(name, f"Body of {name}") for name in "abcd"})
    machine.env["TERM"] = "xterm"
    status, shown = at_terminal(machine, "9\n1-2 d\nr\ny\n", "add", "gh:acme/skills")
    assert status == 0
    assert all(text in shown for text in ("not on the menu", "Approve these 3 skills?", "+Body of d", "\x1b[32mpass"))
    assert [one["name"] for one in machine.ok("list")["skills"]] == ["a", "b", "d"]

    machine.env["NO_COLOR"] = "1"
    status, shown = at_terminal(machine, "\n", "add", "gh:acme/skills/c")
    assert (status, "\x1b" in shown, machine.fails("load", "c")["code"]) == (3, False, "not_approved")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_listed_and_takes_json(machine, name):
    assert f"\n  {name} " in machine.cli("--help").out
    command = app.get_command(click.Context(app), name)
    for leaf in getattr(command, "commands", {name: command}).values():
        assert leaf.help
        assert isinstance(leaf, click.Group) or any("--json" in parameter.opts for parameter in leaf.params)


@pytest.mark.parametrize("arguments", [["lod"], ["load"], ["load", "a", "--nope"], ["revoke", "a"], ["load", "gh:a"]])
def test_wrong_usage_exits_2_with_json(machine, arguments):
    assert set(machine.fails(*arguments, status=2)) == {"code", "message", "fix"}


def test_the_shell_completes_commands_and_names(machine):
    machine.add(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}))
    assert "_SKILLVISOR_COMPLETE" in machine.ok("completion", "zsh")["script"]
    for words, expected in (("skillvisor unl", "unload"), ("skillvisor load pd", "pdf")):
        machine.env |= {
            "_SKILLVISOR_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert machine.process().out.split() == [f"plain,{expected}"]


def test_load_imports_nothing_slow(machine, upstream):
    upstream.push({"pdf/SKILL.md": skill_md()})
    machine.add("gh:acme/skills/pdf")
    machine.loaded("pdf")
    while machine.sql("SELECT 1 FROM locks WHERE stamp = ''"):
        machine.loaded("pdf")
    command = [sys.executable, "-X", "importtime", "-m", "skillvisor", "load", "pdf"]
    done = subprocess.run(
        command, cwd=machine.cwd, env=os.environ | machine.env, capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    slow = {"yaml", "click", "rich", "msgspec", "dataclasses", "pathlib", "subprocess", "logging", "cedarpy.pst"}
    assert "cedarpy" in imported
    assert imported & (slow | {"skillvisor.delivery.lockfile"}) == set()
