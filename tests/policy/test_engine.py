import pytest

from skillvisor import Refusal, UsageError
from skillvisor.policy import addresses, capabilities
from skillvisor.policy.engine import Entity, Policy, PolicyFile, Request
from skillvisor.policy.skills import about_skill
from skillvisor.trust.statements import Approval

PERMIT = "permit (principal, action, resource);"
CLEAN = {"complete": True, "critical": 0, "high": 0, "rules": [], "packages": [], "unpinned": 0}
APPROVAL = Approval(ref="gh:a/b", risk="L1", submitter="one", approver="other")
LOAD = about_skill("one", "load", "pdf", APPROVAL, {"channel": "approved"})


def files(*texts):
    return tuple(PolicyFile(f"{number}.cedar", text) for number, text in enumerate(texts))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("forbid (principal, action, resource);", "Policy forbids load here. [policy 1, 0.cedar]"),
        ('@id("x") @reason("Not today.") forbid (principal, action, resource);', "Not today. [x, 0.cedar]"),
        ('forbid (principal, action == Action::"lod", resource);', "0.cedar is broken"),
        ("forbid (principal, action, resource) when { 9223372036854775807 + 1 > 0 };", "could not be evaluated"),
    ],
)
@pytest.mark.parametrize("layer", ["granting", "restricting"])
def test_a_forbid_or_a_fault_in_any_layer_denies(layer, text, cause):
    with pytest.raises(Refusal) as refused:
        Policy(**{layer: files(text)}).require(LOAD)
    assert cause in refused.value.message
    assert refused.value.fix


def test_a_decision_names_the_owners_permit_and_a_restricting_file_cannot_give_one():
    assert Policy(restricting=files(PERMIT)).require(LOAD).policies == ("use-approved-skills",)
    unknown = Request("skills", LOAD.principal, "unheardOf", Entity("Skill", "x", {}), {})
    assert Policy(granting=files(PERMIT)).decide(unknown).allowed
    assert Policy(restricting=files(PERMIT)).decide(unknown).reason == "No policy permits unheardOf here."


@pytest.mark.parametrize(
    ("risk", "analysis", "allowed"),
    [
        ("L1", {}, True),
        ("L2", {}, False),
        ("unheard of", {}, False),
        ("L0", {"high": 1}, False),
        ("L0", {"critical": 1}, False),
        ("L0", {"complete": False}, False),
    ],
)
def test_what_may_be_tried_untrusted(risk, analysis, allowed):
    request = about_skill("one", "loadUntrusted", "pdf", APPROVAL._replace(risk=risk), CLEAN | analysis)
    assert Policy().decide(request).allowed == allowed
    assert "skillvisor submit" in Policy("strict").decide(request).fix or not allowed


@pytest.mark.parametrize(
    ("held", "tier"),
    [
        ([], "L0"),
        (["fs.read:unknown"], "L1"),
        (["fs.read:a", "net.connect:a.invalid"], "L2"),
        (["net.connect:unknown"], "L3"),
    ],
)
def test_tiers(held, tier):
    assert capabilities.tier_of(held) == tier


@pytest.mark.parametrize("text", ["fs.read", "fs.read:", "fs.burn:a"])
def test_what_is_not_a_capability(text):
    with pytest.raises(UsageError):
        capabilities.split(text)


@pytest.mark.parametrize(
    "address",
    [
        "10.0.0.1",
        "224.0.0.1",
        "168.63.129.16",
        "::ffff:168.63.129.16",
        "2002:a00:1::",
        "64:ff9b::a00:1",
        "fec0::1",
        "::a00:1",
    ],
)
def test_addresses_that_are_not_public(address):
    assert not addresses.is_public(address)


def test_public_and_loopback_addresses():
    assert all(
        map(addresses.is_public, ["1.1.1.1", "2606:4700::1", "::ffff:1.1.1.1", "64:ff9b::101:101", "2002:101:101::"])
    )
    assert [addresses.is_loopback(host) for host in ("localhost", "::1", "localhost.invalid")] == [True, True, False]


def test_a_policy_on_the_whole_context_sees_all_of_it():
    exact = 'forbid (principal, action == Action::"load", resource) unless { context == {channel: "approved"} };'
    policy = Policy(granting=files(exact))
    assert policy.decide(LOAD).allowed
    assert not policy.decide(LOAD._replace(context={"channel": "approved", "unnamed": 1})).allowed
