"""Times `skillvisor run REF -- true`, verification and log included, beside `srt true`.

Both get a scratch home and an empty environment. Start it with loopback only:

    unshare -n sh -c 'ip link set lo up && python benchmarks/run.py --srt PATH --node PATH --case SKILL PROJECT'
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SRT_SETTINGS = {
    "network": {"allowedDomains": [], "deniedDomains": []},
    "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
}


def measure(command: list[str], folder: Path, environment: dict[str, str]) -> tuple[float, float]:
    """The wall-clock milliseconds and the peak megabytes of one run."""
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}")
    return elapsed * 1000, usage.ru_maxrss / 1024


def compare(skill: Path, original: Path, arguments: argparse.Namespace, scratch: Path) -> str:
    project = shutil.copytree(original, scratch / "project", symlinks=True)
    (scratch / "home").mkdir()
    (scratch / "srt.json").write_text(json.dumps(SRT_SETTINGS))
    environment = {
        "HOME": str(scratch / "home"),
        "SKILLVISOR_HOME": str(scratch / "state"),
        "PATH": f"{arguments.node.parent}:/usr/local/bin:/usr/bin:/bin",
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
        "DISABLE_TELEMETRY": "1",
        "DO_NOT_TRACK": "1",
    }
    ours = str(Path(sys.executable).with_name("skillvisor"))
    add = [ours, "add", str(skill), "--yes", "--accept-findings", "--global"]
    subprocess.run(add, cwd=project, env=environment, check=True, capture_output=True)
    commands = [
        [ours, "run", str(skill), "--", "true"],
        [str(arguments.srt), "--settings", str(scratch / "srt.json"), "true"],
    ]
    # In turns, so that both see the same load. The first round fills the caches.
    rounds = [[measure(command, project, environment) for command in commands] for _ in range(arguments.rounds + 1)][1:]
    (our_ms, our_mb), (srt_ms, srt_mb) = (
        map(statistics.median, zip(*runs, strict=True)) for runs in zip(*rounds, strict=True)
    )
    return (
        f"| {skill.name}, {count_files(skill):,} files | {count_files(project):,} files "
        f"| {our_ms:.0f} ms, {our_mb:.0f} MB | {srt_ms:.0f} ms, {srt_mb:.0f} MB | {srt_ms / our_ms:.1f}x |"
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
