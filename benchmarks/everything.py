"""Runs every benchmark of speed and memory, one after another, with loopback only. It takes about an hour.

    python benchmarks/everything.py INPUTS.toml [NAME...]

INPUTS.toml says where the inputs and the peers are. Relative paths start from that file.

    data = "data"                    # holds skills.jsonl.xz and queries.jsonl
    keep = "homes"                   # where the filled homes stay between runs
    vendors = ["NVIDIA/skills"]      # whole repositories of skills, as folders
    repositories = ["skills.git"]    # git repositories to draw a developer's skills from
    collection = "eighteen"          # a folder of skills, one of them named by `skill`
    skill = "pdf"
    large = "gstack"                 # one very large skill
    node = "bin/node"
    skills = "bin/skills"
    srt = "bin/srt"
    apm = "bin/apm"
    cisco = "bin/skill-scanner"
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).absolute().parent
BENCHMARKS = {
    "delivery": "delivery.py --corpus {corpus} --collection {collection} --skill {skill} --large {large}"
    " --node {node} --skills {skills} --apm {apm} --keep {keep}",
    "hooks": "hooks.py --user {largest} --corpus {corpus} --node {node} --skills {skills}",
    "search": "search_speed.py {data} {largest} --peer",
    "scan": "scan.py speed {vendors} --cisco {cisco}",
    "inventory": "inventory.py {repositories} --rounds 3",
    "run": "run.py --srt {srt} --node {node} --case {small} {collection}",
    "runtime": "runtime.py",
    "server": "server.py",
    "revocation": "fleet.py revoke",
    "publishing": "fleet.py scale --home {largest_home}",
    "assurance": "assurance.py {corpus}",
    "growth": "growth.py --corpus {corpus} --keep {keep}",
}
LOOPBACK_ONLY = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


def read_inputs(file: Path) -> dict[str, list[str]]:
    given = tomllib.loads(file.read_text())
    skill = given.pop("skill")
    paths = {
        name: [file.parent / path for path in (value if isinstance(value, list) else [value])]
        for name, value in given.items()
    }
    (data,), (keep,), (collection,) = paths["data"], paths["keep"], paths["collection"]
    paths |= {"corpus": [data / "skills.jsonl.xz"], "small": [collection / skill]}
    paths |= {"largest": [keep / "57000"], "largest_home": [keep / "57000/state"]}
    return {f"{{{name}}}": list(map(str, values)) for name, values in paths.items()} | {"{skill}": [skill]}


def main() -> int:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= BENCHMARKS.keys():
        sys.exit(f"{__doc__}\nThe names are {', '.join(BENCHMARKS)}.")
    inputs, failed = read_inputs(Path(sys.argv[1]).absolute()), 0
    environment = os.environ | {"PYTHONPATH": str(HERE.parent), "PYTHONUNBUFFERED": "1"}
    for name in sys.argv[2:] or BENCHMARKS:
        script, *words = BENCHMARKS[name].split()
        print(f"\n## {name}\n", flush=True)
        arguments = [value for word in words for value in inputs.get(word, [word])]
        failed |= subprocess.call([*LOOPBACK_ONLY, sys.executable, HERE / script, *arguments], env=environment)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
