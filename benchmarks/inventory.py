"""`inventory`, `adopt` and `adopt --undo` on a scratch home with real skills, beside `skills list`.

python benchmarks/inventory.py REPOSITORY... [--sizes 150 500] [--node NODE --skills SKILLS]

The skills are a random sample from these git repositories, each with all of its files that the repository has.
"""

import argparse
import io
import json
import os
import random
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from harness import SKILLVISOR, User, in_turns

from skillvisor.agents.adoption.moving import fingerprint

FOLDERS = (".claude/skills", ".claude/skills", ".agents/skills", ".gemini/skills")


def every_skill(repositories: list[Path]) -> dict[str, tuple[Path, str]]:
    """One for each folder name."""
    skills = {}
    for repository in repositories:
        for mode, _, path in listing(repository, "HEAD"):
            if mode.startswith("100") and path.endswith("/SKILL.md"):
                skills[Path(path).parent.name] = repository, path.removesuffix("/SKILL.md")
    return skills


def listing(repository: Path, tree: str) -> list[tuple[str, str, str]]:
    lines = subprocess.check_output(["git", "-C", repository, "ls-tree", "-rz", tree], text=True).split("\0")[:-1]
    return [(line[:6], line.split()[2], line.partition("\t")[2]) for line in lines]


def furnish(home: Path, skills: dict[str, tuple[Path, str]], size: int, seed: int) -> None:
    for number, name in enumerate(random.Random(seed).sample(sorted(skills), size)):
        repository, folder = skills[name]
        files = [file for file in listing(repository, f"HEAD:{folder}") if file[0].startswith("100")]
        wanted = "".join(f"{blob}\n" for _, blob, _ in files).encode()
        blobs = io.BytesIO(subprocess.check_output(["git", "-C", repository, "cat-file", "--batch"], input=wanted))
        for mode, _, path in files:
            if (length := blobs.readline().split()[-1]) != b"missing":
                target = home / FOLDERS[number % len(FOLDERS)] / name / path
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(blobs.read(int(length) + 1)[:-1])
                target.chmod(int(mode[-3:], 8))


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
    parser.add_argument("repositories", type=Path, nargs="+")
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
