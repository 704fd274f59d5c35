"""What gets signed about a skill, and when a signature counts.

`ref` is the skill's id, except that a folder in a project is written `./path`, so that the statement holds in every
checkout and tells nothing about the signer's disk.
"""

from typing import Any, NamedTuple, TypeVar

from skillvisor.errors import Refusal
from skillvisor.records import from_plain, to_plain
from skillvisor.skill.ids import is_local, key_of
from skillvisor.trust.envelope import FindIssuer, forged, seal, unseal
from skillvisor.trust.keys import Issuer, Signer


class Approval(NamedTuple):
    ref: str = ""
    digest: str = ""
    urn: str = ""
    publisher: str = ""
    revision: str = ""
    follows: str = ""
    issuer: str = ""
    channel: str = "approved"
    # What has not been analysed counts as the highest tier.
    risk: str = "L3"
    capabilities: tuple[str, ...] = ()
    executables: tuple[str, ...] = ()
    # The id whose saved copy these bytes replace, in one project.
    overrides: str = ""
    licences: tuple[str, ...] = ()
    verified_publisher: str = ""
    tested_by: str = ""
    ruleset: str = ""
    report_digest: str = ""
    sbom_digest: str = ""
    # Each is {rule, fingerprint, reason}: a critical finding that was waived, or a high one that was accepted.
    waivers: tuple[dict[str, str], ...] = ()
    submitter: str = ""
    approver: str = ""
    decision_id: str = ""
    issued_at: str = ""
    expires_at: str = ""


class Submission(NamedTuple):
    """A request that somebody else approve these bytes."""

    ref: str = ""
    digest: str = ""
    revision: str = ""
    follows: str = ""
    issued_at: str = ""


class Revocation(NamedTuple):
    ref: str = ""
    digest: str = ""
    reason: str = ""
    issued_at: str = ""


Signed = TypeVar("Signed", Approval, Submission, Revocation)


def sign(signer: Signer, statement: Signed) -> str:
    predicate: dict[str, Any] = to_plain(statement)
    return seal(signer, _predicate_type(type(statement)), predicate.pop("ref"), predicate.pop("digest"), predicate)


def verify(kind: type[Signed], envelope: str, skill_id: str, digest: str, find: FindIssuer) -> tuple[Signed, Issuer]:
    """The statement, if it is about this very skill and digest, from an issuer trusted for that source."""
    statement = unseal(envelope, _predicate_type(kind), find)
    if statement.digest != digest or not _names(statement.name, skill_id):
        raise forged(f"it is about {statement.name}@{statement.digest}")
    if not statement.issuer.covers(skill_id):
        raise Refusal(
            "untrusted_issuer",
            f"It is signed by {statement.issuer.name}, who is trusted only for {', '.join(statement.issuer.scopes)}.",
            "Widen that with `skillvisor trust add --source`, or review it yourself with `skillvisor add REF`.",
        )
    if statement.predicate.get("issuer", statement.issuer.keyid) != statement.issuer.keyid:
        raise forged("it names another issuer than the one who signed it")
    try:
        return from_plain(kind, statement.predicate | {"ref": statement.name, "digest": digest}), statement.issuer
    except ValueError as error:
        raise forged(f"{error}; a newer Skillvisor may have written it") from None


def check_current(approval: Approval, now: str, channel: str = "approved") -> None:
    if approval.channel != channel:
        raise forged(f"it is for the channel {approval.channel!r}")
    if approval.expires_at and approval.expires_at <= now:
        raise Refusal(
            "expired",
            f"Its approval expired at {approval.expires_at}.",
            "Review it again with `skillvisor approve REF`.",
        )


def _names(ref: str, skill_id: str) -> bool:
    if ref == "." or ref.startswith("./"):
        return is_local(skill_id) and skill_id.endswith(ref[1:])
    return key_of(ref) == key_of(skill_id)


def _predicate_type(kind: type) -> str:
    return f"urn:skillvisor:{kind.__name__.lower()}:v1"
