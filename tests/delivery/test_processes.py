"""Several processes on one home and project, and processes that are killed."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.machines import Machine, skill_md, write_files

# Runs a command, and kills it just before its Nth step that leaves a trace.
KILLED = """
import os, sys
from skillvisor.state.database import SQLite
left = int(sys.argv.pop(1))
def step():
    global left
    left -= 1
    if left < 0:
        os.kill(os.getpid(), 9)
run = SQLite._run
SQLite._run = lambda self, sql, values: (sql == "COMMIT" and step(), run(self, sql, values))[1]
sys.addaudithook(lambda event, _: event in ("os.rename", "os.link", "os.mkdir", "shutil.rmtree") and step())
from skillvisor.__main__ import main
main()
"""


def test_many_processes_from_the_very_first_use(machine):
    folders = [write_files(machine.cwd / f"s{n}", {"SKILL.md": skill_md(f"s{n}", f"Step {n}")}) for n in range(6)]
    running = [machine.start("add", folder, folders[0], "--yes", "--install") for folder in folders]
    assert [(process.communicate()[1], process.returncode)[1] for process in running] == [0] * 6
    assert len(machine.ok("trust")["issuers"]) == 1
    assert (machine.ok("verify")["pins"], len(machine.ok("prompt")["skills"])) == (6, 6)


def test_threads_share_one_object(machine):
    api = machine.api
    api.add(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}), yes=True)
    with ThreadPoolExecutor(4) as pool:
        assert {result.skills[0].name for result in pool.map(api.load, ["pdf"] * 40)} == {"pdf"}
    assert len(machine.events("--type", "loaded")) == 40
    assert api.verify().ok


def test_a_kill_during_an_update_leaves_the_old_version_or_the_new(tmp_path, upstream):
    seen = set()
    for steps in [*random.Random(1).sample(range(22), 9), 99]:
        machine = Machine(tmp_path / str(steps))
        upstream.push({"pdf/SKILL.md": skill_md(body="old")})
        machine.add("gh:acme/skills/pdf", "--save")
        upstream.push({"pdf/SKILL.md": skill_md(body="new")})
        command = ["add", "gh:acme/skills/pdf", "--yes", "--save", "--install"]
        environment = os.environ | machine.env | {"TMPDIR": str(tmp_path)}
        subprocess.run(
            [sys.executable, "-c", KILLED, str(steps), *command],
            cwd=machine.cwd,
            env=environment,
            capture_output=True,
            check=False,
        )
        seen.add(machine.loaded("pdf")["body"].split()[-1])
        machine.ok("verify")
        machine.ok(*command)
        assert (machine.atskills / "gh/acme/skills/pdf/SKILL.md").read_text() == skill_md(body="new")
    assert seen == {"old", "new"}
