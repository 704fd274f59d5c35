"""Times `skillvisor run REF -- true`, verification and log included, beside `srt true`.

Both get a scratch home and an empty environment. Start it with loopback only:

    unshare -n sh -c 'ip link set lo up && python benchmarks/run.py --srt PATH --node PATH --case SKILL PROJECT'
"""

import argparse
import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from harness import SKILLVISOR, User, in_turns

SRT_SETTINGS = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
}


def compare(skill: Path, original: Path, arguments: argparse.Namespace, scratch: Path) -> str:
    user = User(scratch, arguments.node)
    shutil.copytree(original, user.project, symlinks=True, dirs_exist_ok=True)
    (scratch / "srt.json").write_text(json.dumps(SRT_SETTINGS))
    user.run(SKILLVISOR, "add", skill, "--yes", "--accept-findings", "--global")
    contenders = [
        partial(user.run, SKILLVISOR, "run", skill, "--", "true"),
        partial(user.run, arguments.srt, "--settings", scratch / "srt.json", "true"),
    ]
    ours, theirs = in_turns(contenders, arguments.rounds)
    return (
        f"| {skill.name}, {count_files(skill):,} files | {count_files(user.project):,} files "
        f"| {ours} | {theirs} | {theirs.milliseconds / ours.milliseconds:.1f}x |"
    )


def count_files(folder: Path) -> int:
    return sum(len(names) for _, _, names in os.walk(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--srt", type=Path, required=True, help="the srt program")
    parser.add_argument("--node", type=Path, required=True, help="the node program that runs it")
    parser.add_argument("--case", type=Path, nargs=2, action="append", required=True, metavar=("SKILL", "PROJECT"))
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    print("| Skill | Project | `skillvisor run` | `srt` | Ratio |\n|---|---|---|---|---|", flush=True)
    for skill, project in arguments.case:
        with tempfile.TemporaryDirectory() as scratch:
            print(compare(skill.resolve(), project, arguments, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
