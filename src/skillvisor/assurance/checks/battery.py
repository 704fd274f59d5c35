"""Which checks an artifact must pass. The list comes from this file and the configuration, and from nowhere else."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

from skillvisor.assurance import settings
from skillvisor.assurance.case import Case
from skillvisor.assurance.checks import claims, conduct, content, owners
from skillvisor.assurance.findings import Check, Condition, Finding
from skillvisor.runtime.actions import digest_of

CLAIMS = "claims"


class Required(NamedTuple):
    # The conditions that cannot be cleared without its result.
    covers: tuple[Condition, ...]
    definition: str
    examine: Callable[[Case], Iterable[Finding | str]]


def required(case: Case) -> dict[str, Required]:
    data = digest_of(case.settings.personal_data)
    found = {
        "provenance": Required(("provenance",), "", conduct.provenance),
        CLAIMS: Required(("unsupported_claim",), "", claims.check),
        "contradictions": Required(("contradiction",), "", claims.contradictions),
        "compliance": Required(("compliance", "unauthorised_publication"), "", conduct.compliance),
        "digests": Required(("signature", "revoked_skill"), "", conduct.digests),
        "traces": Required(("unauthorised_action",), "", conduct.traces),
        "secrets": Required(("exfiltration",), "", content.find_secrets),
        "personal_data": Required(("privacy_legal",), data, content.find_personal_data),
        "injection": Required(("prompt_injection",), "", content.find_injection),
    }
    for name, check in settings.owner_checks(case.settings, case.name).items():
        covers = (settings.KINDS_OF_CHECK[check.kind],) * check.critical
        found[f"owner:{name}"] = Required(covers, digest_of(check), partial(owners.run, name=name, check=check))
    return found


def run_one(case: Case, name: str) -> Check:
    check = required(case)[name]
    results = list(dict.fromkeys(check.examine(case)))
    findings = [one for one in results if isinstance(one, Finding)]
    return Check(name, check.definition, findings, [one for one in results if isinstance(one, str)])


def run_all(case: Case, first: Collection[str] = ()) -> list[Check]:
    return [run_one(case, name) for name in sorted(required(case), key=lambda name: name not in first)]
