"""Time and memory of search on a large catalogue, beside bm25s.

    python benchmarks/search_speed.py DATA FOLDER [--skills 57000] [--peer]

FOLDER is a scratch user, filled on the first run. Every result of every search goes through the checks of a load.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

from harness import SKILLVISOR, User, corpus, filled
from search_data import read_queries

from skillvisor import Skillvisor


def spread(milliseconds: list[float]) -> str:
    return f"median {statistics.median(milliseconds):.1f} ms, p95 {statistics.quantiles(milliseconds, n=20)[-1]:.1f} ms"


def warm(search: Callable[[str], object], texts: list[str]) -> str:
    """Each text is searched for once, so nothing is answered from a cache."""
    search("warm up")
    times = []
    for text in texts:
        began = time.perf_counter()
        search(text)
        times.append((time.perf_counter() - began) * 1000)
    return spread(times)


def measure_peer(skills: list[str], texts: list[str]) -> None:
    import bm25s

    engine, began = bm25s.BM25(), time.perf_counter()
    engine.index(bm25s.tokenize(skills, show_progress=False), show_progress=False)
    print(f"bm25s, index build from text in memory: {time.perf_counter() - began:.1f} s")

    def search(text: str) -> object:
        return engine.retrieve(bm25s.tokenize(text, show_progress=False), show_progress=False)

    print("bm25s, warm, with no checks:", warm(search, texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--skills", type=int, default=57_000)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    skills = arguments.data / "skills.jsonl.xz"
    user = filled(User(arguments.folder), skills, arguments.skills)
    build = user.run(SKILLVISOR, "search", "--rebuild")
    on_disk = sum(path.stat().st_size for path in (user.home / "search").rglob("*")) / 2**20
    print(f"index build: {build}; {on_disk:.0f} MB on disk")
    texts = [query.text for query in read_queries(arguments.data, "held-out")]
    with Skillvisor(user.home, user.project) as api:
        print("warm, 10 results:", warm(api.search, texts))
    runs = [user.run(SKILLVISOR, "search", "--json", "--", text) for text in texts[::8]]
    print(f"whole process: {spread([run.milliseconds for run in runs])}, {max(run.megabytes for run in runs):.0f} MB")
    if arguments.peer:
        measure_peer(list(islice(cycle(text for _, text in corpus(skills)), arguments.skills)), texts)


if __name__ == "__main__":
    main()
