"""Signed evidence, bound to the product's version and the policy in force.

Only the last record of a kind counts, and the log says which that is. So a good result cannot be brought back by
deleting the bad one that followed it.
"""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

from skillvisor.clock import parse_duration, timestamp
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.policy.engine import areas
from skillvisor.records import to_plain
from skillvisor.skill.digest import digest_bytes
from skillvisor.state import keyring, rollout
from skillvisor.trust.envelope import FindIssuer, canonical, forged, seal, unseal
from skillvisor.trust.keys import Issuer

PREDICATE_TYPE = "urn:skillvisor:evidence:v1"
# The sections that decide what is admitted and what may be done, beside the Cedar files.
_RULING_SECTIONS = ("admission", "approvals", "assurance", "limits", "registry", "runtime", "sandbox")
_CLOCK_SKEW_SECONDS = 300


class Evidence(NamedTuple):
    """`digest` is that of the envelope. `policy` is the digest of the policy that was in force."""

    kind: str
    digest: str
    product: str
    policy: str
    recorded_at: str
    signer: str
    facts: dict[str, Any]
    envelope: str


def record(workspace: Workspace, kind: str, facts: Mapping[str, Any]) -> Evidence:
    """Sign `facts`, which may hold named tuples, and make them the evidence of this kind."""
    return keep(workspace, verify(sign(workspace, kind, facts), kind, _own_keys(workspace)))


def sign(workspace: Workspace, kind: str, facts: Mapping[str, Any]) -> str:
    plain = to_plain(facts)
    predicate = {"product": product(), "policy": policy_digest(workspace), "recorded_at": workspace.home.now()}
    signer = keyring.identity(workspace.home).signer
    return seal(signer, PREDICATE_TYPE, kind, digest_of(plain), predicate | {"facts": plain})


def verify(envelope: str, kind: str, find_issuer: FindIssuer) -> Evidence:
    statement = unseal(envelope, PREDICATE_TYPE, find_issuer)
    said = statement.predicate
    texts = [said.get(name) for name in ("product", "policy", "recorded_at")]
    is_whole = all(isinstance(text, str) for text in texts) and isinstance(said.get("facts"), dict)
    if statement.name != kind or not is_whole:
        raise forged(f"it is not evidence of the kind {kind}")
    made_with, policy, recorded_at = map(str, texts)
    digest = digest_bytes(envelope.encode())
    return Evidence(kind, digest, made_with, policy, recorded_at, statement.issuer.name, said["facts"], envelope)


def keep(workspace: Workspace, evidence: Evidence) -> Evidence:
    with workspace.home.db.transaction():
        row = (evidence.digest, evidence.kind, evidence.envelope)
        workspace.home.db.query("INSERT INTO evidence VALUES (?, ?, ?) ON CONFLICT DO NOTHING", *row)
        workspace.record(f"evidence.{evidence.kind}", evidence.kind, evidence.digest, signer=evidence.signer)
    return evidence


def latest(workspace: Workspace, kind: str, find_issuer: FindIssuer | None = None) -> Evidence | None:
    """The last evidence of this kind, verified; by default against this home's own keys. It may be outdated."""
    db = workspace.home.db
    digest = db.value("SELECT digest FROM events WHERE type = ? ORDER BY seq DESC LIMIT 1", f"evidence.{kind}")
    if digest is None:
        return None
    envelope = db.value("SELECT envelope FROM evidence WHERE digest = ?", digest) or ""
    if digest_bytes(envelope.encode()) != digest:
        raise Refusal("tampered", f"The last {kind} evidence was removed or changed.", "Record it again.")
    return verify(envelope, kind, find_issuer or _own_keys(workspace))


def outdated(workspace: Workspace, evidence: Evidence) -> str:
    """Why this evidence no longer counts; empty if it does."""
    if evidence.product != product():
        return f"It was made with Skillvisor {evidence.product}, and this is {product()}."
    if evidence.policy != policy_digest(workspace):
        return "It was made under another policy than the one in force here."
    return too_old(workspace, evidence)


def too_old(workspace: Workspace, evidence: Evidence) -> str:
    term, now = rollout.read(workspace.config).evidence_term, workspace.home.clock()
    if evidence.recorded_at > timestamp(now + _CLOCK_SKEW_SECONDS):
        return f"It is dated {evidence.recorded_at}, which is in the future."
    if evidence.recorded_at < timestamp(max(0, now - parse_duration(term))):
        return f"It is from {evidence.recorded_at[:10]}, and evidence counts for {term}."
    return ""


def product() -> str:
    return version("skillvisor")


def policy_digest(workspace: Workspace) -> str:
    """By what the files say and not where they lie, so a copy of a policy has the same digest."""
    policy, config = workspace.policy, workspace.config
    shipped = [file for area in areas() for file in policy.shipped(area)]
    texts = [sorted(file.text for file in files) for files in (shipped, policy.granting, policy.restricting)]
    tables = [[layer.tables.get(name, {}) for name in _RULING_SECTIONS] for layer in (config.system, config.user)]
    return digest_of([policy.preset, texts, tables])


def digest_of(value: object) -> str:
    return digest_bytes(canonical(value).encode())


def _own_keys(workspace: Workspace) -> FindIssuer:
    def find(keyid: str) -> Issuer | None:
        return workspace.find_issuer(keyid) if keyring.own_public_key(workspace.home, keyid) else None

    return find
