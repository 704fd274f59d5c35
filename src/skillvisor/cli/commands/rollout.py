import os
from typing import TYPE_CHECKING

import click

from skillvisor.cli import options, output, rollout_screen
from skillvisor.cli.options import cli_command, group
from skillvisor.errors import UsageError

if TYPE_CHECKING:
    from skillvisor.delivery.terms import Consent

_FILE = click.Path(exists=True, dir_okay=False)
_role = click.argument("role", type=click.Choice(["security", "privacy", "architecture", "product"]))


@cli_command(name="status")
def status(as_json: bool) -> int:
    """Show each phase's gate and its evidence."""
    from skillvisor.rollout import gates

    with output.open_workspace() as workspace:
        return output.finish(gates.status(workspace), as_json, rollout_screen.status)


@cli_command(name="verdict")
@click.option("--dossier", default="dossier", metavar="FOLDER", show_default=True, help="Where the dossiers go.")
def verdict(dossier: str, as_json: bool) -> int:
    """Give GO, HOLD or REJECT, and write the go-live dossier. Anything but GO exits 3."""
    from skillvisor.rollout.dossier import verdict

    with output.open_workspace() as workspace:
        return output.finish(verdict(workspace, dossier), as_json, rollout_screen.verdict)


@cli_command(name="init")
@click.argument("folder")
def init(folder: str, as_json: bool) -> int:
    """Write a plan and a small task suite to start from."""
    from skillvisor.rollout.experiment import suite

    plan = suite.write(folder)
    said = f"Put your model in {plan}, then run `skillvisor rollout experiment {plan} --check`."
    return output.finish({"plan": plan}, as_json, lambda _: output.lines([said]))


@cli_command(name="experiment")
@click.argument("plan")
@click.option("--check", is_flag=True, help="Check the plan and give its power. No request is made.")
@click.option("--results", default="", metavar="FOLDER", help="Where the results go. [default: beside the plan]")
@click.option("--ratings", multiple=True, type=_FILE, help="A filled-in copy of ratings.csv; one for each rater.")
def experiment(plan: str, check: bool, results: str, ratings: tuple[str, ...], as_json: bool) -> int:
    """Compare installed, explicit, retrieved and coded skills on your tasks and models.

    Run it again to go on after a stop, or to try again the trials that ended in an error.
    """
    from skillvisor.cli.terminal import Terminal
    from skillvisor.rollout.experiment.conduct import Options, conduct

    with output.open_workspace() as workspace:
        terminal = Terminal(workspace, as_json)
        try:
            outcome = conduct(workspace, plan, Options(results, check, ratings), terminal.progress)
        finally:
            terminal.end_progress()
    status = output.finish(outcome, as_json, rollout_screen.experiment)
    return output.fail(outcome.error, False) if outcome.error and not as_json else status


@cli_command(name="shadow")
@click.argument("action", type=click.Choice(["show", "on", "off", "record"]), default="show")
def shadow(action: str, as_json: bool) -> int:
    """Note what the router would have offered, offer nothing, and compare with what was chosen.

    `record` signs the comparison as evidence.
    """
    from skillvisor.rollout import shadow

    with output.open_workspace() as workspace:
        if action in ("on", "off"):
            found = shadow.switch(workspace, action == "on")
        else:
            found = shadow.record(workspace) if action == "record" else shadow.report(workspace)
    return output.finish(found, as_json, rollout_screen.shadow)


@cli_command(name="build")
@click.argument("wheel", type=_FILE)
@click.argument("rebuilt", type=_FILE)
@click.option("--tests", required=True, type=_FILE, help="The JUnit XML of the product's tests.")
@click.option("--audit", required=True, type=_FILE, help="What `pip-audit --format json` printed.")
def build(wheel: str, rebuilt: str, tests: str, audit: str, as_json: bool) -> int:
    """Record that two builds of Skillvisor are the same and are what is installed, with its SBOM."""
    from skillvisor.rollout.build import record

    with output.open_workspace() as workspace:
        return output.finish(record(workspace, wheel, rebuilt, tests, audit), as_json, rollout_screen.build)


