"""Whether a repair keeps to what failed. No I/O."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from skillvisor.assurance import passages
from skillvisor.assurance.findings import Finding, excerpt
from skillvisor.assurance.ledger import Kept
from skillvisor.assurance.passages import Span
from skillvisor.errors import Refusal

# A failed sentence may become twice as long, and this much more.
_GROWTH = 300


class Version(NamedTuple):
    text: str
    ledger: Kept


def check(name: str, old: Version, new: Version, failed: Sequence[Finding], most_lines: int) -> None:
    _check_ledger(name, old, new, failed)
    spans = list(_spans(name, old, failed))
    try:
        _check_outside(old.text, new.text, spans)
    except Refusal:
        # A failed test, or an objection to the whole, does not say where the fault is.
        if all(one.claim or one.passage or one.line for one in failed):
            raise
        if (changed := _changed_lines(old.text, new.text)) > most_lines:
            raise _too_wide(f"It changes {changed:,} lines, and `repair_lines` allows {most_lines:,}.") from None


def unanswered(name: str, old: Version, new: Version, objections: Sequence[Finding]) -> list[Finding]:
    """The objections whose subject the repair left as it was. A contradiction always stays."""
    claims, kept = {claim.id: claim for claim in old.ledger.claims}, set(new.ledger.claims)
    standing = passages.locate(passages.as_read(name, new.text), (one.passage for one in objections))

    def is_left(one: Finding) -> bool:
        if one.passage:
            return one.passage in standing
        return claims.get(one.claim) in kept if one.claim else old.text == new.text

    return [one for one in objections if one.condition == "contradiction" or is_left(one)]


def _check_ledger(name: str, old: Version, new: Version, failed: Sequence[Finding]) -> None:
    names, claims = {one.claim for one in failed}, {claim.id: claim for claim in new.ledger.claims}
    changed = [claim for claim in old.ledger.claims if claims.get(claim.id) != claim]
    standing = passages.locate(passages.as_read(name, new.text), (claim.text for claim in changed))
    made = passages.locate(passages.as_read(name, old.text), (claim.text for claim in changed))
    for claim in changed:
        # A claim that went with a failed sentence may leave the ledger, or follow its new wording.
        if claim.text not in standing and (claim.id in names or claim.text in made):
            continue
        if claim.id not in names:
            raise _too_wide(f"It changes the claim {claim.id}, which did not fail.")
        if claim.core and not (claim.id in claims and claims[claim.id].core):
            raise _too_wide(f"The claim {claim.id} is still in the text, and no longer a core claim of the ledger.")
    cited = {citation.source for claim in new.ledger.claims for citation in claim.evidence}
    sources = {source.id: source.digest for source in new.ledger.sources}
    for source in old.ledger.sources:
        if source.id in cited and sources.get(source.id) != source.digest:
            raise _too_wide(f"It changes the source {source.id}.")


def _spans(name: str, old: Version, failed: Sequence[Finding]) -> Iterator[Span]:
    """The sentences and lines that failed, in order, with neighbours joined."""
    texts = {claim.id: claim.text for claim in old.ledger.claims}
    wanted = (one.passage or texts.get(one.claim, "") for one in failed)
    ends = passages.boundaries(name, old.text)
    found = [
        (ends[bisect_right(ends, start) - 1], ends[bisect_left(ends, end)])
        for spans in passages.locate(passages.as_read(name, old.text), wanted).values()
        for start, end in spans
    ]
    lines = [0, *accumulate(len(line) + 1 for line in old.text.split("\n"))]
    found += [(lines[one.line - 1], lines[one.line]) for one in failed if 0 < one.line < len(lines)]
    current = None
    for start, end in sorted(found):
        if current and not old.text[current[1] : start].strip():
            current = current[0], max(current[1], end)
            continue
        yield from [current] if current else []
        current = start, end
    yield from [current] if current else []


def _check_outside(old: str, new: str, spans: Sequence[Span]) -> None:
    """What stands between the failed spans must come back in order, and nothing long may take a span's place."""
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(old)]
    rooms = [0, *(2 * (end - start) + _GROWTH for start, end in spans)]
    new, position = new.strip(), 0
    for number, (start, end, room) in enumerate(zip(starts, ends, rooms, strict=True)):
        kept = old[start:end].strip()
        search = new.rfind if number == len(spans) else new.find
        found = search(kept, position, position + room + len(kept))
        if found < 0:
            raise _too_wide(f"It changes text that did not fail, or adds too much, near {_first_change(kept, new)}.")
        position = found + len(kept)
    if position < len(new):
        raise _too_wide(f"It adds text at the end: {excerpt(new[position:])}.")


def _first_change(kept: str, new: str) -> str:
    lines = set(new.split("\n"))
    return excerpt(next((line for line in kept.split("\n") if line not in lines and line not in new), kept))


def _changed_lines(old: str, new: str) -> int:
    edits = SequenceMatcher(None, old.split("\n"), new.split("\n")).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for action, i1, i2, j1, j2 in edits if action != "equal")


def _too_wide(cause: str) -> Refusal:
    fix = "Change only what failed, or hand the file in as a new one with `skillvisor artifact propose`."
    return Refusal("repair_out_of_scope", f"That is more than a repair. {cause}", fix)
