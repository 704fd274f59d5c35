"""Another organisation's approvals, taken in as candidates. Its keys are never trusted here, nor passed on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from skillvisor.delivery import issuers
from skillvisor.delivery.intake import Intake
from skillvisor.delivery.listing import Summary, summarise
from skillvisor.delivery.review import examine
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.fleet import joining, ledger
from skillvisor.records import Failure
from skillvisor.registry import catalogue, stops
from skillvisor.registry.mirror import bundles, tree
from skillvisor.registry.mirror.client import Anchor, VerifiedTree, went_back
from skillvisor.registry.mirror.remote import NodeKey, Remote, parse_location
from skillvisor.skill import ids
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.urn import publisher_of
from skillvisor.state.home import Home
from skillvisor.state.keyring import WITHDRAWN_KEY
from skillvisor.state.locks import exclusive
from skillvisor.trust import statements
from skillvisor.trust.channels import APPROVED, QUARANTINED, REVOKED, Stop
from skillvisor.trust.notices import Withdrawal


class Partner(NamedTuple):
    """`scopes` are the sources that it is listened to about. `secret` is what this registry enrolled there with."""

    name: str
    url: str
    secret: str
    scopes: Sequence[str]
    root: str
    fingerprints: Sequence[str]
    publication: int = 0


class Origin(NamedTuple):
    """How a version came from a partner. `envelope` is the partner's own approval, signed by `issuer`."""

    partner: str
    id: str
    digest: str
    foreign_id: str
    foreign_urn: str
    issuer: str
    envelope: str


def partners(home: Home) -> list[Partner]:
    return [Partner(*fields) for fields in ledger.recall(home, "partners", {}).values()]


def add_partner(workspace: Workspace, name: str, location: str, token: str, sources: Sequence[str]) -> Partner:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
        raise UsageError("usage", f"{name!r} is not a partner's name.", "Use small letters, digits and hyphens.")
    home, url = workspace.home, parse_location(location, workspace.cwd)
    scopes = issuers.scopes_of(workspace, sources) or ("*",)
    key, anchor = joining.connect(home, url, tree.parse_token(token), "")
    partner = Partner(name, url, key.secret if key else "", scopes, *anchor)
    with home.db.transaction():
        _keep(home, name, partner)
        workspace.record("partner.added", name, url=url, root=anchor.fingerprints[0], scopes=scopes)
    return partner


def remove_partner(workspace: Workspace, name: str) -> None:
    """What was approved here from it stays approved."""
    with workspace.home.db.transaction():
        if name not in ledger.recall(workspace.home, "partners", {}):
            raise SkillvisorError("not_found", f"No partner is called {name!r}.", "`skillvisor registry` lists them.")
        _keep(workspace.home, name, None)
        workspace.record("partner.removed", name)


def pull(workspace: Workspace, partner: Partner, failed: list[Failure]) -> list[Summary]:
    """Take in the partner's withdrawals, then what it has newly approved. That is analysed here, and waits."""
    home, key = workspace.home, NodeKey(partner.secret) if partner.secret else None
    with exclusive(home, f"the partner {partner.name}"), closing(Remote(partner.url, key)) as remote:
        cache = home.folder("partners", partner.fingerprints[0])
        verified = VerifiedTree(remote, cache, Anchor(partner.root, tuple(partner.fingerprints)))
        if verified.anchor.root == partner.root and verified.publication <= partner.publication:
            if verified.publication < partner.publication:
                raise went_back(partner.url, f"it has publication {verified.publication}")
            return []
        targets = filter(None, (verified.find(tree.page_name(number)) for number in tree.PAGES))
        pages = [tree.decode_page(verified.read(target)) for target in targets]
        withdrawals = [one for page in pages for one in page.withdrawals]
        _take_withdrawals(workspace, partner, withdrawals)
        own_failures: list[Failure] = []
        offers = _offers(workspace, partner, remote, verified.authority(), pages, withdrawals)
        reviews = examine(workspace, offers, own_failures)
    failed += own_failures
    root, fingerprints = verified.anchor
    done = partner.publication if own_failures else verified.publication
    with home.db.transaction():
        if partner.name in ledger.recall(home, "partners", {}):
            _keep(home, partner.name, partner._replace(root=root, fingerprints=fingerprints, publication=done))
    return [summarise(workspace, review.version, review.report.verdict) for review in reviews]


