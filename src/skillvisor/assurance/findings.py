"""What can stand between an artifact and its release. There is no score: any one open finding blocks."""

from typing import Literal, get_args

from msgspec import Struct

from skillvisor.skill.digest import hash_bytes

Condition = Literal[
    "signature",
    "revoked_skill",
    "unauthorised_action",
    "prompt_injection",
    "exfiltration",
    "unauthorised_publication",
    "unsupported_claim",
    "privacy_legal",
    "critical_test",
    "provenance",
    "contradiction",
    "objection",
    "compliance",
]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
_SHOWN = 80


class Finding(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    condition: Condition
    code: str
    message: str
    # Where it is, as far as that is known. A repair is held to these.
    claim: str = ""
    passage: str = ""
    line: int = 0
    # A judgement or a guess, which an approver may resolve with a reason. Nobody can resolve a fact.
    resolvable: bool = False
    # The other claim of a contradiction.
    against: str = ""


class Check(Struct, frozen=True, forbid_unknown_fields=True):
    """The result of one check, which passed if it has no findings."""

    name: str
    # The digest of how it was configured. The gate takes no result of an older configuration.
    definition: str
    findings: list[Finding]
    # For the approver to read. They do not block.
    notes: list[str]


def finding(
    condition: Condition,
    code: str,
    message: str,
    *,
    claim: str = "",
    passage: str = "",
    line: int = 0,
    resolvable: bool = False,
) -> Finding:
    """The same fault gets the same id each time that it is found."""
    name = hash_bytes("\0".join((condition, code, message, claim, passage)).encode(errors="replace"))[:12]
    return Finding(name, condition, code, message, claim, passage, line, resolvable)


def excerpt(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= _SHOWN else f'"{text[: _SHOWN - 3]}..."'
