import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import Action, cli_command, group

if TYPE_CHECKING:
    from skillvisor.assurance.actors import Who
    from skillvisor.assurance.summary import Artifact
    from skillvisor.delivery.workspace import Workspace

_artifact = click.argument("artifact", metavar="ID")
_claims = click.option(
    "--claims", metavar="FILE", help="The claim ledger. By default FILE.claims.json, if it is there."
)
_reason = click.option("--reason", required=True, metavar="TEXT", help="Why. It is signed.")
_note = click.option("--note", default="", metavar="TEXT", help="A remark that is signed and blocks nothing.")


def _step(flow: Callable[..., "Artifact"]) -> Action:
    """A step by somebody. `flow` gets the workspace and `who`, and an ID that names a file stands for its bytes."""

    @click.option("--agent", default="", metavar="NAME", help="Act as this agent, not as yourself.")
    @click.option("--session", default="", metavar="ID", help="The agent's session, whose skills the log knows.")
    @click.option("--workload", default="", metavar="ID", help="Act as one of your workloads.")
    @functools.wraps(flow)
    def run(agent: str, session: str, workload: str, as_json: bool, **arguments: Any) -> int:
        from skillvisor.assurance import actors
        from skillvisor.cli import artifact_screen

        if "artifact" in arguments:
            arguments["artifact"] = _id(arguments["artifact"])
        with output.open_workspace() as workspace:
            done = flow(workspace, actors.in_shell(actors.Who(agent, session, workload), os.environ), **arguments)
        status = output.finish(done, as_json, artifact_screen.render)
        return output.fail(done.error, False) if done.error and not as_json else status

    return run


def _id(typed: str) -> str:
    from skillvisor.assurance.provenance import digest_of_file

    return digest_of_file(typed) or typed


@cli_command(name="list")
@click.option("--status", default="", metavar="STATE", help="Only those that are, say, reviewed.")
def list_artifacts(status: str, as_json: bool) -> int:
    """List the artifacts, as each stood after its last step."""
    from skillvisor.assurance import archive
    from skillvisor.cli import artifact_screen

    with output.open_workspace() as workspace:
        found = archive.entries(workspace.home, status)
    return output.finish({"artifacts": found}, as_json, lambda _: artifact_screen.render_list(found))


@cli_command(name="propose")
@click.argument("file")
@_claims
@click.option("--data-class", default="", metavar="CLASS", help="public, internal (the default) or confidential.")
@_step
def propose(workspace: "Workspace", who: "Who", file: str, claims: str | None, data_class: str) -> "Artifact":
    """Hand in a file. Whoever does is its writer, and can neither review nor approve it.

    \b
    skillvisor artifact propose post.md --agent writer
    """
    from skillvisor.assurance import actors, drafts, writing
    from skillvisor.cli import terminal

    draft = drafts.from_file(workspace, file, claims)
    if who == actors.PERSON and terminal.can_ask():
        who = actors.Who(terminal.ask("Which agent wrote it? Give it a name, or nothing if you wrote it yourself: "))
    return writing.propose(workspace, draft, who, data_class=data_class)


@cli_command(name="review")
@_artifact
@click.option("--object", "typed", multiple=True, nargs=2, metavar="WHERE WHY", help="Object to a claim id or passage.")
@click.option("--objections", metavar="FILE", help="Objections and contradictions as JSON.")
@_note
@_step
def review(
    workspace: "Workspace", who: "Who", artifact: str, typed: list[tuple[str, str]], objections: str | None, note: str
) -> "Artifact":
    """Give a review, and have the claims checked against their sources.

    \b
    skillvisor artifact review ID --agent reviewer
    skillvisor artifact review ID --agent reviewer --object c2 "the source says the opposite"
    """
    from skillvisor.assurance import drafts, judging, ledger

    given = [ledger.Objection(why, where[:2000], where) for where, why in typed]
    if objections:
        given += ledger.parse(ledger.Review, drafts.read_json(objections, 16 << 20), objections).objections
    return judging.review(workspace, artifact, who, given, note)


@cli_command(name="repair")
@_artifact
@click.argument("file")
@_claims
@_step
def repair(workspace: "Workspace", who: "Who", artifact: str, file: str, claims: str | None) -> "Artifact":
    """Hand in a version that differs only where the last one failed."""
    from skillvisor.assurance import drafts, writing

    return writing.repair(workspace, artifact, drafts.from_file(workspace, file, claims), who)


@cli_command(name="assure")
@_artifact
@_step
def assure(workspace: "Workspace", who: "Who", artifact: str) -> "Artifact":
    """Run the independent checks, and ask the gate."""
    from skillvisor.assurance import judging

    return judging.assure(workspace, artifact, who)


@cli_command(name="resolve")
@_artifact
@click.argument("findings", nargs=-1, required=True, metavar="FINDING...")
@_reason
@_step
def resolve(workspace: "Workspace", who: "Who", artifact: str, findings: tuple[str, ...], reason: str) -> "Artifact":
    """Settle a contradiction, or overrule an objection or a guess."""
    from skillvisor.assurance import deciding

    return deciding.resolve(workspace, artifact, findings, reason, who)


