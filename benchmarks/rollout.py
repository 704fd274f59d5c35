"""Token costs by the number of skills, and how often the analysis is right on trials with a known effect.

    python -m benchmarks.rollout tokens CORPUS.jsonl.xz TOKENIZER.json FOLDER
    python -m benchmarks.rollout coverage

The first counts, with a real tokenizer, the text that the product gives a model. It needs no model.
"""

import argparse
import json
import statistics
import subprocess
from contextlib import closing
from pathlib import Path
from random import Random

from benchmarks.harness import SKILLVISOR, User, filled
from skillvisor.delivery import frame
from skillvisor.delivery.load import load
from skillvisor.delivery.resident import HEADER
from skillvisor.delivery.workspace import Workspace
from skillvisor.registry import catalogue
from skillvisor.rollout.experiment.analysis import compare
from skillvisor.rollout.experiment.lab import resident_rows
from skillvisor.skill import ids
from skillvisor.state.home import Home
from tests.rollout.simulation import BASELINE, PLAN, in_pairs, simulate

SIZES, TURNS, LOADS = (10, 100, 1000, 2709), 20, 2


def over_mcp(user: User, requests: list[tuple[str, dict[str, object]]]) -> list[dict[str, object]]:
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
    options = {"cwd": user.project, "env": user.environment, "text": True}
    answers = []
    with subprocess.Popen([SKILLVISOR, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as server:
        for number, (method, parameters) in enumerate([("initialize", hello), *requests]):
            message = {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}
            print(json.dumps(message), file=server.stdin, flush=True)
            answers.append(json.loads(server.stdout.readline())["result"])
            if not number:
                print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=server.stdin, flush=True)
    return answers


def tokens(corpus: Path, tokenizer_file: Path, folder: Path) -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(tokenizer_file)).compile()

    def count(text: str) -> int:
        return len(tokenizer.encode(text).ids)

    user = filled(User(folder.resolve()), corpus, SIZES[-1])
    (user.home / "config.toml").write_text(f"[resident]\nbudget_tokens = {10**9}\n")
    with closing(Home(user.home)) as home:
        workspace = Workspace(home, user.project, is_global=True)
        versions = Random(1).sample(list(catalogue.below(home)), SIZES[-1])
        rows = resident_rows(workspace, [version.id for version in versions])
        sample = [version for version in versions if version.id in rows][:100]
        loaded = load(workspace, [ids.as_reference(version.id) for version in sample]).skills
    searches = [("tools/call", {"name": "search_skills", "arguments": {"query": one.description}}) for one in sample]
    hello, listed, *found = over_mcp(user, [("tools/list", {}), *searches])
    tools = [{name: tool[name] for name in ("name", "description", "inputSchema")} for tool in listed["tools"]]
    standing = count(hello.get("instructions", "")) + count(json.dumps(tools, separators=(",", ":")))
    search = statistics.fmean(count(answer["content"][0]["text"]) for answer in found)
    framing = statistics.fmean(count(frame.render_skill(skill)) - count(skill.body) for skill in loaded)
    on_demand = TURNS * standing + LOADS * (search + framing)
    print(f"On demand: {standing} tokens a turn; {search:.0f} for a search and {framing:.0f} for a frame.\n")
    print("| Skills | Resident | Tokens a turn | Without paths | A session | On demand | Break-even, loads a turn |")
    print("|---|---|---|---|---|---|---|")
    for size in SIZES:
        lines = [rows[version.id] for version in versions[:size] if version.id in rows]
        whole = count("\n".join([HEADER, *lines]))
        bare = count("\n".join(line.rpartition(" (")[0] for line in lines))
        even = (bare - standing) / (search + framing)
        print(
            f"| {size:,} | {len(lines):,} | {whole:,} | {bare:,} | {TURNS * bare:,} | {on_demand:,.0f} | {even:.1f} |"
        )


def coverage(runs: int) -> None:
    print("| Tasks | Pairs | True effect | Effect covered | Cost ratio covered | Judged non-inferior and cheaper |")
    print("|---|---|---|---|---|---|")
    for tasks, repeats, effect in (
        (8, 20, 0),
        (25, 16, 0),
        (25, 16, -PLAN.criteria.margin),
        (25, 16, -0.2),
        (100, 4, 0),
    ):
        found = [compare(PLAN, in_pairs(simulate(seed, effect, 0.5, tasks, repeats))) for seed in range(runs)]
        ratio = 0.5 * BASELINE / (BASELINE + effect)
        shares = (
            statistics.fmean(gain.low <= effect <= gain.high for gain, _ in found),
            statistics.fmean(cost.low <= ratio <= cost.high for _, cost in found),
            statistics.fmean(gain.low > -PLAN.criteria.margin and cost.high < 1 for gain, cost in found),
        )
        print(f"| {tasks} | {tasks * repeats} | {effect:+.2f} | " + " | ".join(f"{one:.1%}" for one in shares) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    counting, simulating = commands.add_parser("tokens"), commands.add_parser("coverage")
    for name in ("corpus", "tokenizer", "folder"):
        counting.add_argument(name, type=Path)
    counting.set_defaults(run=lambda given: tokens(given.corpus, given.tokenizer, given.folder))
    simulating.add_argument("--runs", type=int, default=1000)
    simulating.set_defaults(run=lambda given: coverage(given.runs))
    given = parser.parse_args()
    given.run(given)


if __name__ == "__main__":
    main()
