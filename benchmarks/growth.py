"""How each command grows: with the skills in the home, with a log of a million events, and with a lock of 1,000.

    python benchmarks/growth.py --corpus FILE --keep FOLDER [--parts skills log lock]

No peer has these commands. The filled homes are kept in `--keep` for the next run.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import SKILLVISOR, Timing, User, filled, in_turns, write_catalogue

from skillvisor import Skillvisor
from skillvisor.audit.log import Event, append
from skillvisor.state.home import Home

EXAMPLE = Path(__file__).absolute().parents[1] / "examples/skills/commit-message"
NAME, TASK = str(EXAMPLE), "write a message for my staged change"
APPROVE = ("--yes", "--accept-findings")
# The command line, and the same through Python where it has a method.
CASES: dict[tuple[str, ...], Callable[[Skillvisor], object] | None] = {
    ("add", NAME, "--yes", "--install"): lambda visor: visor.add(NAME, yes=True),
    ("why", NAME): lambda visor: visor.why(NAME),
    ("search", TASK): lambda visor: visor.search(TASK),
    ("prompt",): lambda visor: visor.prompt(),
    ("update", NAME): lambda visor: visor.update(NAME),
    ("diff", NAME): lambda visor: visor.diff(NAME),
    ("impact", NAME): lambda visor: visor.impact(NAME),
    ("log", "-n", "10"): None,
}


def timed(user: User, *command: str, rounds: int = 3) -> Timing:
    run = partial(user.run, SKILLVISOR, *command, allowed=(0, 3))
    return in_turns([run], rounds)[0] if rounds > 1 else run()


def warm(call: Callable[[], object]) -> str:
    def once() -> Timing:
        began = time.perf_counter()
        call()
        return Timing((time.perf_counter() - began) * 1000, 0)

    return f"; {in_turns([once], 5)[0].milliseconds:.1f} ms warm"


def with_skills(arguments: argparse.Namespace, scratch: Path) -> None:
    users = [filled(User(arguments.keep / str(size)), arguments.corpus, size) for size in arguments.sizes]
    print(f"| Command | {' | '.join(f'{size:,} skills' for size in arguments.sizes)} |\n|---|{'---|' * len(users)}")
    print(f"| `add --all` of them | {' | '.join((user.folder / 'filled').read_text() for user in users)} |")
    for command, call in CASES.items():
        cells = []
        for user in users:
            with Skillvisor(user.home, user.project) as visor:
                cells.append(f"{timed(user, *command)}{warm(partial(call, visor)) if call else ''}")
        print(f"| `{command[0]}` | {' | '.join(cells)} |", flush=True)
    for command in (("quarantine", NAME), ("release", NAME), ("remove", NAME), ("list",), ("verify",)):
        print(f"| `{command[0]}` | {' | '.join(str(timed(user, *command, rounds=1)) for user in users)} |", flush=True)


def with_a_long_log(arguments: argparse.Namespace, scratch: Path) -> None:
    user = User(scratch / "log")
    user.run(SKILLVISOR, "add", NAME, "--yes")
    home = Home(user.home)
    for batch in range(1000):
        facts = {"actor": "someone", "door": "cli", "session": f"session-{batch}", "decision_id": "0" * 24}
        append(home, *[Event("skill.loaded", f"gh:acme/skills/s{batch}", f"sha256:{batch:064x}", facts)] * 1000)
    home.close()
    print("\n| With a million events | |\n|---|---|")
    for command in (("load", NAME), ("impact", NAME), ("log", "-n", "10"), ("log", "--type", "admitted")):
        print(f"| `{' '.join(command).replace(NAME, 'REF')}` | {timed(user, *command)} |", flush=True)
    for command in (("log", "--json"), ("verify",)):
        print(f"| `{' '.join(command)}` | {timed(user, *command, rounds=1)} |", flush=True)


def with_a_large_lock(arguments: argparse.Namespace, scratch: Path) -> None:
    author, teammate = User(scratch / "author"), User(scratch / "teammate")
    (author.project / ".atskills").mkdir()
    write_catalogue(arguments.corpus, author.project / "skills", 1000)
    rows = {"add --all": timed(author, "add", "./skills", "--all", *APPROVE, rounds=1)}
    shutil.copytree(author.project, teammate.project, dirs_exist_ok=True)
    team = subprocess.check_output([SKILLVISOR, "trust", "team", "--json"], cwd=author.project, env=author.environment)
    teammate.environment["SKILLVISOR_SIGNERS_FINGERPRINT"] = json.loads(team)["fingerprint"]
    rows["restore, into a new home"] = timed(teammate, "restore", rounds=1)
    rows["restore, again"] = timed(teammate, "restore", rounds=1)
    rows["verify"] = timed(teammate, "verify", rounds=1)
    rows["add, of one more"] = timed(author, "add", NAME, "--yes", rounds=1)
    rows["load"] = timed(author, "load", NAME)
    print("\n| With a lock of 1,000 skills | |\n|---|---|", *(f"| {k} | {v} |" for k, v in rows.items()), sep="\n")


PARTS = {"skills": with_skills, "log": with_a_long_log, "lock": with_a_large_lock}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("corpus", "keep"):
        parser.add_argument(f"--{option}", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 5700, 57000])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            PARTS[part](arguments, Path(scratch))


if __name__ == "__main__":
    main()