@cli_command(name="approve")
@_artifact
@options.yes
@_note
@_step
def approve(workspace: "Workspace", who: "Who", artifact: str, yes: bool, note: str) -> "Artifact":
    """Read the artifact with its evidence, and approve it. What you were shown is kept."""
    from skillvisor.assurance import deciding
    from skillvisor.cli import artifact_screen

    briefing = deciding.brief(workspace, artifact, who)
    return deciding.approve(workspace, briefing.id, briefing.digest, artifact_screen.put(briefing, yes), who, note)


@cli_command(name="reject")
@_artifact
@_reason
@_step
def reject(workspace: "Workspace", who: "Who", artifact: str, reason: str) -> "Artifact":
    """Send it back to its writer, and take back any approval."""
    from skillvisor.assurance import deciding

    return deciding.reject(workspace, artifact, reason, who)


@cli_command(name="publish")
@_artifact
@click.option("--to", default="", metavar="WHERE", help="A configured destination, or a folder. Default: published/.")
@click.option("--branch", default="", metavar="NAME", help="Commit it to this branch of the project's repository.")
@_step
def publish(workspace: "Workspace", who: "Who", artifact: str, to: str, branch: str) -> "Artifact":
    """Ask the gate again, and publish it with its signed provenance and its AI mark."""
    from skillvisor.assurance import publishing

    return publishing.publish(workspace, artifact, to, branch, who)


@cli_command(name="endorse")
@_artifact
@_reason
@_step
def endorse(workspace: "Workspace", who: "Who", artifact: str, reason: str) -> "Artifact":
    """Make a published artifact authoritative."""
    from skillvisor.assurance import deciding

    return deciding.endorse(workspace, artifact, reason, who)


@cli_command(name="show")
@_artifact
@click.option("--content", is_flag=True, help="Also print its text and its claims, as a reviewer needs them.")
def show(artifact: str, content: bool, as_json: bool) -> int:
    """Show where an artifact stands, and what blocks it now."""
    from skillvisor.assurance import summary
    from skillvisor.cli import artifact_screen

    with output.open_workspace() as workspace:
        found = summary.show(workspace, _id(artifact))
        more = artifact_screen.render_content(workspace, found.id) if content else ""
    return output.finish(found, as_json, lambda _: artifact_screen.render(found) + more)


@cli_command(name="graph")
@_artifact
@click.option("--prov", is_flag=True, help="Print it as W3C PROV-JSON.")
def show_graph(artifact: str, prov: bool, as_json: bool) -> int:
    """Show each claim with its status and its evidence."""
    from skillvisor.assurance import briefing, graph

    with output.open_workspace() as workspace:
        if prov:
            return output.finish(graph.prov(workspace, _id(artifact)), True, str)
        found = graph.graph(workspace, _id(artifact))
    lines = [*briefing.outline(found), *map(briefing.describe, found.runs)]
    return output.finish(found, as_json, lambda _: output.lines(lines))


@cli_command(name="dossier")
@_artifact
def show_dossier(artifact: str, as_json: bool) -> int:
    """Reconstruct its models, skills, sources, reviews and the decision, with what the approver saw."""
    from skillvisor.assurance.dossier import dossier
    from skillvisor.cli import artifact_screen

    with output.open_workspace() as workspace:
        return output.finish(dossier(workspace, _id(artifact)), as_json, artifact_screen.render_dossier)


@cli_command(name="verify")
@click.argument("file")
@click.option("--key", default="", metavar="KEY", help="The publisher's public key. By default, those trusted here.")
def verify(file: str, key: str, as_json: bool) -> int:
    """Check a published file against the statement beside it, offline."""
    from skillvisor.assurance import provenance
    from skillvisor.cli import artifact_screen

    with output.open_workspace(is_global=True) as workspace:
        verified = provenance.verify(file, provenance.only(key) if key else workspace.find_issuer)
    return output.finish(verified, as_json, artifact_screen.render_verified)


@cli_command(name="schema")
@click.argument("what", default="claims", type=click.Choice(["claims", "objections", "contract", "step", "provenance"]))
def schema(what: str, as_json: bool) -> int:
    """Print the JSON Schema of a ledger, a review, the output contract or a signed statement."""
    import msgspec

    from skillvisor.assurance import ledger, provenance, steps
    from skillvisor.runtime import contract

    kinds = {
        "claims": ledger.Ledger,
        "objections": ledger.Review,
        "step": steps.Step,
        "provenance": provenance.Provenance,
    }
    document = contract.schema()
    if what in kinds:
        document = {"$schema": document["$schema"], **msgspec.json.schema(kinds[what])}
    output.write(msgspec.json.format(msgspec.json.encode(document)).decode() + "\n")
    return 0


command = group(
    "Check and govern",
    "artifact",
    """Take what an agent wrote through review and checks to publication.

    \b
    skillvisor artifact propose post.md --agent writer
    skillvisor artifact review post.md --agent reviewer
    skillvisor artifact assure post.md
    skillvisor artifact approve post.md
    skillvisor artifact publish post.md

    ID is an artifact's id, its first characters, or a file with its bytes.
    """,
    [
        list_artifacts,
        propose,
        review,
        repair,
        assure,
        resolve,
        approve,
        reject,
        publish,
        endorse,
        show,
        show_graph,
        show_dossier,
        verify,
        schema,
    ],
)
