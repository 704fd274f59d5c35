"""Kills, a full disk, a read-only home and many processes. FAULTS=1000 makes the first two that many."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.faults.scenes import COMMANDS
from tests.machines import skill_md, write_files
from tests.support import need

COUNT = int(os.environ.get("FAULTS", len(COMMANDS)))


def make_happen(fault, tmp_path, *wrapper):
    for name in ("disk", "spare"):
        (tmp_path / name).mkdir()
    command = [
        *wrapper,
        sys.executable,
        "-m",
        "tests.faults.scenes",
        fault,
        str(COUNT),
        tmp_path / "disk",
        tmp_path / "spare",
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr
    return [line.split()[0] for line in done.stdout.splitlines()]


def test_every_writing_command_can_be_killed(tmp_path):
    assert make_happen("kills", tmp_path).count("killed") == COUNT


def test_every_writing_command_survives_a_full_disk(tmp_path):
    small_disk = [need("bwrap"), "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", tmp_path / "disk"]
    assert make_happen("full_disk", tmp_path, *small_disk).count("failed") >= COUNT // 5


def test_a_read_only_home_hands_out_nothing_and_says_why(machine):
    folder = write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()})
    machine.add(folder)
    read_only = [need("bwrap"), "--dev-bind", "/", "/", "--ro-bind", machine.home, machine.home, sys.executable, "-m"]
    for command in (["load", "pdf"], ["add", folder, "--yes"], ["revoke", "pdf", "--reason", "x"], ["trust", "rotate"]):
        done = subprocess.run(
            [*read_only, "skillvisor", *command],
            cwd=machine.cwd,
            env=os.environ | machine.env,
            capture_output=True,
            text=True,
            check=False,
        )
        assert (done.returncode in (1, 3), done.stdout) == (True, ""), done.stderr
        assert str(machine.home) in done.stderr
        assert "Traceback" not in done.stderr
    machine.ok("verify")


def test_32_processes_on_one_home_from_its_first_use(machine):
    folders = [write_files(machine.cwd / f"s{n}", {"SKILL.md": skill_md(f"s{n}", f"Step {n}")}) for n in range(12)]
    others = [["list"], ["trust", "rotate"], ["prompt"], ["search", "step"], ["load", folders[0], "--untrusted"]]
    commands = [["add", folder, folders[0], "--yes", "--install"] for folder in folders] + others * 4
    running = [machine.start(*command) for command in commands]
    said = [process.communicate()[1] for process in running]
    assert [errors for errors, process in zip(said, running, strict=True) if process.returncode] == []
    assert len({key["name"] for key in machine.ok("trust")["issuers"]}) == 1
    assert (machine.ok("verify")["pins"], len(machine.ok("prompt")["skills"])) == (12, 12)
    assert len(machine.events("--type", "loaded")) == 4


def test_threads_share_one_object(machine):
    api = machine.api
    api.add(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}), yes=True)
    with ThreadPoolExecutor(4) as pool:
        assert {result.skills[0].name for result in pool.map(api.load, ["pdf"] * 40)} == {"pdf"}
    assert len(machine.events("--type", "loaded")) == 40
    assert api.verify().ok
