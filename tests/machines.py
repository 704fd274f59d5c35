"""A user's machine and the repositories that it fetches from, all in scratch folders."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import apsw

from skillvisor import Skillvisor
from skillvisor.cli.app import run


def skill_md(
    name="pdf", body="Fill in the form.", description="Fill in PDF forms. Use when given a PDF form.", more=""
):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\n\n{body}\n"


def write_files(root, files):
    """Text or bytes by path. None deletes the file, a Path makes a link, and text with a #! line is executable."""
    for name, content in files.items():
        path = Path(root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            if isinstance(content, str) and content.startswith("#!"):
                path.chmod(0o755)
    return Path(root)


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def commit_all(folder):
    git(folder, "add", "-Af")
    git(folder, "commit", "-qm", "Change", "--allow-empty")
    return git(folder, "rev-parse", "HEAD")


class Upstream:
    """Real git repositories that `gh:owner/repo` reaches."""

    def __init__(self, root):
        self.root = root

    def path(self, repository="acme/skills"):
        return self.root / f"{repository}.git"

    def push(self, files, repository="acme/skills"):
        """Commit these changes and give the commit."""
        folder = self.path(repository)
        if not folder.exists():
            folder.mkdir(parents=True)
            git(folder, "init", "-qb", "main", "--template=")
            git(folder, "config", "uploadpack.allowFilter", "true")
        return commit_all(write_files(folder, files))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def code(self):
        return self.json["error"]["code"]


class Machine:
    """One user's home, and the folder that their commands run in."""

    def __init__(self, root, cwd=None):
        self.root = root
        self.home = root / "home"
        self.cwd = cwd or root / "project"
        if cwd is None:
            (self.cwd / ".atskills").mkdir(parents=True)
        self.env = {"SKILLVISOR_HOME": str(self.home)}

    @property
    def api(self):
        return Skillvisor(self.home, self.cwd)

    @property
    def atskills(self):
        return self.cwd / ".atskills"

    @property
    def lock(self):
        return self.atskills / "skillvisor.lock"

    def at(self, folder):
        """The same user in another folder."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        return Machine(self.root, Path(folder))

    def cli(self, *arguments):
        """Run a command in this process, with no terminal."""
        streams = {name: io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for name in ("stdin", "stdout", "stderr")}
        with mock.patch.dict(os.environ, self.env), mock.patch.multiple(sys, **streams), contextlib.chdir(self.cwd):
            status = run([str(argument) for argument in arguments])
        out, err = (streams[name].detach().getvalue().decode() for name in ("stdout", "stderr"))
        return Outcome(status, out, err)

    def ok(self, *arguments):
        """The JSON of a command that must succeed."""
        outcome = self.cli(*arguments, "--json")
        assert outcome.status == 0, outcome
        return outcome.json

    def fails(self, *arguments, status=3):
        """The error of a command that must fail."""
        outcome = self.cli(*arguments, "--json")
        assert outcome.status == status, outcome
        return outcome.json["error"]

    def start(self, *arguments, **options):
        """Start a command as a process of its own."""
        command = [sys.executable, "-m", "skillvisor", *map(str, arguments)]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(command, cwd=self.cwd, env=os.environ | self.env, **options)

    def process(self, *arguments):
        with self.start(*arguments) as process:
            out, err = process.communicate()
        return Outcome(process.returncode, out.decode(), err.decode())

    def add(self, *arguments):
        """Approve, and give the first skill's summary."""
        return self.ok("add", *arguments, "--yes")["skills"][0]

    def waivers(self, folder):
        """The options that approve this folder whatever is found in it."""
        findings = self.cli("scan", folder, "--json").json["skills"][0]["findings"]
        return [*(f"--waive={finding['rule']}" for finding in findings), "--reason", "an inert test case"]

    def loaded(self, *arguments):
        return self.ok("load", *arguments)["skills"][0]

    def events(self, *arguments):
        return [json.loads(line) for line in self.cli("log", *arguments, "--json").out.splitlines()]

    def sql(self, statement, *values):
        with contextlib.closing(apsw.Connection(str(self.home / "skillvisor.db"))) as connection:
            return connection.execute(statement, values).fetchall()

    def configure(self, files):
        write_files(self.home, files)

    def clone(self, root, *options):
        """Another user, in a clone of this project."""
        if not (self.cwd / ".git").exists():
            git(self.cwd, "init", "-qb", "main", "--template=")
        commit_all(self.cwd)
        root.mkdir(parents=True, exist_ok=True)
        git(root, "clone", "-q", *options, str(self.cwd), "project")
        return Machine(root, root / "project")

    def trust(self, teammate, *options):
        self.ok("trust", "team", teammate.ok("trust", "team")["fingerprint"], *options)
