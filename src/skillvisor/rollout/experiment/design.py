"""From a plan to its trials. A block is one task in one setting, and has a trial for each condition. No I/O."""

from collections.abc import Iterator, Sequence
from itertools import product
from random import Random
from typing import NamedTuple

from skillvisor.rollout.evidence import digest_of
from skillvisor.rollout.experiment.plan import WORKFLOW, Factors, Study, Task

MOST_TRIALS = 200_000


class Cell(NamedTuple):
    resident: int
    turns: int
    chain: int
    position: str
    overlap: str


class Block(NamedTuple):
    """`parts` is the task itself and those that were joined to it to make up the chain."""

    id: str
    model: str
    cell: Cell
    repeat: int
    parts: tuple[Task, ...]

    @property
    def skills(self) -> list[str]:
        return [skill for part in self.parts for skill in part.skills]

    @property
    def request(self) -> str:
        if len(self.parts) == 1:
            return self.parts[0].prompt
        return "Do each of these.\n" + "\n".join(f"{n}. {part.prompt}" for n, part in enumerate(self.parts, start=1))


class Trial(NamedTuple):
    block: Block
    condition: str

    @property
    def id(self) -> str:
        return f"{self.block.id}-{self.condition}"


def trials(study: Study) -> list[Trial]:
    """In random order with each block's trials together, so a run that stops early leaves whole, unbiased pairs."""
    plan, tasks, settings = study.plan, list(study.tasks.values()), cells(study.plan.factors)
    count = len(settings) * len(tasks) * len(plan.model) * plan.repeats * len(plan.conditions)
    if count > MOST_TRIALS:
        raise study.plan_file.fault(("factors",), f"that makes {count:,} trials, and the limit is {MOST_TRIALS:,}")
    chains = {length: list(_chains(tasks, length, plan.seed)) for length in plan.factors.chain}
    if short := [length for length, found in chains.items() if not found]:
        raise study.plan_file.fault(("factors", "chain"), f"the tasks cannot be joined to need {short[0]} skills")
    blocks = [
        Block(digest_of([model.name, cell, repeat, parts[0].id])[7:23], model.name, cell, repeat, parts)
        for model, cell, repeat in product(plan.model, settings, range(plan.repeats))
        for parts in chains[cell.chain]
    ]
    random = Random(plan.seed)
    random.shuffle(blocks)
    return [
        Trial(block, condition)
        for block in blocks
        for condition in random.sample(plan.conditions, len(plan.conditions))
        if condition != WORKFLOW or all(part.workflow for part in block.parts)
    ]


def cells(factors: Factors) -> list[Cell]:
    levels = [getattr(factors, name) for name in Cell._fields]
    if factors.design == "full":
        return [Cell(*values) for values in product(*levels)]
    centre = Cell(*(values[0] for values in levels))
    varied = (centre._replace(**{name: value}) for name in Cell._fields for value in getattr(factors, name))
    return list(dict.fromkeys(varied))


def catalogue(block: Block, nearest_first: Sequence[str], seed: int) -> list[str]:
    """The skills on offer, in their order in the prompt. The needed ones are always there."""
    needed, cell = block.skills, block.cell
    others = [name for name in nearest_first if name not in needed]
    count = max(0, cell.resident - len(needed))
    near = {"low": 0, "medium": count // 2, "high": count}[cell.overlap]
    chosen = others[:near] + others[len(others) - (count - near) :]
    Random(f"{seed} {block.parts[0].id} {block.repeat}").shuffle(chosen)
    at = {"early": 0, "middle": count // 2, "late": count}[cell.position]
    return [*chosen[:at], *needed, *chosen[at:]]


def _chains(tasks: Sequence[Task], length: int, seed: int) -> Iterator[tuple[Task, ...]]:
    """Each task, with as many others as it takes to need `length` skills. One that needs none stands alone, at 1."""
    for task in tasks:
        parts, needed, paths = [task], set(task.skills), {*task.files, *task.writes}
        others = Random(f"{seed} {task.id}").sample(tasks, len(tasks)) if 0 < len(needed) < length else []
        for other in sorted(others, key=lambda one: one.task_class != task.task_class):
            is_apart = needed.isdisjoint(other.skills) and paths.isdisjoint([*other.files, *other.writes])
            if is_apart and 0 < len(other.skills) <= length - len(needed):
                parts.append(other)
                needed.update(other.skills)
                paths.update(other.files, other.writes)
        if max(1, len(needed)) == length:
            yield tuple(parts)
