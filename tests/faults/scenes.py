"""A home and project with some history, and the writing commands that can be run on it.

Run as a module, it makes one kind of fault happen to them. That needs a process of its own, to fork from or to give a
small disk to.
"""

import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from skillvisor.state.database import SQLite
from skillvisor.state.files import remove_tree
from skillvisor.trust.keys import Signer
from tests.machines import Machine, Upstream, skill_md

SOURCE = "gh:acme/skills"
STRANGER = Signer(bytes(32)).public_key
COMMANDS = {
    "add": ["add", f"{SOURCE}/new", "--yes"],
    "add a collection": ["add", SOURCE, "--all", "--yes", "--save", "--install"],
    "add over a copy": ["add", f"{SOURCE}/pdf", "--yes", "--save"],
    "submit": ["submit", f"{SOURCE}/new"],
    "approve": ["approve", "xls", "--yes"],
    "update": ["update"],
    "rollback": ["rollback", "pdf"],
    "restore": ["restore", "--yes"],
    "revoke": ["revoke", "spare", "--reason", "a test"],
    "quarantine": ["quarantine", "spare"],
    "release": ["release", "held"],
    "remove": ["remove", "pdf"],
    "install": ["install", "xls", "--save"],
    "uninstall": ["uninstall", "pdf"],
    "load": ["load", "pdf", "--session", "s1"],
    "try untrusted": ["load", f"{SOURCE}/new", "--untrusted"],
    "search": ["search", "fill in a form"],
    "trust add": ["trust", "add", "stranger", STRANGER],
    "trust rotate": ["trust", "rotate"],
    "repair": ["verify", "--repair"],
}
# What running a command a second time may answer, when the first run did get there.
ALREADY_DONE = {"rollback": "not_found", "remove": "not_approved", "uninstall": "not_found", "release": "denied"}


class Scene:
    def __init__(self, root, spare):
        """`root` holds the home and the project; `spare` holds what a fault must not touch."""
        upstream = Upstream(Path.home() / "github")
        os.environ["TMPDIR"] = str(spare)
        self.machine = machine = Machine(root / "machine")

        def release(edition, *names):
            upstream.push({f"{name}/SKILL.md": skill_md(name, f"{name} {edition}") for name in names})

        release(1, "pdf", "xls", "kept", "spare", "held")
        machine.add(f"{SOURCE}/pdf:save:install", f"{SOURCE}/xls", f"{SOURCE}/kept")
        machine.add(f"{SOURCE}/spare", f"{SOURCE}/held", "--global")
        machine.ok("quarantine", "held")
        release(2, "pdf", "xls")
        machine.ok("update")
        machine.ok("approve", "pdf", "--yes")
        release(3, "pdf", "new", "held")
        self._records = len(machine.events())
        self._template = shutil.copytree(machine.root, spare / "template", symlinks=True)

    def reset(self):
        remove_tree(str(self.machine.root))
        shutil.copytree(self._template, self.machine.root, symlinks=True)

    def check_recovers(self, name):
        """Nothing acknowledged is lost, `verify` passes, and the command then works with no repair."""
        machine = self.machine
        machine.ok("verify")
        assert "kept 1" in machine.loaded("kept")["body"]
        assert name == "remove" or machine.loaded("pdf")
        assert len(machine.events()) > self._records
        again = machine.cli(*COMMANDS[name], "--json")
        assert again.status == 0 or again.code == ALREADY_DONE.get(name), again
        machine.ok("verify")


def kills(scene, count):
    """Half of the kills come at a random moment, and half just before a random step that leaves a trace."""
    chance, tally = random.Random(count), Counter()
    lasts = {}
    for name, command in COMMANDS.items():
        scene.reset()
        scene.machine.ok(*command)
        scene.reset()
        began = time.monotonic()
        lasts[name] = (_fork(scene, command), time.monotonic() - began)
    while tally.total() < count:
        name = list(COMMANDS)[tally.total() % len(COMMANDS)]
        steps, seconds = lasts[name]
        when = {"step": chance.randrange(steps)} if chance.random() < 0.5 else {"delay": chance.uniform(1e-4, seconds)}
        scene.reset()
        if _fork(scene, COMMANDS[name], **when) is None:
            print("killed", name, when, flush=True)
            tally[name] += 1
            scene.check_recovers(name)


def _fork(scene, command, step=-1, delay=0):
    """The number of steps that the command took, or None if it was killed."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return None if status < 0 else status
    taken, run = 0, SQLite._run

    def count():
        nonlocal taken
        if taken == step:
            os.kill(os.getpid(), signal.SIGKILL)
        taken += 1

    SQLite._run = lambda self, sql, values: (sql == "COMMIT" and count(), run(self, sql, values))[1]
    sys.addaudithook(lambda event, _: event in ("os.rename", "os.link", "os.mkdir", "os.remove") and count())
    # With no handler, the alarm ends the process on the spot, as a kill does.
    signal.setitimer(signal.ITIMER_REAL, delay)
    try:
        scene.machine.cli(*command)
    finally:
        os._exit(min(taken, 255))


def full_disk(scene, count):
    chance, filler = random.Random(count), scene.machine.root.parent / "filler"
    for number in range(count):
        name = list(COMMANDS)[number % len(COMMANDS)]
        scene.reset()
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        os.truncate(filler, filler.stat().st_size - 4096 * chance.randrange(100))
        outcome = scene.machine.cli(*COMMANDS[name], "--json")
        filler.unlink()
        print("failed" if outcome.status else "fitted", name, flush=True)
        assert outcome.status == 0 or "room" in outcome.json["error"]["fix"], outcome
        scene.check_recovers(name)


if __name__ == "__main__":
    fault, count, root, spare = sys.argv[1:]
    {"kills": kills, "full_disk": full_disk}[fault](Scene(Path(root), Path(spare)), int(count))
