"""The sums of an inventory: the standing tax, and the shape of a corpus. No I/O."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

from skillvisor.agents.survey.configuration import Prompt
from skillvisor.agents.survey.entries import Entry
from skillvisor.agents.survey.scene import RESIDENT
from skillvisor.agents.survey.sightings import PLUGIN

# The most that the MCP server's tools put in every prompt, and an allowance for the search and frame of one load.
STANDING_TOKENS, TOKENS_PER_LOAD = 400, 1200


class Tax(NamedTuple):
    """One agent's session. Bodies are left out, since they are read only when used, with or without Skillvisor."""

    agent: str
    skills: int
    tokens_per_turn: int
    prompt_tokens_per_turn: int
    # What stays where `adopt` does not reach by default, and the tools.
    on_demand_per_turn: int
    session_tokens: int
    on_demand_session_tokens: int
    # Negative where there are too few skills for it to pay.
    saved_tokens: int


class Spread(NamedTuple):
    median: int
    p90: int
    mean: int


class Statistics(NamedTuple):
    """`skills` counts those that could be read, and shares are fractions of them."""

    skills: int
    unreadable: int
    distinct_digests: int
    with_duplicates: int
    sources: int
    top_2_share: float
    top_15_share: float
    words: Spread
    body_tokens: Spread
    resident_tokens: Spread
    shell_block_share: float
    script_share: float
    network_share: float
    credential_share: float
    tiers: dict[str, int]
    verdicts: dict[str, int]


def tax(
    agent: str, entries: Iterable[Entry], staying: set[str], prompts: Iterable[Prompt], turns: int, loads: int
) -> Tax:
    """`staying` has the paths of the skills that would stay resident. With no agent, every skill counts."""
    offered = [one for one in entries if one.resident_tokens and (not agent or one.agents.get(agent) == RESIDENT)]
    # An agent lists a name once, but a plugin's skills go by the plugin's name too.
    by_name = {(one.name, one.origin if one.scope == PLUGIN else ""): one for one in offered}
    listed = list(by_name.values()) if agent else offered
    now = sum(one.resident_tokens for one in listed)
    then = STANDING_TOKENS + sum(one.resident_tokens for one in listed if one.path in staying)
    in_prompts = sum(prompt.tokens for prompt in prompts if agent in prompt.agents)
    before, after = turns * now, turns * then + loads * TOKENS_PER_LOAD
    return Tax(agent, len(listed), now, in_prompts, then, before, after, before - after)


def statistics(entries: Sequence[Entry]) -> Statistics:
    read = [one for one in entries if one.digest]
    sizes = sorted(Counter(one.owner if one.origin != "local" else "" for one in read).values(), reverse=True)

    def share(count: int) -> float:
        return round(count / len(read), 4) if read else 0.0

    def share_with(kind: str) -> float:
        return share(sum(any(one.startswith(kind) for one in entry.capabilities) for entry in read))

    def spread(measure: Callable[[Entry], int]) -> Spread:
        values = sorted(map(measure, read)) or [0]
        return Spread(round(median(values)), values[-(-len(values) * 9 // 10) - 1], round(fmean(values)))

    return Statistics(
        skills=len(read),
        unreadable=len(entries) - len(read),
        distinct_digests=len({one.digest for one in read}),
        with_duplicates=sum(bool(one.duplicates) for one in read),
        sources=len(sizes),
        top_2_share=share(sum(sizes[:2])),
        top_15_share=share(sum(sizes[:15])),
        words=spread(lambda one: one.words),
        body_tokens=spread(lambda one: one.body_tokens),
        resident_tokens=spread(lambda one: one.resident_tokens),
        shell_block_share=share(sum(one.has_shell_blocks for one in read)),
        script_share=share_with("script.run:"),
        network_share=share_with("net.connect:"),
        credential_share=share_with("secret.read:"),
        tiers=dict(sorted(Counter(one.risk for one in read if one.risk).items())),
        verdicts=dict(sorted(Counter(one.verdict for one in read if one.verdict).items())),
    )
