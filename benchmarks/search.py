"""How often the router finds the labelled skill, beside bm25s, and whether its confidence can be believed.

python benchmarks/search.py DATA [--part tune] [--model Xenova/all-MiniLM-L6-v2]
"""

import argparse
from pathlib import Path

import bm25s
from search_data import SMALL_SIZES, Query, Trial, paired, read_queries, read_skills, run, small_trials

from skillvisor.router import weights
from skillvisor.router.evaluation import Outcome, Scores, score
from skillvisor.router.model import Model


def with_bm25s(trial: Trial) -> list[Outcome]:
    engine = bm25s.BM25()
    texts = [skill.text for skill in trial.catalogue]
    engine.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
    tokens = bm25s.tokenize([query.text for query in trial.queries], show_progress=False)
    found, _ = engine.retrieve(tokens, k=min(10, len(texts)), show_progress=False)
    return [
        outcome(query, [trial.catalogue[row].id for row in rows], 0, False)
        for query, rows in zip(trial.queries, found, strict=True)
    ]


def with_router(trial: Trial, model: Model, embeddings: str) -> list[tuple[Query, Outcome]]:
    return [
        (query, outcome(query, [match.profile.id for match in matches], matches[0].confidence if matches else 0, sure))
        for query, (matches, sure) in run(trial, model, embeddings)
    ]


def outcome(query: Query, found: list[str], confidence: float, confident: bool) -> Outcome:
    return Outcome([found.index(gold) if gold in found else None for gold in query.gold], confidence, confident)


def report(label: str, trials: list[Trial], model: Model, embeddings: str) -> None:
    outcomes = [pair for trial in trials for pair in with_router(trial, model, embeddings)]

    def of(*kinds: str) -> Scores:
        return score([one for query, one in outcomes if query.kind in kinds])

    ours, peer = of("task"), score([one for trial in trials for one in with_bm25s(trial)])
    shares = (
        *(peer.hit_at_1, ours.hit_at_1, peer.recall_at_10, ours.recall_at_10),
        *(ours.answered, of("task", "off-topic").right_when_confident, of("off-topic").declined, of("absent").declined),
        of("task", "absent", "off-topic").calibration_error,
    )
    print(f"| {label} | {ours.tasks} |", " | ".join("" if share is None else f"{share:.1%}" for share in shares), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("tune", "held-out"), default="held-out")
    parser.add_argument("--model", default="")
    arguments = parser.parse_args()
    skills, queries = read_skills(arguments.data), read_queries(arguments.data, arguments.part)
    model = weights.SEMANTIC if arguments.model else weights.LEXICAL
    print(
        "| Skills | Tasks | Hit@1, bm25s | Hit@1 | Recall@10, bm25s | Recall@10 | Answered | Right when confident"
        " | Off-topic declined | Declined when the skill is absent | Calibration error |"
    )
    print("|---" * 11 + "|")
    for size in SMALL_SIZES:
        report(str(size), list(small_trials(skills, queries, size, seed=100)), model, arguments.model)
    report(f"{len(skills):,}", [Trial(skills, queries)], model, arguments.model)
    report(f"{len(skills):,}, two skills a task", [Trial(skills, paired(queries))], model, arguments.model)


if __name__ == "__main__":
    main()
