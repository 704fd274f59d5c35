"""Times `load` and `add` beside the `skills` CLI and APM. Start it with loopback only:

    unshare -n python benchmarks/delivery.py --corpus FILE --collection FOLDER --skill NAME --large FOLDER \\
        --node PATH --skills PATH --apm PATH --keep FOLDER

`--collection` holds skill folders, one of which is `--skill`. The filled homes are kept in `--keep` for the next run.
"""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import SKILLVISOR, Timing, User, filled, in_turns

from skillvisor import Skillvisor

APPROVE = ("--yes", "--accept-findings")


def time_loads(arguments: argparse.Namespace, source: Path, scratch: Path) -> None:
    skill = str(source / "skills" / arguments.skill)
    users = {size: filled(User(arguments.keep / str(size)), arguments.corpus, size) for size in arguments.sizes}
    for user in users.values():
        user.run(SKILLVISOR, "add", skill, *APPROVE, "--global")
    peer = User(scratch / "peer", arguments.node)
    use = partial(peer.run, arguments.skills, "use", source, "--skill", arguments.skill)
    theirs, *ours = in_turns([use, *(partial(user.run, SKILLVISOR, "load", skill) for user in users.values())], 40)
    warm = time_warm([Skillvisor(user.home, user.project) for user in users.values()], skill)
    print("| Skills in the home | `load` | `skills use` | Ratio | Warm `load` in Python |\n|---|---|---|---|---|")
    for size, timing, milliseconds in zip(users, ours, warm, strict=True):
        print(f"| {size:,} | {timing} | {theirs} | {ratio(theirs, timing)} | {milliseconds:.2f} ms |")
    for user in users.values():
        user.run(SKILLVISOR, "remove", skill, "--global")


def time_warm(homes: list[Skillvisor], skill: str) -> list[float]:
    def once(home: Skillvisor) -> float:
        began = time.perf_counter()
        home.load(skill)
        return (time.perf_counter() - began) * 1000

    medians = [statistics.median(runs) for runs in zip(*([*map(once, homes)] for _ in range(1000)), strict=True)]
    for home in homes:
        home.home.close()
    return medians


def time_adds(arguments: argparse.Namespace, source: Path, scratch: Path) -> None:
    numbers = itertools.count()

    def afresh(*command: str | Path, allowed: tuple[int, ...] = (0,)) -> Callable[[], Timing]:
        """Each run is a new user's first, in a new project."""

        def run() -> Timing:
            user = User(scratch / f"user{next(numbers)}", arguments.node)
            (user.project / ".atskills").mkdir()
            return user.run(*command, allowed=allowed)

        return run

    name, folders = arguments.skill, sorted((source / "skills").iterdir())
    into_agent = ("-a", "claude-code", "-y")
    add_all = afresh(SKILLVISOR, "add", source, "--all", *APPROVE)
    cases = {
        "One skill from a `file://` repository; `skills add`": (
            afresh(SKILLVISOR, "add", f"git+{source.as_uri()}#skills/{name}", *APPROVE),
            afresh(arguments.skills, "add", source.as_uri(), "--skill", name, *into_agent),
        ),
        f"{describe(folders)} from a folder; `skills add`": (
            add_all,
            afresh(arguments.skills, "add", source, "--skill", "*", *into_agent),
        ),
        "The same; `apm install`": (add_all, afresh(arguments.apm, "install", *folders, "--target", "claude")),
    }
    print("\n| Work and peer | `add` | Peer | Ratio |\n|---|---|---|---|")
    for label, contenders in cases.items():
        ours, theirs = in_turns(contenders, 7)
        print(f"| {label} | {ours} | {theirs} | {ratio(theirs, ours)} |")


def time_large(arguments: argparse.Namespace, scratch: Path) -> None:
    user = User(scratch / "large", arguments.node)
    scanned = subprocess.run([SKILLVISOR, "scan", arguments.large, "--json"], capture_output=True, check=False).stdout
    waivers = {f"--waive={finding['rule']}" for finding in json.loads(scanned)["skills"][0]["findings"]}
    added = user.run(SKILLVISOR, "add", arguments.large, *APPROVE, *waivers, "--reason", "a benchmark")
    use = partial(user.run, arguments.skills, "use", arguments.large)
    ours, theirs = in_turns([partial(user.run, SKILLVISOR, "load", arguments.large), use], 10)
    print(f"\n{describe([arguments.large])}: `add` {added}; `load` {ours}; `skills use` {theirs}.")


def describe(folders: list[Path]) -> str:
    sizes = [path.stat().st_size for folder in folders for path in folder.rglob("*") if path.is_file()]
    return f"{len(folders)} skill(s), {len(sizes):,} files, {sum(sizes) / 1e6:.1f} MB"


def ratio(theirs: Timing, ours: Timing) -> str:
    return f"{theirs.milliseconds / ours.milliseconds:.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("corpus", "collection", "large", "node", "skills", "apm", "keep"):
        parser.add_argument(f"--{option}", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--skill", required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 5700, 57000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        source = shutil.copytree(arguments.collection, scratch / "source/skills").parent
        identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
        for command in (("init", "-q"), ("add", "-A"), (*identity, "commit", "-qm", "Add skills"), ("gc", "-q")):
            subprocess.run(["git", *command], cwd=source, check=True)
        time_loads(arguments, source, scratch)
        time_adds(arguments, source, scratch)
        time_large(arguments, scratch)


if __name__ == "__main__":
    main()
