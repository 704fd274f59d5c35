"""Claims against their evidence. It shows that a quotation is real; the reviewer judges if it bears the claim out."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from skillvisor.assurance import passages
from skillvisor.assurance.case import Case
from skillvisor.assurance.findings import Finding, excerpt, finding
from skillvisor.assurance.ledger import Claim

INFERENCE, INSTRUCTION, OBSERVATION = "model_inference", "procedural_instruction", "empirical_observation"
_GUESSES = ("unsourced_figure", "unsourced_quotation", "quotation_of_skill")
# A quote this long that also stands in a skill was probably copied from there.
_WORDS_OF_A_COPY = 6


def check(case: Case) -> Iterator[Finding | str]:
    faults, strays = examine(case)
    for claim in case.ledger.claims:
        for fault in faults[claim.id]:
            # Calling a claim minor does not make an invented quotation acceptable.
            yield fault if claim.core or fault.code == "invented_quotation" else f"Not core: {fault.message}"
    yield from strays
    if not any(claim.core for claim in case.ledger.claims):
        yield "It has no core claims in a ledger, so none of its facts was checked against a source."
    elif case.text is None:
        yield "It is not text, so nothing shows that it makes the claims of its ledger."
    if supplied := [name for name, source in case.sources.items() if not source.action]:
        yield f"The log shows no tool reading these sources, so they rest on the writer's word: {', '.join(supplied)}."


def contradictions(case: Case) -> Iterator[Finding]:
    for claim in case.ledger.claims:
        yield from (contradiction(claim.id, other) for other in claim.contradicts)


def contradiction(claim: str, other: str, reason: str = "") -> Finding:
    first, second = sorted((claim, other))
    message = f"The claims {first} and {second} contradict each other" + (f": {reason}" if reason else ".")
    return replace(finding("contradiction", "contradiction", message, claim=first, resolvable=True), against=second)


def examine(case: Case) -> tuple[dict[str, list[Finding]], list[Finding]]:
    """The faults of each claim, and the quotations outside all claims that are in no source."""
    examiner = _Examiner(case)
    faults = {claim.id: list(examiner.faults_of(claim)) for claim in case.ledger.claims}
    _follow_inferences(case.ledger.claims, faults)
    return faults, list(examiner.strays())


class _Examiner:
    def __init__(self, case: Case) -> None:
        self._case, claims = case, case.ledger.claims
        text = passages.as_read(case.name, case.text or "")
        self._is_prose = passages.is_prose(case.name)
        self._made = passages.locate(text, (claim.text for claim in claims))
        # Taken from the artifact, since the ledger's copy of a sentence could leave its quotation marks out.
        self._quoted = {claim.id: self._quotations(text, claim) for claim in claims}
        in_claims = {quoted for found in self._quoted.values() for quoted in found}
        everywhere = dict.fromkeys(passages.quotations(text) if self._is_prose else ())
        self._loose = [quoted for quoted in everywhere if quoted not in in_claims]
        wanted: dict[str, list[str]] = defaultdict(list)
        for claim in claims:
            for citation in claim.evidence:
                wanted[citation.source] += [citation.quote, *self._quoted[claim.id]]
        self._found = {name: passages.locate(one.text, wanted[name]) for name, one in case.sources.items()}
        long = (one.quote for claim in claims for one in claim.evidence if len(one.quote.split()) >= _WORDS_OF_A_COPY)
        self._in_skills = passages.locate(case.procedures, long) if claims and case.skill_digests else {}

    def faults_of(self, claim: Claim) -> Iterator[Finding]:
        if self._case.text is not None and claim.text not in self._made:
            yield _fault(claim, "claim_not_made", f"is not in the artifact as {excerpt(claim.text)}")
        if claim.kind == INSTRUCTION:
            yield from [_fault(claim, "skill_as_evidence", "is an instruction, which shows no fact")] * claim.core
            return
        if not (claim.follows_from if claim.kind == INFERENCE else claim.evidence):
            lack = "follows from no other claim" if claim.kind == INFERENCE else "cites no evidence"
            yield _fault(claim, "no_evidence", f"{lack}: {excerpt(claim.text)}")
            return
        if faults := list(self._of_citations(claim)):
            yield from faults
        elif claim.kind != INFERENCE:
            cited = {figure for citation in claim.evidence for figure in passages.figures(citation.quote)}
            if extra := passages.figures(claim.text) - cited:
                yield _fault(claim, "unsourced_figure", f"has a figure that its evidence lacks: {min(extra)}")

    def strays(self) -> Iterator[Finding]:
        usable = "\n".join(source.text for source in self._case.sources.values() if not source.unfit)
        found = passages.locate(usable, self._loose)
        for quoted in self._loose:
            if quoted not in found:
                message = f"The quotation {excerpt(quoted)} is in none of the sources."
                yield finding("unsupported_claim", "unsourced_quotation", message, passage=quoted, resolvable=True)

    def _of_citations(self, claim: Claim) -> Iterator[Finding]:
        absent: dict[str, None] = {}
        for citation in claim.evidence:
            name, source = citation.source, self._case.sources.get(citation.source)
            if source is None:
                yield _fault(claim, "unknown_source", f"cites {name}, which is not among the sources")
            elif source.unfit:
                yield _fault(claim, source.unfit[0], f"cites {name}, which {source.unfit[1]}")
            elif citation.quote not in self._found[name]:
                absent[citation.quote] = None
            elif citation.quote in self._in_skills:
                yield _fault(claim, "quotation_of_skill", f"cites words of {name} that stand in a skill that was used")
            elif claim.kind == OBSERVATION and not source.action:
                yield _fault(claim, "not_observed", f"is an observation, and the log shows no tool returning {name}")
        cited = [self._found.get(citation.source, {}) for citation in claim.evidence]
        unheard = [quoted for quoted in self._quoted[claim.id] if not any(quoted in found for found in cited)]
        for quoted in {tuple(passages.words(one)): one for one in (*absent, *unheard)}.values():
            yield _fault(claim, "invented_quotation", f"quotes {excerpt(quoted)}, which its source does not say")

    def _quotations(self, text: str, claim: Claim) -> list[str]:
        if not self._is_prose or claim.kind == INSTRUCTION or claim.text not in self._made:
            return []
        start, end = self._made[claim.text][0]
        # A span runs from word to word, so a quotation mark may stand just outside it.
        return list(passages.quotations(text[max(0, start - 1) : end + 2]))


def _follow_inferences(claims: tuple[Claim, ...], faults: dict[str, list[Finding]]) -> None:
    """An inference stands only if all that it follows from does, down to evidence."""
    inferences = {claim.id: claim for claim in claims if claim.kind == INFERENCE}
    sound = {claim.id for claim in claims if not faults[claim.id] and claim.kind not in (INFERENCE, INSTRUCTION)}
    order = TopologicalSorter({name: claim.follows_from for name, claim in inferences.items()})
    with suppress(CycleError):
        order.prepare()
    # What is in a circle, or rests on one, never becomes ready.
    while ready := order.get_ready():
        sound.update(
            name
            for name in ready
            if name in inferences and not faults[name] and sound.issuperset(inferences[name].follows_from)
        )
        order.done(*ready)
    for name, claim in inferences.items():
        if name not in sound and not faults[name]:
            premise = next(one for one in claim.follows_from if one not in sound)
            faults[name].append(_fault(claim, "unsupported_premise", f"follows from {premise}, which has no support"))


def _fault(claim: Claim, code: str, what: str) -> Finding:
    message = f"The claim {claim.id} {what}" + "." * (not what.endswith('"'))
    return finding("unsupported_claim", code, message, claim=claim.id, resolvable=code in _GUESSES)