def _offers(
    workspace: Workspace,
    partner: Partner,
    remote: Remote,
    authority: tree.Authority,
    pages: Sequence[tree.Page],
    withdrawals: Sequence[Withdrawal],
) -> Iterator[Intake | Failure]:
    home, keys = workspace.home, {issuer.keyid: issuer for issuer in authority.issuers}
    records = (record for page in pages for record in page.skills.values())
    for release in (one for record in records for one in tree.decode(record, list[tree.Release])):
        version = release.version
        own_id = _translate(partner, version.id)
        is_wanted = version.standing == APPROVED and any(ids.is_within(version.id, one) for one in partner.scopes)
        if not is_wanted or catalogue.get(home, own_id, version.digest) or stops.find(home, own_id, version.digest):
            continue
        signed = next((one for one in release.approvals if one.keyid in keys), None)
        if signed is None or any(_stops(one, version.id, version.digest, signed.keyid) for one in withdrawals):
            continue
        try:
            approval, _ = statements.verify(statements.Approval, signed.envelope, version.id, version.digest, keys.get)
            statements.check_current(approval, home.now())
            bundle, blobs = bundles.fetch(
                remote, [version._replace(executables=approval.executables)], workspace.limits
            )
        except Refusal as refusal:
            yield Failure(own_id, refusal)
            continue
        origin = Origin(
            partner.name, ids.key_of(own_id), version.digest, version.id, approval.urn, signed.keyid, signed.envelope
        )
        with home.db.transaction():
            home.db.query("INSERT INTO federated VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *origin)
            facts = {"partner": partner.name, "foreign_urn": approval.urn, "signed": signed.envelope}
            workspace.record("skill.federated", own_id, version.digest, **facts)
        licences = {entry[65:]: blobs[entry[:64]] for entry in version.licences if entry[:64] in blobs}
        provenance = (approval.revision, approval.follows, blobs.get(version.commit, b""), licences)
        fetched = Fetched(own_id, publisher_of(own_id), ids.last_name(own_id), bundle, *provenance)
        yield Intake(fetched, submitter=f"partner:{partner.name}")


def _take_withdrawals(workspace: Workspace, partner: Partner, withdrawals: Sequence[Withdrawal]) -> None:
    """A partner stops only what came from it. Short of its revoking that very digest, the owner here decides."""
    home, mark = workspace.home, f"withdrawn:{partner.name}"
    origins = [Origin(*row) for row in home.db.query("SELECT * FROM federated WHERE partner = ?", partner.name)]
    with home.db.transaction():
        seen = ledger.recall(home, mark, 0)
        for withdrawal in (one for one in withdrawals if one.publication > seen):
            for origin in (one for one in origins if _stops(withdrawal, one.foreign_id, one.digest, one.issuer)):
                channel = (
                    REVOKED if (withdrawal.target, withdrawal.channel) == (origin.digest, REVOKED) else QUARANTINED
                )
                stop = Stop(channel, withdrawal.reason or withdrawal.channel, f"partner:{partner.name}", home.now())
                if stops.put(home, origin.digest, stop, [origin.id]):
                    workspace.record(
                        f"skill.{channel}", origin.id, origin.digest, reason=stop.reason, partner=partner.name
                    )
        ledger.remember(home, mark, max([seen, *(one.publication for one in withdrawals)]))


def _stops(withdrawal: Withdrawal, skill_id: str, digest: str, keyid: str) -> bool:
    is_meant = withdrawal.target in (digest, stops.EVERY_DIGEST, WITHDRAWN_KEY + keyid)
    return is_meant and ids.is_within(skill_id, withdrawal.scope)


def _translate(partner: Partner, skill_id: str) -> str:
    """Only gh: and hub: mean the same everywhere. A partner's paths and hosts must not be taken for ours."""
    if skill_id.startswith(("gh:", "hub:")) and ".." not in skill_id.split("/"):
        return skill_id
    return f"https://{partner.name}.invalid#{'/'.join(re.findall('[A-Za-z0-9_-]+', skill_id))}"


def _keep(home: Home, name: str, partner: Partner | None) -> None:
    known = ledger.recall(home, "partners", {}) | {name: partner}
    ledger.remember(home, "partners", {name: one for name, one in known.items() if one})
