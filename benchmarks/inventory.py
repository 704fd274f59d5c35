"""`inventory`, `adopt` and `adopt --undo` on a scratch home with real skills, beside `skills list`.

python benchmarks/inventory.py REPOSITORIES [--sizes 150 500] [--node NODE --skills SKILLS]

REPOSITORIES holds git repositories of skills as OWNER/NAME.git. The skills are a random sample, with all their files.
"""

import argparse
import io
import json
import os
import random
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from harness import SKILLVISOR, User, in_turns

from skillvisor.agents.adoption.moving import fingerprint

FOLDERS = (".claude/skills", ".claude/skills", ".agents/skills", ".gemini/skills")


def every_skill(repositories: Path) -> list[tuple[Path, str]]:
    skills = []
    for repository in sorted(repositories.glob("*/*.git")):
        listing = subprocess.check_output(["git", "-C", repository, "ls-tree", "-rz", "HEAD"], text=True)
        files = (line.split("\t", 1)[1] for line in listing.split("\0") if line.startswith("100"))
        skills += [(repository, path.removesuffix("/SKILL.md")) for path in files if path.endswith("/SKILL.md")]
    return skills


def furnish(home: Path, skills: list[tuple[Path, str]], size: int, seed: int) -> None:
    by_name = {Path(path).name: (repository, path) for repository, path in skills}
    for number, name in enumerate(random.Random(seed).sample(sorted(by_name), size)):
        repository, path = by_name[name]
        archive = subprocess.check_output(["git", "-C", repository, "archive", f"HEAD:{path}"])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(home / FOLDERS[number % len(FOLDERS)] / name, filter="tar")


def result_of(user: User, *arguments: str) -> dict:
    command = [SKILLVISOR, *arguments, "--json"]
    return json.loads(
        subprocess.run(command, cwd=user.project, env=user.environment, capture_output=True, check=False).stdout
    )


def measure(user: User, peer: list[Path], rounds: int) -> None:
    home = Path(user.environment["HOME"])
    before, taken = fingerprint(str(home)), result_of(user, "inventory")
    megabytes = sum(skill["size"] for skill in taken["skills"]) / 1e6
    print(f"{len(taken['skills'])} skills, {megabytes:.0f} MB, {taken['resident_tokens']:,} resident tokens")
    commands = {"inventory": [SKILLVISOR, "inventory"]} | ({"skills list": [*peer, "list", "-g"]} if peer else {})
    timings = in_turns([partial(user.run, *command) for command in commands.values()], rounds)
    for name, timing in zip(commands, timings, strict=True):
        print(f"  {name}: {timing}")
    print(f"  adopt: {user.run(SKILLVISOR, 'adopt', '--yes', allowed=(0, 3))}")
    after = result_of(user, "inventory")
    approved = sum(skill["approval"] == "approved" for skill in after["skills"])
    print(f"  left in the folders: {approved} approved, {len(after['skills']) - approved} not approved")
    print(f"  resident tokens then: {after['resident_tokens']:,}")
    print(f"  undo: {user.run(SKILLVISOR, 'adopt', '--undo')}")
    if fingerprint(str(home)) != before:
        raise SystemExit("The home is not as it was.")
    print("  the home is byte-identical")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[150, 500])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--node", type=Path)
    parser.add_argument("--skills", type=Path, help="the program of the npm package `skills`")
    options = parser.parse_args()
    skills = every_skill(options.repositories)
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            user = User(Path(os.path.realpath(folder)), options.node)
            furnish(Path(user.environment["HOME"]), skills, size, options.seed)
            measure(user, [options.skills] if options.skills else [], options.rounds)


if __name__ == "__main__":
    main()
