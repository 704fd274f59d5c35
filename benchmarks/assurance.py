"""How the checks and the gate grow with the number of claims.

python benchmarks/assurance.py CORPUS.jsonl.xz

The source is real prose from the corpus. Each claim restates and quotes twelve words of it, in shuffled order.
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

from harness import SKILLVISOR, User, corpus

from skillvisor.assurance import archive, gate
from skillvisor.assurance.case import Case
from skillvisor.delivery.workspace import Workspace
from skillvisor.state.home import Home

STEPS = (("propose", "--agent=writer"), ("review", "--agent=reviewer"), ("assure",))


def write_article(project: Path, path: Path, size: int) -> None:
    words = (word for _, text in corpus(path) for word in re.findall(r"\b[a-z]{2,}\b", text))
    sentences = [" ".join(islice(words, 12)) + "." for _ in range(size)]
    (project / "source.txt").write_text("\n".join(sentences))
    random.Random(size).shuffle(sentences)
    claims = [
        {"id": f"c{number}", "text": text, "evidence": [{"source": "source", "quote": text}]}
        for number, text in enumerate(sentences)
    ]
    (project / "article.md").write_text("\n\n".join(sentences))
    ledger = {"sources": [{"id": "source", "path": "source.txt"}], "claims": claims}
    (project / "article.md.claims.json").write_text(json.dumps(ledger))


def gate_alone(user: User) -> float:
    """Milliseconds to verify every signed step and decide."""
    workspace = Workspace(Home(user.home), user.project)
    (entry,), times = archive.entries(workspace.home), []
    for _ in range(5):
        began = time.perf_counter()
        history = archive.load(workspace.home, entry.id)
        gate.decide(Case(workspace, history), history.steps[-1].actor)
        times.append(time.perf_counter() - began)
    workspace.home.close()
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1000, 3000, 10000])
    options = parser.parse_args()
    print("| Claims | Gate alone | `propose` | `review` | `assure`: all checks and the gate |\n|---|---|---|---|---|")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            user = User(Path(folder))
            write_article(user.project, options.corpus, size)
            user.run(SKILLVISOR, "artifact", "list")
            # The corpus speaks to agents, so the injection check may object. It has then done all of its work too.
            timings = [
                user.run(
                    SKILLVISOR, "artifact", verb, "article.md", *rest, allowed=(0, 3) if verb == "assure" else (0,)
                )
                for verb, *rest in STEPS
            ]
            print(f"| {size:,} | {gate_alone(user):.1f} ms | {' | '.join(map(str, timings))} |")


if __name__ == "__main__":
    main()
