import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command
from skillvisor.errors import UsageError


@cli_command("Use skills", "prompt")
@click.argument("refs", nargs=-1, metavar="[REF]...", shell_complete=options.complete_reference)
@click.option("--spec", is_flag=True, help="Print the Agent Prompt Specification instead.")
@click.option("--session", default="", metavar="ID", help="With --spec: for what this agent session has loaded.")
@click.option("--mission", default="", metavar="TEXT", help="With --spec: the task that no skill may widen.")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of the specification's structured parts.")
def command(refs: tuple[str, ...], spec: bool, session: str, mission: str, schema: bool, as_json: bool) -> int:
    """Print the resident block: the skills that .autotrigger turns on.

    \b
    skillvisor prompt >> system-prompt.txt
    skillvisor prompt --spec pdf --mission "Fill in the tax form"
    """
    if schema:
        return _schema(as_json)
    if spec:
        return _specification(refs, session, mission, as_json)
    if refs or session or mission:
        raise UsageError("usage", "A reference, --session and --mission belong to the specification.", "Add --spec.")
    from skillvisor.delivery.resident import resident

    with output.open_workspace() as workspace:
        block = resident(workspace)
    status = output.finish(block, as_json, lambda _: block.prompt + "\n" * bool(block.prompt))
    if not as_json:
        output.say(f"{len(block.skills)} resident, about {block.tokens:,} of {block.budget:,} tokens", "dim")
    return status


def _schema(as_json: bool) -> int:
    import json

    from skillvisor.delivery.specification import schema

    return output.finish(schema(), as_json, lambda found: json.dumps(found, indent=2) + "\n")


def _specification(refs: tuple[str, ...], session: str, mission: str, as_json: bool) -> int:
    from typing import NamedTuple

    from skillvisor.delivery.specification import Specification, render, specify
    from skillvisor.errors import SkillvisorError
    from skillvisor.records import Failure, worst
    from skillvisor.runtime import contract

    class Printed(NamedTuple):
        prompt: str
        specification: Specification
        failed: list[Failure]
        error: SkillvisorError | None

    with output.open_workspace() as workspace:
        specification, failed = specify(workspace, refs, session, mission, contract.schema())
    # A skill that was asked for by name must not go missing unnoticed.
    printed = Printed(render(specification), specification, failed, worst([one for one in failed if one.id in refs]))
    return output.finish(printed, as_json, lambda _: printed.prompt)
