"""What the benchmarks share: the corpus, scratch users, and timing whole processes in turns."""

import json
import lzma
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

SKILLVISOR = str(Path(sys.executable).with_name("skillvisor"))


class Timing(NamedTuple):
    milliseconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.milliseconds:,.0f} ms, {self.megabytes:.0f} MB"


class User:
    """A scratch HOME and an empty environment, for us and for a peer alike."""

    def __init__(self, folder: Path, node: Path | None = None, **variables: str) -> None:
        self.folder = folder
        self.home = folder / "state"
        self.project = folder / "project"
        for path in (folder / "home", self.project):
            path.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "HOME": str(folder / "home"),
            "SKILLVISOR_HOME": str(self.home),
            "PATH": os.pathsep.join([*([str(node.parent)] if node else []), "/usr/local/bin", "/usr/bin", "/bin"]),
            "DISABLE_TELEMETRY": "1",
            "DO_NOT_TRACK": "1",
            "APM_E2E_TESTS": "1",
            **variables,
        }

    def run(self, *command: str | Path, allowed: Sequence[int] = (0,)) -> Timing:
        """Memory is that of the largest process. GNU time reports it, since a child of ours would inherit our peak."""
        peak, errors = self.folder / "peak", self.folder / "errors"
        with errors.open("wb") as stderr:
            began = time.perf_counter()
            status = subprocess.call(
                ["/usr/bin/time", "-qf", "%M", "-o", peak, *command],
                cwd=self.project,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
            )
            elapsed = time.perf_counter() - began
        if status not in allowed:
            sys.exit(f"{' '.join(map(str, command))} ended with {status}:\n{errors.read_text()[-2000:]}")
        return Timing(elapsed * 1000, int(peak.read_text()) / 1024)


def in_turns(contenders: Sequence[Callable[[], Timing]], rounds: int) -> list[Timing]:
    """The median of each. They take turns, so that all see the same load; a first round only fills the caches."""
    results = [[contender() for contender in contenders] for _ in range(rounds + 1)][1:]
    return [Timing(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*results, strict=True)]


def corpus(path: Path) -> Iterator[tuple[str, str]]:
    """The id (owner/repo/path) and text of each skill in a JSON Lines file compressed with xz."""
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        for skill in map(json.loads, lines):
            yield skill["id"], skill["text"]


def write_catalogue(path: Path, folder: Path, size: int) -> Path:
    """`size` skill folders: the corpus, repeated with changed names and bytes as often as it takes."""
    skills = list(corpus(path))
    for number in range(size):
        repeat, (skill_id, text) = number // len(skills), skills[number % len(skills)]
        if repeat:
            text = text.replace("\nname: ", f"\nname: r{repeat}-", 1) + f"\nEdition {repeat}.\n"
        target = folder / str(repeat) / f"{number}-{skill_id.rpartition('/')[2]}"
        target.mkdir(parents=True)
        (target / "SKILL.md").write_bytes(text.encode())
    return folder


def filled(user: User, path: Path, size: int) -> User:
    """Give the user `size` skills through `add --all`, unless an earlier run has. Blocked ones stay candidates."""
    if not (user.folder / "filled").exists():
        source = write_catalogue(path, user.folder / "catalogue", size)
        timing = user.run(SKILLVISOR, "add", source, "--all", "--yes", "--accept-findings", "--global", allowed=(0, 3))
        (user.folder / "filled").write_text(str(timing))
    return user
