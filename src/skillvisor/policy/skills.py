"""The questions about skills that are put to Cedar, in the terms of `schemas/skills.cedarschema`."""

from collections.abc import Mapping
from typing import Any

from skillvisor.policy.capabilities import TIERS
from skillvisor.policy.engine import Entity, Request
from skillvisor.skill.ids import key_of, locate
from skillvisor.trust.statements import Approval


def person(name: str) -> Entity:
    return Entity("Person", name, {"name": name})


def skill(name: str, approval: Approval) -> Entity:
    """A skill as its approval describes it, or as the approval that is being asked for would."""
    ref = key_of(approval.ref)
    return Entity(
        "Skill",
        ref,
        {
            "ref": ref,
            "name": name,
            "digest": approval.digest,
            "source": locate(ref).kind,
            "publisher": approval.publisher,
            "tier": TIERS.index(approval.risk if approval.risk in TIERS else TIERS[-1]),
            "capabilities": approval.capabilities,
            "kinds": sorted({capability.partition(":")[0] for capability in approval.capabilities}),
            "licences": approval.licences,
            "overrides": key_of(approval.overrides),
            "verified_publisher": approval.verified_publisher,
            "tested_by": approval.tested_by,
            "submitter": approval.submitter,
            "approver": approval.approver,
            "issuer": approval.issuer,
            "waived": sorted({waiver["rule"] for waiver in approval.waivers}),
        },
    )


def about_skill(actor: str, action: str, name: str, approval: Approval, context: Mapping[str, Any]) -> Request:
    return Request("skills", person(actor), action, skill(name, approval), context)


def about_directory_line(actor: str, line: str) -> Request:
    return Request("skills", person(actor), "enrolDirectory", Entity("DirectoryLine", line, {"text": line}), {})
