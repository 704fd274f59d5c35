import os
from typing import TYPE_CHECKING

import click

from skillvisor.cli import output
from skillvisor.cli.options import Action, cli_command, group
from skillvisor.clock import parse_since
from skillvisor.policy import engine
from skillvisor.skill.text import printable
from skillvisor.state.files import read_text

if TYPE_CHECKING:
    from skillvisor.runtime.policy_cases import Tested
    from skillvisor.runtime.policy_replay import Explained, Replayed

_MOST_ROWS = 50


def _with_changes(action: Action) -> Action:
    added = click.option("--with", "added", multiple=True, metavar="FILE", help="Add this, or replace its namesake.")
    removed = click.option("--without", "removed", multiple=True, metavar="FILE", help="Leave out a file in force.")
    preset = click.option("--preset", type=click.Choice(engine.PRESETS), help="Use this preset.")
    return added(removed(preset(action)))


@cli_command(name="show")
def show(as_json: bool) -> int:
    """Print the policies that are in force here."""
    with output.open_workspace() as workspace:
        policy = workspace.policy
    shipped = [file for area in engine.areas() for file in policy.shipped(area)]
    files = [(file, False) for file in (*shipped, *policy.granting)] + [(file, True) for file in policy.restricting]
    text = "".join(f"// {file.name}{' (can only forbid)' * only}\n{file.text}\n" for file, only in files)
    listed = [{"name": file.name, "text": file.text, "can_only_forbid": only} for file, only in files]
    return output.finish({"preset": policy.preset, "files": listed}, as_json, lambda _: printable(text))


@cli_command(name="check")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, dir_okay=False))
def check(paths: tuple[str, ...], as_json: bool) -> int:
    """Validate policy files against the schema; by default those that are in force."""
    with output.open_workspace() as workspace:
        files = [engine.PolicyFile(path, read_text(path) or "") for path in paths]
        files = files or [*workspace.policy.granting, *workspace.policy.restricting]
    for file in files:
        engine.validate(file)
    valid = {"valid": True, "files": [file.name for file in files]}
    return output.finish(valid, as_json, lambda _: f"{len(files)} policy file(s) fit the schema.\n")


@cli_command(name="schema")
def schema(as_json: bool) -> int:
    """Print the Cedar schema: all that a policy can refer to."""
    text = engine.schema_text()
    return output.finish({"schema": text}, as_json, lambda _: text)


@cli_command(name="test")
@click.argument("paths", nargs=-1, required=True, metavar="CASES.toml...")
@_with_changes
def test(paths: tuple[str, ...], added: tuple[str, ...], removed: tuple[str, ...], preset: str, as_json: bool) -> int:
    """Check that policy gives each case the answer that it expects.

    \b
    skillvisor policy example writer --cases > writer.toml
    skillvisor policy test writer.toml
    """
    from skillvisor.runtime import policy_cases, policy_drafts

    with output.open_workspace() as workspace:
        draft = policy_drafts.changed(workspace.policy, added, removed, preset)
    return output.finish(policy_cases.run(draft, paths), as_json, _render_tested)


@cli_command(name="explain")
@click.argument("decision", default="")
@_with_changes
@click.option("--since", default="", metavar="WHEN", help="A duration such as 7d, or a UTC date such as 2027-01-31.")
def explain(
    decision: str, added: tuple[str, ...], removed: tuple[str, ...], preset: str, since: str, as_json: bool
) -> int:
    """Say why a decision went as it did, or what a change would have done to the recorded ones.

    \b
    skillvisor policy explain 8907690f046af7e4ac187c2b
    skillvisor policy explain --with new.cedar --since 7d
    """
    from skillvisor.runtime import policy_drafts, policy_replay

    with output.open_workspace() as workspace:
        draft = policy_drafts.changed(workspace.policy, added, removed, preset)
        if decision:
            return output.finish(policy_replay.explain_decision(workspace, draft, decision), as_json, _render_one)
        explained = policy_replay.explain_change(workspace, draft, parse_since(since, workspace.home.clock()))
    return output.finish(explained, as_json, _render_explained)


@cli_command(name="example")
@click.argument("name", type=click.Choice(["coding-agent", "researcher", "writer"]))
@click.option("--cases", is_flag=True, help="Print its test cases instead.")
def example(name: str, cases: bool, as_json: bool) -> int:
    """Print a policy to start from.

    \b
    skillvisor policy example researcher > .atskills/policy.cedar
    """
    from skillvisor.runtime import policy_drafts

    text = policy_drafts.read_file(os.path.join(policy_drafts.EXAMPLES_FOLDER, name + (".toml" if cases else ".cedar")))
    return output.finish({"name": name, "text": text}, as_json, lambda _: text)


def _render_tested(tested: "Tested") -> str:
    failures = [
        f"FAILED {case.file}: {case.name}: expected {case.expected}, got {case.outcome}. {case.reason}"
        for case in tested.cases
        if not case.passed
    ]
    return output.lines([*failures, f"{len(tested.cases) - len(failures)} of {len(tested.cases)} cases passed."])


def _render_one(one: "Replayed") -> str:
    then = one.reason_before or ", ".join(one.policies_before)
    texts = [
        f"{one.time} {one.action} {one.subject}",
        f"then: {one.before}  {then}",
        f"now:  {one.after}  {one.reason}",
    ]
    return output.lines(text.rstrip() for text in texts)


def _render_explained(explained: "Explained") -> str:
    replayed, changed, unknown = explained
    rows = [
        (one.decision_id, one.action, one.subject, one.before, one.after, ", ".join(one.policies))
        for one in changed + unknown
    ]
    summary = f"Of {replayed:,} recorded decisions, {len(changed):,} would change and {len(unknown):,} cannot be told."
    more = f" The first {_MOST_ROWS} are shown; --json has all." * (len(rows) > _MOST_ROWS)
    return (
        output.table(("DECISION", "ACTION", "ON", "WAS", "WOULD BE", "BY"), rows[:_MOST_ROWS]) + summary + more + "\n"
    )


command = group(
    "Check and govern", "policy", "Show, check, test and explain policy.", [show, check, test, explain, schema, example]
)
