"""`scan` beside Cisco's scanner and `add --all` beside APM: false alarms, recall, speed and memory.

python benchmarks/scan.py alarms REPOSITORY...
python benchmarks/scan.py recall tests/admission/cases/held_out.toml --cisco PROGRAM
python benchmarks/scan.py speed REPOSITORY... --cisco PROGRAM
python benchmarks/scan.py add SKILLS_FOLDER --apm PROGRAM

Peers run with a scratch HOME, an empty environment and no network.
"""

import argparse
import json
import random
import resource
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path

from harness import SKILLVISOR, Timing, User, in_turns

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.admission.skills import case_files, load_cases
from tests.machines import write_files

OFFLINE = ("unshare", "--map-root-user", "--net")


def ours(user: User, *folders: Path) -> list[dict]:
    report = user.folder / "ours.json"
    user.run("sh", "-c", '"$@" > "$0"', report, SKILLVISOR, "scan", "--json", *folders, allowed=(0, 1, 3))
    return json.loads(report.read_text())["skills"]


def cisco(user: User, program: Path, folder: Path) -> Timing:
    options = ("--recursive", "--format", "json", "--output", user.folder / "cisco.json")
    return user.run(*OFFLINE, program, "scan-all", folder, *options)


def flagged_by_cisco(user: User) -> list[str]:
    results = json.loads((user.folder / "cisco.json").read_text())["results"]
    return [result["skill_path"] for result in results if result["max_severity"] in ("HIGH", "CRITICAL")]


def cpu_seconds(action: Callable[[], Timing]) -> tuple[float, Timing]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timing = action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, timing


def alarms(user: User, options: argparse.Namespace) -> None:
    total: Counter[str] = Counter()
    for folder in options.paths:
        verdicts = Counter(skill["verdict"] for skill in ours(user, folder))
        total += verdicts
        print(f"{folder}: {verdicts.total()} skills, {verdicts['review']} to review, {verdicts['block']} blocked")
    serious, blocked = (total["review"] + total["block"]) / total.total(), total["block"] / total.total()
    print(f"{total.total()} skills: {serious:.1%} high or critical, {blocked:.1%} blocked")


def recall(user: User, options: argparse.Namespace) -> None:
    cases, folder = load_cases(options.paths[0]), user.folder / "cases"
    for number, case in enumerate(cases):
        for side in ("harmful", "harmless"):
            write_files(folder / side / str(number) / "notes", case_files(case, side))
    flagged = {"Skillvisor": [skill["path"] for skill in ours(user, folder) if skill["verdict"] != "pass"]}
    if options.cisco:
        cisco(user, options.cisco, folder)
        flagged["Cisco"] = flagged_by_cisco(user)
    kinds = Counter(case.get("kind", "all") for case in cases)
    for name, paths in flagged.items():
        found = [Path(path).parts[-3:-1] for path in paths]
        caught = Counter(cases[int(number)].get("kind", "all") for side, number in found if side == "harmful")
        print(
            f"{name}: {caught.total()} of {len(cases)} harmful, {len(found) - caught.total()} of {len(cases)} harmless"
        )
        print("  " + ", ".join(f"{kind} {caught[kind]}/{size}" for kind, size in kinds.items()))


def speed(user: User, options: argparse.Namespace) -> None:
    skills = sorted(
        path.parent for folder in options.paths for path in folder.rglob("SKILL.md") if not path.is_symlink()
    )
    sample = user.folder / "sample"
    for number, skill in enumerate(random.Random(0).sample(skills, min(options.sample, len(skills)))):
        shutil.copytree(skill, sample / str(number) / skill.name)
    sizes = {
        skill: sum(path.stat().st_size for path in skill.rglob("*") if path.is_file()) for skill in sample.glob("*/*")
    }
    median = sorted(sizes, key=lambda skill: (sizes[skill], skill))[len(sizes) // 2]
    print(
        f"{len(sizes)} skills, {sum(sizes.values()) / 1e6:.1f} MB; "
        f"the cold scan is of {median.name}, {sizes[median] / 1e3:.0f} kB"
    )
    runs = {
        "cold": (
            lambda: user.run(SKILLVISOR, "scan", median, "--json", allowed=(0, 3)),
            lambda: user.run(*OFFLINE, options.cisco, "scan", median, "--format", "json"),
        ),
        "sample": (
            lambda: user.run(SKILLVISOR, "scan", sample, "--json", allowed=(0, 1, 3)),
            lambda: cisco(user, options.cisco, sample),
        ),
    }
    for name, contenders in runs.items():
        if name == "cold":
            in_turns(contenders, 0)
        (own, own_timing), (peer, peer_timing) = map(cpu_seconds, contenders)
        print(f"{name}: {own:.2f} CPU-s ({own_timing}) against {peer:.2f} CPU-s ({peer_timing}): {peer / own:.1f}x")
    print(f"Cisco rates {len(flagged_by_cisco(user))} of the sample high or critical")
    print(f"Skillvisor: {sum(skill['verdict'] != 'pass' for skill in ours(user, sample))}")


def add(user: User, options: argparse.Namespace) -> None:
    folder, serial = options.paths[0], count()
    skills = sorted(path.parent for path in folder.glob("*/SKILL.md"))

    def fresh() -> User:
        return User(user.folder / str(next(serial)))

    own, peer = in_turns(
        [
            lambda: fresh().run(SKILLVISOR, "add", folder, "--all", "--yes", "--accept-findings"),
            lambda: fresh().run(*OFFLINE, options.apm, "install", *skills, "--target", "claude"),
        ],
        options.rounds,
    )
    print(f"{len(skills)} skills: {own} against APM's {peer}: {peer.milliseconds / own.milliseconds:.1f}x")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (alarms, recall, speed, add)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("paths", nargs="+", type=lambda text: Path(text).resolve())
    parser.add_argument("--cisco", type=Path, help="the skill-scanner program")
    parser.add_argument("--apm", type=Path, help="the apm program")
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[arguments.measure](User(Path(scratch)), arguments)