@cli_command(name="approve")
@_role
@click.option("--basis", required=True, metavar="DIGEST", help="The basis in the status or dossier that you read.")
@click.option("--output", "path", default="", metavar="FILE", help="Write it to a file, for `rollout import`.")
def approve(role: str, basis: str, path: str, as_json: bool) -> int:
    """Sign an owner's approval of the evidence."""
    from skillvisor.rollout import gates, owners
    from skillvisor.state.files import write_atomically

    if path and os.path.lexists(path):
        raise UsageError("exists", f"{path} exists.", "Name a new file.")
    with output.open_workspace() as workspace:
        approval = owners.sign(workspace, role, basis)
        if path:
            write_atomically(os.path.abspath(path), approval.envelope.encode())
        else:
            owners.take(workspace, role, approval.envelope, gates.status(workspace).basis)
    said = f"Where the evidence is, run `skillvisor rollout import {role} {path}`." if path else "It is recorded."
    return output.finish(approval, as_json, lambda _: output.lines([f"Signed as the {role} owner. {said}"]))


@cli_command(name="import")
@_role
@click.argument("file", type=_FILE)
def take(role: str, file: str, as_json: bool) -> int:
    """Take in an approval that an owner signed on another machine."""
    from skillvisor.rollout import gates, owners
    from skillvisor.state.files import read_text

    with output.open_workspace() as workspace:
        approval = owners.take(workspace, role, read_text(file) or "", gates.status(workspace).basis)
    return output.finish(approval, as_json, lambda _: f"The {role} owner's approval is recorded.\n")


@cli_command(name="list")
def list_canaries(as_json: bool) -> int:
    """Compare each canary with the version in use, and quarantine any that has failed critically."""
    from skillvisor.rollout.canary import watch

    with output.open_workspace() as workspace:
        found = watch(workspace)
    return output.finish(
        {"canaries": found}, as_json, lambda _: "".join(map(rollout_screen.canary, found)) or "None.\n"
    )


@cli_command(name="start")
@options.ref
@click.option("--percent", type=float, default=10, show_default=True, help="How many get the canary.")
@click.option("--of", "unit", type=click.Choice(["nodes", "tasks"]), default="nodes", show_default=True)
@click.option("--for", "term", default="14d", metavar="TERM", show_default=True, help="When it ends by itself.")
@options.with_consent
def start(ref: str, percent: float, unit: str, term: str, consent: "Consent", as_json: bool) -> int:
    """Review a candidate, approve it beside the version in use, and give it to a share. Again, to change the share."""
    from skillvisor.cli.terminal import Terminal
    from skillvisor.rollout.canary import start

    with output.open_workspace(is_global=True) as workspace:
        found = start(workspace, ref, percent, unit, term, consent, Terminal(workspace, as_json))
    return output.finish(found, as_json, rollout_screen.canary)


@cli_command(name="report")
@options.ref
@click.argument("outcome", type=click.Choice(["valid", "invalid", "critical"]))
@click.option("--session", required=True, metavar="ID", help="The session or workload that loaded the skill.")
def report(ref: str, outcome: str, session: str, as_json: bool) -> int:
    """Record what your own check found of one task."""
    from skillvisor.rollout.canary import report

    with output.open_workspace() as workspace:
        digests = report(workspace, ref, session, outcome)
    return output.finish({"digests": digests}, as_json, lambda _: f"Recorded as {outcome}.\n")


@cli_command(name="finish")
@options.ref
def finish(ref: str, as_json: bool) -> int:
    """End a canary, and sign its comparison as evidence. It promotes nothing."""
    from skillvisor.rollout.canary import finish

    with output.open_workspace(is_global=True) as workspace:
        return output.finish(finish(workspace, ref), as_json, rollout_screen.canary)


_canary = group("", "canary", "Try a new version on a share of nodes or tasks.", [list_canaries, start, report, finish])
command = group(
    "Check and govern",
    "rollout",
    "Gather the evidence for going live, and give a verdict.",
    [status, verdict, init, experiment, shadow, _canary, build, approve, take],
)
