"""The pure checks, each on both sides of its line. scripts/mutate.py holds these tests to every check."""

import json

import pytest

from skillvisor import Refusal, SkillvisorError
from skillvisor.clock import timestamp
from skillvisor.trust import channels, freshness, notices
from skillvisor.trust.channels import Stop
from skillvisor.trust.envelope import seal, unseal
from skillvisor.trust.keys import Issuer, Signer, is_signed_by, keyid_of
from skillvisor.trust.statements import Approval, check_current, sign, verify

SIGNER = Signer(b"1" * 32)
ISSUERS = {SIGNER.keyid: Issuer(SIGNER.keyid, "platform", SIGNER.public_key, ("*",))}
DIGEST = "sha256:" + "a" * 64
NOW = 1_800_000_000


@pytest.mark.parametrize("standing", channels.STANDINGS)
@pytest.mark.parametrize("accepted", [True, False])
def test_what_loads(standing, accepted):
    if (standing, accepted) in {("approved", True), ("approved", False), ("superseded", True)}:
        assert channels.check_loadable(standing, pin_accepted=accepted) is None
        return
    with pytest.raises(Refusal) as refused:
        channels.check_loadable(standing, pin_accepted=accepted)
    assert ("restore --yes" in refused.value.fix) == (standing == "superseded")


@pytest.mark.parametrize("channel", ["revoked", "quarantined"])
def test_a_stop_refuses_under_its_own_name(channel):
    channels.check_not_stopped(None)
    with pytest.raises(Refusal, match="leaks") as refused:
        channels.check_not_stopped(Stop(channel, "leaks", "platform", ""))
    assert refused.value.code == channel


def test_an_approval_without_a_term_does_not_expire():
    assert check_current(Approval(), "9999") is None


@pytest.mark.parametrize(("ref", "skill_id"), [(".", "/project"), ("./pdf", "/project/pdf")])
def test_a_projects_folder_is_named_from_its_top(ref, skill_id):
    envelope = sign(SIGNER, Approval(ref=ref, digest=DIGEST, issuer=SIGNER.keyid))
    assert verify(Approval, envelope, skill_id, DIGEST, ISSUERS.get)[0].ref == ref


def test_a_subject_must_have_a_digest():
    with pytest.raises(Refusal, match="subject is malformed"):
        unseal(seal(SIGNER, "urn:x", "name", "sha256:abc", {}), "urn:x", ISSUERS.get)


def test_keys_name_their_algorithm():
    signature = SIGNER.sign(b"text")
    assert is_signed_by(SIGNER.public_key, b"text", signature)
    assert is_signed_by(SIGNER.public_key.removeprefix("ed25519:"), b"text", signature) is False
    with pytest.raises(SkillvisorError, match="not a public key"):
        keyid_of("ed25519:AAAA")


@pytest.mark.parametrize(
    ("news", "clock", "cause"),
    [
        (timestamp(NOW - 3600), timestamp(NOW + 300), None),
        (timestamp(NOW - 3601), "", "for 1 hour"),
        (timestamp(NOW), timestamp(NOW + 301), "set back"),
        ("", "", "not finished a sync"),
    ],
)
def test_freshness(news, clock, cause):
    if cause is None:
        assert freshness.check_fresh("L3", freshness.DEFAULT_LIMITS, news, clock, NOW) is None
        return
    with pytest.raises(Refusal, match=cause):
        freshness.check_fresh("an unknown tier", freshness.DEFAULT_LIMITS, news, clock, NOW)


def test_offline_limits_only_tighten_and_name_a_mistake():
    own = freshness.parse_limits({"l0": "1h", "L3": "9d"})
    assert freshness.tighten({}, own) == freshness.DEFAULT_LIMITS | {"L0": 3600}
    with pytest.raises(SkillvisorError, match=r"registry.offline.*'L4'"):
        freshness.parse_limits({"L4": "1h"})


def test_an_acknowledgement_is_one_nodes_and_well_formed():
    kind, keys = notices.Acknowledgement, [SIGNER.public_key]
    envelope = notices.sign(SIGNER, "one", kind(7, ""))
    assert notices.verify(kind, envelope, "one", keys).publication == 7
    with pytest.raises(Refusal, match="somebody else"):
        notices.verify(kind, envelope, "other", keys)
    with pytest.raises(Refusal, match="publication"):
        notices.verify(kind, notices.sign(SIGNER, "one", kind("seven", "")), "one", keys)
    assert json.loads(envelope)["signatures"][0]["keyid"] == SIGNER.keyid
