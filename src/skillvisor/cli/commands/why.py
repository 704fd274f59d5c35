from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command
from skillvisor.policy.capabilities import describe

_MARKS = {True: "ok", False: "STOP", None: "-"}


@cli_command("Check and govern", "why")
@options.ref
def command(ref: str, as_json: bool) -> int:
    """Walk through each check that lets a skill load, or stops it.

    \b
    skillvisor why pdf
    """
    from skillvisor.delivery.listing import why

    with output.open_workspace() as workspace:
        found = why(workspace, ref)
    rows = [(one.check, _MARKS[one.passed], one.detail) for one in found.checks]
    if found.error:
        verdict = [f"It does not load ({found.error.code}). {found.error.fix}"]
    elif found.approval:
        verdict = ["It loads.", *(f"  It {describe(one)}" for one in found.approval.capabilities)]
    return output.finish(found, as_json, lambda _: output.table(("CHECK", "", "DETAIL"), rows) + output.lines(verdict))
