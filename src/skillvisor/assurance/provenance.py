"""What goes out beside a publication: the signed statement and the mark. Checking them needs only a public key."""

import json
import os
import re
from hashlib import file_digest
from typing import NamedTuple

import msgspec
from msgspec import Struct

from skillvisor.assurance.case import Case
from skillvisor.assurance.steps import Actor, Approved, fault_code
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.skill.digest import digest_bytes
from skillvisor.state.files import read_text
from skillvisor.trust.envelope import FindIssuer, seal, unseal
from skillvisor.trust.keys import Issuer, Signer, keyid_of

PREDICATE_TYPE = "urn:skillvisor:publication:v1"
STATEMENT_SUFFIX, MARK_SUFFIX = ".provenance.json", ".jsonld"
_GENERATED = "https://schema.org/TrainedAlgorithmicMediaDigitalSource"
_MARK_SHAPE = rb'\{\n(?:  "(?:@context|@type|name|identifier|datePublished|digitalSourceType)": ".*",?\n){5,6}\}\n'
_LARGEST_STATEMENT = 64 * 1024 * 1024


class Contribution(Struct, frozen=True):
    role: str
    id: str
    model_id: str
    skill_digests: list[str]


class Cited(Struct, frozen=True):
    digest: str
    url: str


class Provenance(Struct, frozen=True):
    """It is public, so it holds digests and names of identities, and no path, prompt, finding or text of a source."""

    artifact_status: str
    ai_generated: bool
    contributions: list[Contribution]
    sources: list[Cited]
    claims: int
    repairs: int
    checks: list[str]
    resolved_findings: int
    approver: str
    approved_at: str
    answered: str
    shown: str
    publisher: str
    published_at: str
    gate_decision: str
    # The digests of the last signed step, which ties this to the dossier, and of the mark.
    history: str
    mark: str


class Verified(NamedTuple):
    id: str
    name: str
    artifact_status: str
    assurance_state: str
    signed_by: str
    provenance: Provenance


def files_for(case: Case, signer: Signer, publisher: Actor, gate_decision: str) -> dict[str, bytes]:
    """The artifact comes last, so that it never stands anywhere without its mark."""
    history, now = case.history, case.workspace.home.now()
    assert history.approval and isinstance(history.approval.body, Approved) and history.evidence
    is_generated = any(run.actor.kind != "person" or run.skills for run in history.runs if run.role == "writer")
    mark = {"@context": "https://schema.org", "@type": "CreativeWork", "name": case.name, "identifier": history.id}
    mark |= {"datePublished": now, **({"digitalSourceType": _GENERATED} if is_generated else {})}
    marked = json.dumps(mark, indent=2).encode() + b"\n"
    provenance = Provenance(
        artifact_status="authoritative" if history.status == "authoritative" else "published",
        ai_generated=is_generated,
        contributions=[
            Contribution(run.role, run.actor.id, run.contract.model_id, run.contract.skill_digests)
            for run in history.runs
        ],
        sources=[Cited(source.digest, _public(source.url)) for source in case.ledger.sources],
        claims=len(case.ledger.claims),
        repairs=history.proposal.repairs,
        checks=[check.name for check in history.evidence.checks],
        resolved_findings=len(history.resolved),
        approver=history.approval.actor.id,
        approved_at=history.approval.at,
        answered=history.approval.body.answered,
        shown=history.approval.body.shown,
        publisher=publisher.id,
        published_at=now,
        gate_decision=gate_decision,
        history=history.head,
        mark=digest_bytes(marked),
    )
    envelope = seal(signer, PREDICATE_TYPE, case.name, history.id, msgspec.to_builtins(provenance))
    return {
        case.name + MARK_SUFFIX: marked,
        case.name + STATEMENT_SUFFIX: envelope.encode() + b"\n",
        case.name: case.content,
    }


def is_mark(name: str, content: bytes) -> bool:
    """Whether this is a mark as `files_for` writes them. One may be left from a publication that was cut short."""
    return name.endswith(MARK_SUFFIX) and bool(re.fullmatch(_MARK_SHAPE, content))


def only(public_key: str) -> FindIssuer:
    """Trust in one key, and nothing of this machine."""
    issuer = Issuer(keyid := keyid_of(public_key.strip()), keyid[:16], public_key.strip(), ())
    return {keyid: issuer}.get


def verify(path: str, find_issuer: FindIssuer) -> Verified:
    """Offline, so it cannot know of a skill that was revoked after publication."""
    ask = "Get the file and the two beside it from their publisher again."
    if not os.path.isfile(path):
        raise SkillvisorError("not_found", f"There is no file {path}.", "Name the published file.")
    if (envelope := read_text(path + STATEMENT_SUFFIX, _LARGEST_STATEMENT)) is None:
        raise Refusal("missing_evidence", f"There is no {path + STATEMENT_SUFFIX} beside it.", ask)
    try:
        statement = unseal(envelope, PREDICATE_TYPE, find_issuer)
        provenance = msgspec.convert(statement.predicate, Provenance)
    except msgspec.ValidationError as error:
        raise Refusal("malformed_evidence", f"Its statement cannot be used: {error}.", ask) from None
    except Refusal as refusal:
        if refusal.code == "untrusted_issuer":
            fix = "Give the publisher's key with --key; they print it with `skillvisor trust key`."
            raise Refusal(refusal.code, refusal.message, fix) from None
        raise Refusal(fault_code(refusal), refusal.message, ask) from None
    for file, digest in ((path, statement.digest), (path + MARK_SUFFIX, provenance.mark)):
        if digest_of_file(file) != digest:
            raise Refusal("tampered", f"{file} is missing, or is not what was signed.", ask)
    return Verified(
        statement.digest, statement.name, provenance.artifact_status, "passed", statement.issuer.name, provenance
    )


def digest_of_file(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return "sha256:" + file_digest(file, "sha256").hexdigest()


def _public(url: str) -> str:
    """A login or a query may hold a token."""
    found = re.fullmatch(r"(https?://)(?:[^/?#]*@)?([^?#\s]*)(?:[?#].*)?", url, re.DOTALL)
    return found[1] + found[2] if found else ""
