"""The skills, labelled queries and trials that the router is fitted and measured on.

The data folder holds skills.jsonl.xz, with {id, text} a line, and queries.jsonl, with {query, gold} a line.
"""

import hashlib
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from harness import corpus

from skillvisor.router.index import Index
from skillvisor.router.model import Model
from skillvisor.router.profile import Profile, Skill
from skillvisor.router.ranking import Ranking, Router
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.state.home import Home

SMALL_SIZES = (3, 20, 150)


class Query(NamedTuple):
    """`kind` is `task`, `absent` (its skill is not in the catalogue) or `off-topic`; only a task has `gold`."""

    text: str
    gold: tuple[str, ...]
    kind: str


class Trial(NamedTuple):
    catalogue: list[Skill]
    queries: list[Query]


def read_skills(data: Path) -> list[Skill]:
    skills = []
    for key, (skill_id, text) in enumerate(corpus(data / "skills.jsonl.xz")):
        parsed = parse_frontmatter(text.encode(), skill_id.rpartition("/")[2])
        skills.append(Skill(key, skill_id, "", parsed.name, parsed.description, text))
    return skills


def read_queries(data: Path, part: str) -> list[Query]:
    """The `tune` or `held-out` half. All queries for one skill fall in the same half."""
    queries = []
    for line in (data / "queries.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        is_tune = hashlib.sha256((row["gold"] or [row["query"]])[0].encode()).digest()[0] % 2 == 0
        if is_tune == (part == "tune"):
            queries.append(Query(row["query"], tuple(row["gold"]), "task" if row["gold"] else "off-topic"))
    return queries


def small_trials(skills: list[Skill], queries: list[Query], size: int, seed: int = 0) -> Iterator[Trial]:
    """Catalogues in which each labelled skill occurs once. People install collections, so half of the other skills
    come from the same repositories. For two tasks there is one that has no skill, and one off-topic query."""
    rng = random.Random(f"{size} {seed}")
    by_id = {skill.id: skill for skill in skills}
    labelled = sorted({gold for query in queries for gold in query.gold})
    rng.shuffle(labelled)
    step = max(1, size // 15)
    for start in range(0, len(labelled), step):
        chosen = dict.fromkeys(labelled[start : start + step])
        repositories = {_repository(skill_id) for skill_id in chosen}
        related = [skill.id for skill in skills if _repository(skill.id) in repositories]
        tasks = [query for query in queries if query.gold and query.gold[0] in chosen]
        chosen |= dict.fromkeys(rng.sample(related, min(len(related), (size - len(chosen)) // 2)))
        while len(chosen) < size:
            chosen[rng.choice(skills).id] = None
        absent = [Query(q.text, (), "absent") for q in queries if q.gold and q.gold[0] not in chosen]
        off_topic = [query for query in queries if not query.gold]
        negatives = rng.choices(absent, k=-(-len(tasks) // 2)) + rng.choices(off_topic, k=-(-len(tasks) // 2))
        yield Trial([by_id[skill_id] for skill_id in chosen], tasks + negatives)


def paired(queries: list[Query]) -> list[Query]:
    """Tasks that need two skills, made by joining two short tasks for different skills."""
    tasks = [query for query in queries if query.gold and len(query.text) < 600]
    partners = random.Random(0).sample(tasks, len(tasks))
    pairs = [(one, two) for one, two in zip(tasks, partners, strict=True) if one.gold != two.gold]
    return [Query(f"{one.text} {two.text}", one.gold + two.gold, "task") for one, two in pairs]


def run(trial: Trial, model: Model, embeddings: str = "", limit: int = 10) -> Iterator[tuple[Query, Ranking]]:
    index = Index()
    index.update(trial.catalogue)
    descriptions = {skill.id: f"{skill.name}: {skill.description}" for skill in trial.catalogue}
    texts = {skill.id: skill.text for skill in trial.catalogue}
    for query in trial.queries:

        def meaning(profiles: list[Profile], text: str = query.text) -> list[float]:
            return _closeness(embeddings)(text, [descriptions[profile.id] for profile in profiles])

        router = Router(index, model=model, meaning=meaning if embeddings else None, text_of=lambda one: texts[one.id])
        yield query, router.rank(query.text, limit)


@cache
def _closeness(model: str) -> Callable[[str, list[str]], list[float]]:
    from skillvisor.router.semantic import Embedder

    return partial(Embedder(model).closeness, Home(Path(tempfile.gettempdir(), "skillvisor-embeddings")).db)


def _repository(skill_id: str) -> str:
    return "/".join(skill_id.split("/")[:2])
