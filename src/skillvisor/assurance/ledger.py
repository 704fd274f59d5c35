"""The claim ledger as a writer proposes it. It has no place for a status: only the checks give one."""

from collections import Counter
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from skillvisor.errors import Refusal, UsageError
from skillvisor.skill.text import one_line

Kind = Literal["procedural_instruction", "factual_source", "empirical_observation", "policy_rule", "model_inference"]
Name = Annotated[str, Meta(pattern=r"^\w[\w.-]{0,99}\Z")]
Passage = Annotated[str, Meta(min_length=1, max_length=4000)]
Label = Annotated[str, Meta(max_length=2000)]
Parsed = TypeVar("Parsed")

_SELF_AWARDED = ("status", "verified", "supported", "approved", "artifact_status", "assurance_state")


class Citation(Struct, frozen=True, forbid_unknown_fields=True):
    source: Name
    quote: Passage


class Claim(Struct, frozen=True, forbid_unknown_fields=True):
    id: Name
    # The passage of the artifact that makes the claim.
    text: Passage
    kind: Kind = "factual_source"
    core: bool = True
    evidence: tuple[Citation, ...] = ()
    # Ids of other claims.
    follows_from: tuple[Name, ...] = ()
    contradicts: tuple[Name, ...] = ()


class Source(Struct, frozen=True, forbid_unknown_fields=True):
    """A file beside the ledger, or the text itself. `url` only says where it came from; nothing is fetched."""

    id: Name
    path: Label = ""
    text: str = ""
    title: Label = ""
    url: Label = ""


class Ledger(Struct, frozen=True, forbid_unknown_fields=True):
    sources: tuple[Source, ...] = ()
    claims: tuple[Claim, ...] = ()


class Snapshot(Struct, frozen=True, forbid_unknown_fields=True):
    """A source as it was when the artifact was proposed. `path` is relative to the project."""

    id: str
    digest: str
    path: str = ""
    title: str = ""
    url: str = ""


class Kept(Struct, frozen=True, forbid_unknown_fields=True):
    sources: tuple[Snapshot, ...] = ()
    claims: tuple[Claim, ...] = ()


class Objection(Struct, frozen=True, forbid_unknown_fields=True):
    """What a reviewer holds against a claim, a passage or the whole. With `contradicts`, it is a contradiction."""

    reason: Passage
    claim: Label = ""
    passage: Annotated[str, Meta(max_length=4000)] = ""
    contradicts: Label = ""


class Review(Struct, frozen=True, forbid_unknown_fields=True):
    objections: Annotated[tuple[Objection, ...], Meta(max_length=10_000)]


def parse(kind: type[Parsed], given: object, what: str) -> Parsed:
    """A `kind` from JSON text, plain data or a struct, whose fields nothing has checked yet."""
    try:
        if isinstance(given, str):
            return msgspec.json.decode(given, type=kind)
        return msgspec.json.decode(msgspec.json.encode(given), type=kind)
    except (msgspec.DecodeError, RecursionError, TypeError, UnicodeError) as error:
        cause = one_line(str(error))[:300]
    if any(f"unknown field `{name}`" in cause for name in _SELF_AWARDED):
        raise Refusal("self_promotion", f"{what} sets a status of its own: {cause}.", "Take that field out.")
    raise UsageError("bad_ledger", f"{what} cannot be used: {cause}.", "`skillvisor artifact schema` shows the form.")


def check_links(ledger: Ledger) -> None:
    """A citation of a source that is not there is left to the checks: that is a finding, and can be repaired."""
    for what, entries in (("source", ledger.sources), ("claim", ledger.claims)):
        for name, times in Counter(entry.id for entry in entries).most_common(1):
            if times > 1:
                raise _broken(f"{times} {what}s have the id {name}", "Give each its own.")
    for source in ledger.sources:
        if bool(source.path) == bool(source.text):
            raise _broken(f"the source {source.id} needs either `path` or `text`", "Save a copy of it, and name that.")
    names = {claim.id for claim in ledger.claims}
    for claim in ledger.claims:
        if unknown := [name for name in (*claim.follows_from, *claim.contradicts) if name not in names]:
            raise _broken(f"the claim {claim.id} refers to {unknown[0]}, which is not a claim", "Correct the id.")


def _broken(cause: str, fix: str) -> UsageError:
    return UsageError("bad_ledger", f"The ledger cannot be used: {cause}.", fix)
