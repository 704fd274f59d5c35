"""An organisation's own tests on a candidate, as in-toto test results that its CI signs."""

from collections.abc import Iterable, Sequence

from skillvisor.admission.context import Root
from skillvisor.errors import Refusal
from skillvisor.trust.envelope import Statement, seal, unseal
from skillvisor.trust.keys import Issuer, Signer, keyid_of

PREDICATE_TYPE = "https://in-toto.io/attestation/test-result/v0.1"


def sign(signer: Signer, digest: str, passed: bool, url: str, now: str) -> str:
    predicate: dict[str, object] = {"result": "PASSED" if passed else "FAILED", "configuration": [], "signedAt": now}
    return seal(signer, PREDICATE_TYPE, "skill", digest, predicate | ({"url": url} if url else {}))


def signed_at(statement: Statement) -> str:
    return str(statement.predicate.get("signedAt", ""))


def read(envelope: str, attesters: Sequence[Root]) -> Statement:
    """Refuses an envelope that none of `attesters` signed."""
    issuers = (Issuer(keyid_of(root.material), root.name, root.material, (root.scope,)) for root in attesters)
    return unseal(envelope, PREDICATE_TYPE, {issuer.keyid: issuer for issuer in issuers}.get)


def tested_by(digest: str, envelopes: Iterable[str], attesters: Sequence[Root]) -> str:
    """An attester who says that the tests passed, unless any says that they failed."""
    results = []
    for envelope in envelopes:
        try:
            statement = read(envelope, attesters)
        except Refusal:
            continue
        if statement.digest == digest:
            results.append((statement.predicate.get("result") == "PASSED", statement.issuer.name))
    passed, name = min(results, default=(False, ""))
    return name if passed else ""
