"""Time and memory of search on a large catalogue, beside bm25s.

    python benchmarks/search_speed.py DATA HOME [--skills 57000] [--peer]

HOME is filled once, by repeating the skills of DATA with changed names and bytes and signing an approval of each. They
skip analysis, which search never runs. Every search goes through the checks of a load.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path

from search_data import read_queries, read_skills

from skillvisor.delivery.search import search
from skillvisor.delivery.workspace import Workspace
from skillvisor.registry import catalogue, store
from skillvisor.router.profile import Skill
from skillvisor.skill.bundle import make_bundle
from skillvisor.state import keyring
from skillvisor.state.home import Home
from skillvisor.trust.statements import Approval, sign

# The peak is read by the process itself: the figure that a parent gets includes the parent's own at the fork.
BUILD = """
from skillvisor.delivery.search_index import rebuild
from skillvisor.state.home import Home
rebuild(Home())
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def repeated(skills: list[Skill], total: int) -> Iterator[Skill]:
    def copy(skill: Skill, number: int) -> Skill:
        name = f"{skill.name}-{number}"
        text = re.sub(r"(?m)^name:.*", f"name: {json.dumps(name)}", skill.text, count=1)
        return skill._replace(
            id=f"{skill.id}-{number}", name=name, text=f"{text}\nThis is repetition {number} of it.\n"
        )

    return islice((copy(skill, number) for number in count() for skill in skills), total)


def fill(home: Home, skills: Iterator[Skill]) -> None:
    signer, now = keyring.identity(home).signer, home.now()
    with home.db.transaction():
        for skill in skills:
            bundle, skill_id = make_bundle({"SKILL.md": skill.text.encode()}), f"gh:{skill.id}"
            store.put(home, bundle)
            urn = f"urn:local:skill:benchmark/{skill.key}@{bundle.digest}"
            facts = skill_id, bundle.digest, skill.name, skill.description, urn, "approved", "L0"
            version = catalogue.submit(home, catalogue.Version(*facts, "", "", "", "benchmark", now, now), "{}")
            approval = Approval(skill_id, bundle.digest, urn, issuer=signer.keyid, risk="L0", issued_at=now)
            catalogue.put_approval(home, version, signer.keyid, now, sign(signer, approval))


def report(label: str, action: Callable[[str], object], texts: list[str]) -> None:
    times = []
    for text in texts:
        start = time.perf_counter()
        action(text)
        times.append((time.perf_counter() - start) * 1000)
    print(f"{label}: median {statistics.median(times):.1f} ms, p95 {statistics.quantiles(times, n=20)[-1]:.1f} ms")


def measure_build(home: Home) -> None:
    start, before = time.perf_counter(), os.times()
    peak = int(subprocess.run([sys.executable, "-c", BUILD], check=True, stdout=subprocess.PIPE).stdout) / 1000
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    size = sum(path.stat().st_size for path in Path(home.path, "search").rglob("*")) / 1e6
    print(f"index build: {seconds:.1f} s ({cpu:.1f} CPU-s), peak {peak:.0f} MB, {size:.0f} MB on disk")


def measure_peer(skills: Iterator[Skill], texts: list[str]) -> None:
    import bm25s

    corpus, engine, start = [skill.text for skill in skills], bm25s.BM25(), time.perf_counter()
    engine.index(bm25s.tokenize(corpus, show_progress=False), show_progress=False)
    print(f"bm25s index build, from text in memory: {time.perf_counter() - start:.1f} s")
    report(
        "bm25s, warm, with no checks",
        lambda text: engine.retrieve(bm25s.tokenize(text, show_progress=False), show_progress=False),
        texts,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("home", type=Path)
    parser.add_argument("--skills", type=int, default=57_000)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    home, skills = Home(arguments.home), read_skills(arguments.data)
    os.environ["SKILLVISOR_HOME"] = home.path
    if not catalogue.last_change(home):
        fill(home, repeated(skills, arguments.skills))
    print(f"{catalogue.last_change(home):,} skills")
    measure_build(home)
    texts = [query.text for query in read_queries(arguments.data, "held-out")]
    search(Workspace(home, home.path), "warm up")
    report("warm", lambda text: search(Workspace(home, home.path), text), texts)
    command = [str(Path(sys.executable).with_name("skillvisor")), "search", "--json", "--"]
    report(
        "whole process",
        lambda text: subprocess.run([*command, text], check=True, stdout=subprocess.DEVNULL, cwd=home.path),
        texts[::8],
    )
    if arguments.peer:
        measure_peer(repeated(skills, arguments.skills), texts)


if __name__ == "__main__":
    main()
