import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command, group
from skillvisor.policy import engine
from skillvisor.skill.text import printable
from skillvisor.state.files import read_text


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


command = group("Check and govern", "policy", "Show, check, test and explain policy.", [show, check, schema])
