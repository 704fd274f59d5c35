"""The terms of an approval, from a review and what the approver consented to. No I/O."""

from collections.abc import Mapping, Sequence
from shlex import quote
from typing import Any, NamedTuple

import msgspec

from skillvisor.admission.report import Finding, Report
from skillvisor.admission.sbom import cyclonedx
from skillvisor.clock import parse_duration, timestamp
from skillvisor.delivery.review import Review
from skillvisor.errors import Refusal, UsageError
from skillvisor.policy import capabilities
from skillvisor.registry.catalogue import Version
from skillvisor.skill.digest import digest_bytes
from skillvisor.trust.statements import Approval

_ACCEPTED = "accepted by the approver"


class Consent(NamedTuple):
    """`yes` alone approves only what passed. `allow` and `deny` widen and narrow the capabilities that were found."""

    yes: bool = False
    accept_findings: bool = False
    waive: Sequence[str] = ()
    reason: str = ""
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    expires: str = ""

    @classmethod
    def of(cls, yes: bool, options: Mapping[str, Any]) -> "Consent":
        """From keyword arguments, where one rule or capability may be given without a list around it."""
        single = {name: [options[name]] for name in ("waive", "allow", "deny") if isinstance(options.get(name), str)}
        return cls(yes, **{**options, **single})

    def check(self) -> None:
        if self.waive and not self.reason.strip():
            raise UsageError("usage", "A waiver is signed together with its reason.", "Add --reason TEXT.")
        for capability in self.allow:
            capabilities.split(capability)
        for capability in self.deny:
            capabilities.split(capability if ":" in capability else f"{capability}:*")
        if self.expires:
            parse_duration(self.expires)


def facts(ref: str, version: Version, report: Report) -> Approval:
    """All that is known before anybody has decided anything."""
    return Approval(
        ref=ref,
        digest=version.digest,
        urn=version.urn,
        publisher=version.publisher,
        revision=version.revision,
        follows=version.follows,
        risk=report.risk,
        capabilities=tuple(report.capabilities),
        executables=version.executables,
        licences=report.licence_ids,
        verified_publisher=report.verified_publisher,
        tested_by=report.tested_by,
        ruleset=report.ruleset,
        submitter=version.submitter,
    )


def settle(ref: str, review: Review, consent: Consent, term: str, now: float) -> Approval:
    """Refuse while a finding stands open; otherwise give the approval, which still lacks its signer and decision."""
    version, report = review.version, review.report
    admitted = admitted_capabilities(review, consent)
    lasts = [parse_duration(duration) for duration in (consent.expires, term) if duration]
    return facts(ref, version, report)._replace(
        # Narrowing limits what a skill may do. It does not make its text any safer.
        risk=max(report.risk, capabilities.tier_of(admitted)),
        capabilities=admitted,
        waivers=_waivers(review, consent),
        report_digest=digest_bytes(msgspec.json.encode(report)),
        sbom_digest=digest_bytes(cyclonedx(report, version.name)),
        issued_at=timestamp(now),
        expires_at=timestamp(now + min(lasts)) if lasts else "",
    )


def admitted_capabilities(review: Review, consent: Consent) -> tuple[str, ...]:
    """What was found, as the last approver and this one adjusted it."""
    admitted = set(review.report.capabilities)
    if (earlier := review.earlier) and earlier.signed:
        before, found_before = set(earlier.signed.approval.capabilities), set(earlier.capabilities)
        admitted = (admitted | (before - found_before)) - (found_before - before)
    denied = {form for capability in consent.deny for form in (capability, capability.removesuffix(":*"))}
    admitted = {one for one in admitted if one not in denied and one.partition(":")[0] not in denied}
    return tuple(sorted(admitted.union(consent.allow)))


def carried_waivers(review: Review) -> dict[str, str]:
    """The reasons of the earlier approval, by fingerprint; so each lapses when the content that it covers changes."""
    signed = review.earlier.signed if review.earlier else None
    return {waiver["fingerprint"]: waiver["reason"] for waiver in signed.approval.waivers} if signed else {}


def open_findings(review: Review) -> list[Finding]:
    carried = carried_waivers(review)
    return [finding for finding in serious(review.report) if finding.fingerprint not in carried]


def analysis_context(report: Report) -> dict[str, Any]:
    """The report in the terms of the policy schema's `Analysis`."""
    severities = [finding.severity for finding in report.findings]
    names = [(f"{one.ecosystem}:{one.name}".lower(), one.version) for one in report.dependencies]
    return {
        "complete": report.complete,
        "critical": severities.count("critical"),
        "high": severities.count("high"),
        "rules": sorted({finding.rule for finding in report.findings}),
        "packages": sorted({name for name, _ in names} | {f"{name}@{version}" for name, version in names if version}),
        "unpinned": sum(not version for _, version in names),
    }


def serious(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if finding.severity in ("high", "critical")]


def _waivers(review: Review, consent: Consent) -> tuple[dict[str, str], ...]:
    reasons = carried_waivers(review)
    for finding in serious(review.report):
        if finding.rule in consent.waive:
            reasons[finding.fingerprint] = consent.reason
        # Accepting a high finding is not a waiver: it does not cover the same content once a rule calls it critical.
        elif finding.severity == "critical" and reasons.get(finding.fingerprint) == _ACCEPTED:
            del reasons[finding.fingerprint]
        elif finding.severity == "high" and consent.accept_findings:
            reasons.setdefault(finding.fingerprint, _ACCEPTED)
    if remaining := [finding for finding in serious(review.report) if finding.fingerprint not in reasons]:
        raise _blocked(remaining, review.version.digest, consent)
    rules = {finding.fingerprint: finding.rule for finding in serious(review.report)}
    return tuple({"rule": rule, "fingerprint": key, "reason": reasons[key]} for key, rule in sorted(rules.items()))


def _blocked(findings: list[Finding], digest: str, consent: Consent) -> Refusal:
    """The fix repeats what was already typed, so that it works at once and drops no --deny."""
    first = min(findings, key=lambda finding: finding.severity != "critical")
    rules = sorted({*consent.waive, *(finding.rule for finding in findings if finding.severity == "critical")})
    has_high = consent.accept_findings or any(finding.severity == "high" for finding in findings)
    valued = {"--waive": rules, "--deny": consent.deny, "--allow": consent.allow, "--expires": [consent.expires]}
    options = ["--yes"] * consent.yes
    options += [f"{option} {quote(value)}" for option, values in valued.items() for value in values if value]
    options += ["--reason TEXT"] * bool(rules) + ["--accept-findings"] * has_high
    more = f" (and {len(findings) - 1} more)" if len(findings) > 1 else ""
    return Refusal(
        "blocked",
        f"It has a {first.severity} finding{more}: {first.rule} at {first.file}:{first.line}: {first.message}",
        f"If you have read it and it is harmless: `skillvisor approve REF@{digest} {' '.join(options)}`.",
    )
