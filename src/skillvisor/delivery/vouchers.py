"""Who may vouch for a skill before it is approved: publishers' roots, SSH signers, and the organisation's tests."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from skillvisor.admission.context import Root
from skillvisor.admission.issuers import attestations
from skillvisor.delivery import resolve
from skillvisor.delivery.analysis import context_for
from skillvisor.delivery.issuers import scopes_of
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.registry import catalogue
from skillvisor.skill.digest import hash_bytes, is_digest
from skillvisor.state import keyring
from skillvisor.state.files import read_text
from skillvisor.trust.channels import CANDIDATE
from skillvisor.trust.keys import keyid_of

Kind = Literal["publisher", "signer", "attester"]

_SSH_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+)\s+(AAAA[A-Za-z0-9+/=]+)")


class Voucher(NamedTuple):
    kind: str
    name: str
    fingerprint: str
    scope: str


class TestResult(NamedTuple):
    digest: str
    result: str
    attester: str


def list_vouchers(workspace: Workspace) -> list[Voucher]:
    sql = "SELECT kind, name, fingerprint, scope FROM admission_roots ORDER BY kind, name, fingerprint, scope"
    return [Voucher(*row) for row in workspace.home.db.query(sql)]


def add(workspace: Workspace, kind: Kind, name: str, given: str, sources: Sequence[str]) -> list[Voucher]:
    """`given` is an attester's public key, or the path of a PEM file or of a file of SSH public keys."""
    name = name.strip()
    if not name or not name.isprintable():
        raise UsageError("usage", f"{name!r} is not a name.", "Give the name first, then the key.")
    if kind == "attester":
        keys = {keyid_of(given): given}
    else:
        text = _read(workspace, given)
        materials = [_checked_pem(given, text)] if kind == "publisher" else list(_ssh_keys(given, text))
        keys = {hash_bytes(material.encode()): material for material in materials}
    added = [Voucher(kind, name, key, scope) for key in keys for scope in scopes_of(workspace, sources) or ("*",)]
    with workspace.home.db.transaction():
        workspace.home.db.query_each(
            "INSERT INTO admission_roots (kind, name, fingerprint, scope, material) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (kind, fingerprint, scope) DO UPDATE SET name = excluded.name",
            [(*voucher, keys[voucher.fingerprint]) for voucher in added],
        )
        workspace.record(f"{kind}.trusted", name, keys=sorted(keys), scopes=sorted({one.scope for one in added}))
    return added


def remove(workspace: Workspace, who: str) -> list[Voucher]:
    """By name, or by the start of a fingerprint. What was approved on their word stays approved."""
    found = [
        one
        for one in list_vouchers(workspace)
        if who == one.name or (len(who) >= 8 and one.fingerprint.startswith(who))
    ]
    if not found:
        fix = "`skillvisor trust roots` shows them."
        raise SkillvisorError("not_found", f"No publisher, signer or attester goes by {who!r}.", fix)
    with workspace.home.db.transaction():
        for one in found:
            workspace.home.db.query(
                "DELETE FROM admission_roots WHERE kind = ? AND fingerprint = ? AND name = ?",
                one.kind,
                one.fingerprint,
                one.name,
            )
            workspace.record(f"{one.kind}.distrusted", one.name, keys=[one.fingerprint])
    return found


def attest(workspace: Workspace, text: str, passed: bool, url: str) -> str:
    """Sign a test result, with this home's key, for a digest or for the candidate that `text` names."""
    digest = text if is_digest(text) else _only_candidate(workspace, text)
    envelope = attestations.sign(keyring.identity(workspace.home).signer, digest, passed, url, workspace.home.now())
    workspace.record("tests.signed", text, digest, passed=passed)
    return envelope


def record_result(workspace: Workspace, path: str) -> TestResult:
    """Keep a signed result, and bring the reports of that digest up to date."""
    from skillvisor.delivery.scanning import reanalyse

    envelope, home = _read(workspace, path), workspace.home
    attesters: Sequence[Root] = context_for(home).attesters
    try:
        statement = attestations.read(envelope, attesters)
    except Refusal as refusal:
        fix = "Have it signed again, by a key that was added with `skillvisor trust add-attester`."
        raise Refusal(refusal.code, refusal.message, fix) from None
    with home.db.transaction():
        # Replaying an earlier pass must not undo a failure.
        earlier = home.db.value(
            "SELECT envelope FROM test_results WHERE digest = ? AND keyid = ?", statement.digest, statement.issuer.keyid
        )
        if earlier and attestations.signed_at(attestations.read(earlier, attesters)) > attestations.signed_at(
            statement
        ):
            raise Refusal("stale", "A later result from this attester is recorded.", "Run the tests again.")
        home.db.query(
            "INSERT INTO test_results VALUES (?, ?, ?)"
            " ON CONFLICT (digest, keyid) DO UPDATE SET envelope = excluded.envelope",
            statement.digest,
            statement.issuer.keyid,
            envelope,
        )
        result = TestResult(statement.digest, str(statement.predicate.get("result")), statement.issuer.name)
        workspace.record("tests.recorded", result.attester, result.digest, result=result.result)
    reanalyse(workspace, statement.digest)
    return result


def _only_candidate(workspace: Workspace, text: str) -> str:
    reference = resolve.identify(workspace, text)
    digests = (
        [reference.digest]
        if reference.digest
        else [one.digest for one in catalogue.history(workspace.home, reference.id) if one.standing == CANDIDATE]
    )
    if len(digests) != 1:
        fix = "Name the digest that was tested, as `skillvisor scan --json` or `skillvisor list --json` gives it."
        raise UsageError("usage", f"{text} has {len(digests)} candidates, not one.", fix)
    return digests[0]


def _read(workspace: Workspace, path: str) -> str:
    text = read_text(os.path.join(workspace.cwd, os.path.expanduser(path)))
    if text is None:
        raise SkillvisorError("not_found", f"There is no file {path}.", "Check the path.")
    if "PRIVATE KEY-----" in text:
        raise UsageError("bad_key", f"{path} holds a private key.", "Give the public key or the certificate.")
    return text


def _checked_pem(path: str, text: str) -> str:
    from skillvisor.admission.issuers.oms import check_root

    pem = "".join(line.strip() + "\n" for line in text.splitlines() if line.strip())
    try:
        check_root(pem)
    except ValueError:
        fix = "Give a PEM file with a root certificate, or with a public key on P-256, P-384 or P-521."
        raise UsageError("bad_key", f"{path} holds no certificate or key that can be used.", fix) from None
    return pem


def _ssh_keys(path: str, text: str) -> Iterator[str]:
    """The keys in a .pub file, or in an allowed_signers file as git reads it."""
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    fix = "Give a .pub file, or an allowed_signers file with one key on each line."
    for line in lines or [""]:
        found = _SSH_KEY.search(line)
        try:
            load_ssh_public_key(f"{found[1]} {found[2]}".encode() if found else b"")
        except ValueError:
            raise UsageError("bad_key", f"{path}: {line[:40]!r} is no SSH public key.", fix) from None
        assert found
        # Options such as valid-before narrow what the key may sign, so they are kept for OpenSSH to apply.
        options = line[: found.start()].split(maxsplit=1)[1:]
        yield " ".join([*options, found[1], found[2]])
