"""The publication authority. Nothing else in the product writes an artifact out."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from skillvisor.assurance import archive, authority, gate, provenance, settings, summary
from skillvisor.assurance.actors import PERSON, Who
from skillvisor.assurance.case import Case
from skillvisor.assurance.findings import Finding, finding
from skillvisor.assurance.outlets import Outlet, open_outlet
from skillvisor.assurance.settings import Destination
from skillvisor.assurance.steps import Published
from skillvisor.assurance.summary import Artifact
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.runtime import equipment
from skillvisor.skill.digest import digest_bytes
from skillvisor.state import keyring
from skillvisor.trust.envelope import unseal

DEFAULT_FOLDER = "published"


def publish(workspace: Workspace, artifact: str, to: str = "", branch: str = "", who: Who = PERSON) -> Artifact:
    """`to` names a destination. Where none is configured, it is a folder, on `branch` of this repository if given."""
    home = workspace.home
    with authority.attempt(workspace, Published, artifact, who) as (history, actor), ExitStack() as cleanup:
        name, destination = _destination(workspace, to, branch)
        decision_id = authority.require(workspace, history, actor, "publish", destination=name)
        case = Case(workspace, history)
        unfit = _unfit(history.proposal.data_class, name, destination)
        gate_decision = gate.decide(case, actor, name, unfit).require()
        files = provenance.files_for(case, keyring.identity(home).signer, actor, gate_decision)
        outlet = open_outlet(destination, cleanup)
        _check_nothing_is_lost(workspace, outlet, case.name, files)
        location = outlet.location(case.name)

        def last_look() -> None:
            # Reaching a repository takes time. Recorded first: what cannot be logged is not published.
            with home.db.transaction():
                now = archive.load(home, history.id)
                now.check_may(Published, actor)
                decided = gate.decide(Case(workspace, now), actor, name, unfit).require()
                facts = {"artifact": history.id, "by": actor.id, "decision_id": decided, "location": location}
                workspace.record("artifact.released", case.name, history.id, **facts)

        outlet.deliver(files, f"Publish {case.name}\n\nArtifact: {history.id}\n", last_look)
        body = Published(location, digest_bytes(files[case.name + provenance.STATEMENT_SUFFIX]), gate_decision)
        with home.db.transaction():
            return summary.record(workspace, archive.load(home, history.id), actor, decision_id, body)


def _destination(workspace: Workspace, to: str, branch: str) -> tuple[str, Destination]:
    configured = settings.destinations(settings.read(workspace.config))
    if not to and len(configured) == 1:
        (to,) = configured
    if to in configured and not branch:
        return to, configured[to]
    # A caller on another machine does not choose a path on this one.
    if configured or workspace.door == "http":
        fix = f"Name one of them: {', '.join(configured)}." if configured else "Add one under [assurance.destinations]."
        if not to and not branch:
            raise UsageError("no_destination", "No destination was named.", fix)
        raise Refusal("unauthorised_publication", "Only a configured destination can be published to.", fix)
    project = equipment.project_of(workspace)
    if branch:
        return f"git:{branch}", Destination(to, project, branch)
    folder = os.path.join(workspace.cwd, os.path.expanduser(to)) if to else os.path.join(project, DEFAULT_FOLDER)
    return os.path.realpath(folder), Destination(folder)


def _unfit(data_class: str, name: str, destination: Destination) -> list[Finding]:
    message = f"Its data is {data_class}, and {name} takes only {', '.join(destination.data_classes) or 'nothing'}."
    return [] if data_class in destination.data_classes else [finding("exfiltration", "data_class", message)]


def _check_nothing_is_lost(workspace: Workspace, outlet: Outlet, name: str, files: Mapping[str, bytes]) -> None:
    """Only the same bytes, or an earlier publication of ours that nobody has edited since, may be replaced."""
    present = {one: content for one in files if (content := outlet.read(one)) is not None}
    ours = {digest_bytes(content) for content in files.values()}
    if envelope := present.get(name + provenance.STATEMENT_SUFFIX):
        with suppress(Refusal):
            statement = unseal(envelope.decode(errors="replace"), provenance.PREDICATE_TYPE, workspace.find_issuer)
            ours |= {statement.digest, digest_bytes(envelope)}
    for one, content in present.items():
        digest = digest_bytes(content)
        is_stored = one == name and archive.was_published(workspace.home, digest)
        if not (digest in ours or is_stored or provenance.is_mark(one, content)):
            message = f"{outlet.location(one)} is there already, and is not an unchanged earlier publication."
            raise Refusal("would_overwrite", message, "Move it away, or publish elsewhere.")
