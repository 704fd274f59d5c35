"""An inventory for the terminal, with what matters most at the bottom, where the eye is."""

from collections.abc import Sequence

from skillvisor.agents.folders import shorten
from skillvisor.agents.survey.entries import Entry
from skillvisor.agents.survey.figures import Statistics
from skillvisor.agents.survey.inventory import Inventory
from skillvisor.agents.survey.report import title
from skillvisor.cli import output


def render(inventory: Inventory, most: int | None) -> str:
    def section(heading: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
        shown = [
            [f"{cell:,}" if isinstance(cell, int) else _cut(str(cell), most) for cell in row] for row in rows[:most]
        ]
        more = f"... and {len(rows) - len(shown):,} more; --all lists them.\n" * (len(rows) > len(shown))
        return f"{output.paint(heading, 'cyan')}\n{output.table(header, shown)}{more}\n" if rows else ""

    skills = [_row(one) for one in sorted(inventory.skills, key=lambda one: -one.resident_tokens)]
    prompts = [(shorten(one.path), one.tokens) for one in inventory.prompts]
    servers = [(one.name, one.target, shorten(one.file)) for one in inventory.mcp_servers]
    grants = [(one.rule, shorten(one.file)) for one in sorted(inventory.grants, key=lambda one: not one.is_broad)]
    credentials = [(one.name, one.used_by, shorten(one.file)) for one in inventory.credentials]
    risks = [(one.severity, one.subject, one.cause) for one in inventory.risks]
    taxes = [
        (
            title(one.agent),
            one.skills,
            one.tokens_per_turn,
            one.on_demand_per_turn,
            one.session_tokens,
            one.saved_tokens,
        )
        for one in inventory.tax
        if one.skills
    ]
    session = f"Standing tax, in tokens, for a session of {inventory.turns} turns that uses {inventory.loads} skills"
    sections = [
        section("Skills, heaviest first", ["Name", "Scope", "Tokens", "Uses", "Risk", "Origin", "Notes"], skills),
        section("Standing prompt files", ["File", "Tokens"], prompts),
        section("MCP servers", ["Name", "Program or host", "File"], servers),
        section("Permission grants", ["Rule", "File"], grants),
        section("Credentials", ["Name", "Used by", "File"], credentials),
        section("Risks", ["Severity", "What", "Why"], risks),
        section(session, ["Agent", "Skills", "A turn", "On demand", "A session", "Saved"], taxes),
    ]
    return "".join(sections) + output.lines(_closing(inventory))


def _row(skill: Entry) -> list[object]:
    uses, risk = "" if skill.uses is None else skill.uses, f"{skill.risk} {skill.verdict}"
    return [skill.name, skill.scope, skill.resident_tokens, uses, risk, skill.origin, ", ".join(skill.remarks)]


def _closing(inventory: Inventory) -> list[str]:
    skills = inventory.skills
    if not skills:
        return ["No skills were found."]
    serious, broken = sum(one.verdict in ("review", "block") for one in skills), sum(bool(one.broken) for one in skills)
    total = (
        f"Skills: {len(skills):,}. Resident tokens: about {inventory.resident_tokens:,}."
        f" With serious findings: {serious:,}. Broken: {broken:,}."
        f" With a duplicate: {inventory.statistics.with_duplicates:,}."
    )
    if inventory.folders:
        return [total, *_corpus(inventory.statistics)]
    pays = any(one.saved_tokens > 0 for one in inventory.tax)
    return [total, *["`skillvisor adopt` reviews them, and has them load on demand."] * pays]


def _corpus(figures: Statistics) -> list[str]:
    spreads = {"Words": figures.words, "Body tokens": figures.body_tokens, "Resident tokens": figures.resident_tokens}
    return [
        f"Distinct digests: {figures.distinct_digests:,}. Sources: {figures.sources:,};"
        f" the largest 2 hold {figures.top_2_share:.0%} and the largest 15 {figures.top_15_share:.0%}.",
        *(
            f"{name}: median {one.median:,}, 90th percentile {one.p90:,}, mean {one.mean:,}."
            for name, one in spreads.items()
        ),
        f"With shell blocks: {figures.shell_block_share:.0%}. Scripts: {figures.script_share:.0%}."
        f" Network: {figures.network_share:.0%}. Credentials: {figures.credential_share:.0%}.",
    ]


def _cut(text: str, most: int | None, length: int = 90) -> str:
    return text if most is None or len(text) <= length else text[: length - 3] + "..."
