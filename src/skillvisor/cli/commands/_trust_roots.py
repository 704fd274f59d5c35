"""The subcommands of `trust` for those who vouch for a skill before it is approved."""

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command
from skillvisor.delivery import vouchers

source = click.option("--source", "sources", multiple=True, metavar="SOURCE", help="Only for this, such as gh:acme.")


def _show(found: list[vouchers.Voucher], as_json: bool) -> int:
    rows = ((one.kind, one.name, one.fingerprint[:16], one.scope) for one in found)
    return output.finish({"roots": found}, as_json, lambda _: output.table(("KIND", "NAME", "KEY", "FOR"), rows))


def _adder(kind: vouchers.Kind, argument: str, summary: str) -> click.Command:
    @cli_command(name=f"add-{kind}", help=summary)
    @click.argument("name")
    @click.argument("given", metavar=argument)
    @source
    def add(name: str, given: str, sources: tuple[str, ...], as_json: bool) -> int:
        with output.open_workspace() as workspace:
            return _show(vouchers.add(workspace, kind, name, given, sources), as_json)

    return add


@cli_command(name="roots")
def list_roots(as_json: bool) -> int:
    """List the publishers, commit signers and test attesters."""
    with output.open_workspace() as workspace:
        return _show(vouchers.list_vouchers(workspace), as_json)


@cli_command(name="remove-root")
@click.argument("name")
def remove_root(name: str, as_json: bool) -> int:
    """Remove a publisher, commit signer or test attester, by name or key."""
    with output.open_workspace() as workspace:
        return _show(vouchers.remove(workspace, name), as_json)


@cli_command(name="sign-tests")
@click.argument("ref")
@click.option("--result", type=click.Choice(["passed", "failed"]), required=True, help="How the tests ended.")
@click.option("--url", default="", help="Where the test run can be seen.")
def sign_tests(ref: str, result: str, url: str, as_json: bool) -> int:
    """Print a signed test result for a digest or candidate. For CI.

    \b
    skillvisor trust sign-tests sha256:... --result passed > result.json
    """
    with output.open_workspace() as workspace:
        output.write(vouchers.attest(workspace, ref, result == "passed", url) + "\n")
    return 0


@cli_command(name="record-tests")
@click.argument("file")
def record_tests(file: str, as_json: bool) -> int:
    """Record a test result that an attester signed."""
    with output.open_workspace() as workspace:
        result = vouchers.record_result(workspace, file)
    return output.finish(
        result, as_json, lambda _: output.lines([f"{result.attester}: {result.result} for {result.digest}"])
    )


COMMANDS = [
    list_roots,
    _adder("publisher", "PEM_FILE", "Trust a publisher's root certificate or key for skill.oms.sig."),
    _adder("signer", "KEY_FILE", "Trust SSH keys for signed commits: a .pub or an allowed_signers file."),
    _adder("attester", "PUBLIC_KEY", "Trust a key, as `trust key` prints it, for signed test results."),
    remove_root,
    sign_tests,
    record_tests,
]
