"""Fit the router's weights on the tune half of the queries, and print them for router/weights.py.

python benchmarks/search_train.py DATA [--model Xenova/all-MiniLM-L6-v2]
"""

import argparse
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp
from search_data import SMALL_SIZES, Query, Trial, paired, read_queries, read_skills, run, small_trials

from skillvisor.router import weights
from skillvisor.router.model import Evidence, Model, Relevance
from skillvisor.router.profile import Skill
from skillvisor.router.words import words

SHRINKAGE = 0.02
LOWER_RESULT_WEIGHT = 0.25


def keyword_queries(skills: list[Skill], queries: list[Query]) -> list[Query]:
    """Agents also search with a word or three. These come from the labelled skills' names and descriptions, and
    from the off-topic queries."""
    rng = random.Random(0)
    labelled = {gold for query in queries for gold in query.gold}
    made = []
    for skill in skills:
        if skill.id in labelled:
            opening = words(skill.description)[:12]
            made.append(Query(" ".join(words(skill.name)[-rng.randint(1, 3) :]), (skill.id,), "task"))
            made.append(Query(" ".join(rng.sample(opening, rng.randint(2, 4))), (skill.id,), "task"))
    for query in queries:
        if query.kind == "off-topic":
            made.append(Query(" ".join(rng.choices(words(query.text), k=rng.randint(1, 4))), (), "off-topic"))
    return made


def trials(skills: list[Skill], queries: list[Query]) -> list[Trial]:
    keywords = keyword_queries(skills, queries)
    made = [Trial(skills, queries * 3 + keywords + paired(queries))]
    # A team's own skills are often a few lines long.
    brief = [skill._replace(text=skill.text[: skill.text.find("\n---") + 300]) for skill in skills]
    for size in SMALL_SIZES:
        made += small_trials(skills, queries, size)
        made += small_trials(skills, keywords, size, seed=1)
        made += small_trials(brief, queries[::3] + keywords[::2], size, seed=2)
    return made


def fit(loss: Callable[[np.ndarray], float], size: int) -> list[float]:
    best = minimize(lambda w: loss(w) + SHRINKAGE * w @ w, np.zeros(size), method="L-BFGS-B", options={"maxfun": 10**5})
    return [round(float(weight), 2) + 0.0 for weight in best.x]


def fit_relevance(trial: Trial, model: Model, embeddings: str) -> Relevance:
    """The weights that make the labelled skill likeliest among those retrieved."""
    lists = []
    for query, ranking in run(trial, model, embeddings, limit=20):
        matches = [match for match in ranking.matches if not match.evidence.remainder]
        found = [match.profile.id for match in matches]
        if query.gold[0] in found:
            lists.append((np.array([match.relevance for match in matches]), found.index(query.gold[0])))
    return Relevance(*fit(lambda w: sum(logsumexp(x @ w) - x[gold] @ w for x, gold in lists), len(Relevance._fields)))


def fit_evidence(all_trials: list[Trial], model: Model, embeddings: str) -> Evidence:
    """Logistic regression of whether a result is a labelled skill."""
    rows = [
        (match.evidence, match.profile.id in query.gold, LOWER_RESULT_WEIGHT if place else 1)
        for trial in all_trials
        for query, ranking in run(trial, model, embeddings, limit=5)
        for place, match in enumerate(ranking.matches)
    ]
    x, right, weight = (np.array(column, float) for column in zip(*rows, strict=True))
    return Evidence(*fit(lambda w: weight @ (np.logaddexp(0, x @ w) - right * (x @ w)), len(Evidence._fields)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="")
    arguments = parser.parse_args()
    skills, queries = read_skills(arguments.data), read_queries(arguments.data, "tune")
    model = weights.SEMANTIC if arguments.model else weights.LEXICAL
    tasks = Trial(skills, [query for query in queries if query.gold])
    model = model._replace(relevance=fit_relevance(tasks, model, arguments.model))
    print(model._replace(evidence=fit_evidence(trials(skills, queries), model, arguments.model)))


if __name__ == "__main__":
    main()
