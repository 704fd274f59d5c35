import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command, group
from skillvisor.server import credentials, people
from skillvisor.server.access import ROLES
from skillvisor.server.settings import ServerSettings

_ROLE = click.Choice(ROLES, case_sensitive=False)


@cli_command(name="list")
def list_people(as_json: bool) -> int:
    """List the people, their roles and their API keys."""
    with output.open_workspace(is_global=True) as workspace:
        people.owner(workspace.home)
        everybody, keys = people.everybody(workspace.home), credentials.list_keys(workspace.home)
    rows = ((one.name, ", ".join(one.roles) or "none", one.last_sign_in or "never") for one in everybody)
    key_rows = ((key.id, key.name, key.label, ", ".join(key.roles), key.expires_at) for key in keys)
    tables = (
        output.table(("PERSON", "ROLES", "LAST SIGN-IN"), rows),
        output.table(("KEY", "PERSON", "LABEL", "ROLES", "EXPIRES"), key_rows),
    )
    return output.finish({"people": everybody, "keys": keys}, as_json, lambda _: "\n".join(filter(None, tables)))


@cli_command(name="grant")
@click.argument("name")
@click.argument("roles", nargs=-1, required=True, type=_ROLE)
def grant(name: str, roles: tuple[str, ...], as_json: bool) -> int:
    """Give a person these roles and no others.

    \b
    skillvisor access grant name@example.com submitter approver
    """
    with output.open_workspace(is_global=True) as workspace:
        person = people.grant(workspace, name, roles)
    return output.finish(person, as_json, lambda _: output.lines([f"{person.name}: {', '.join(person.roles)}"]))


@cli_command(name="remove")
@click.argument("name")
def remove(name: str, as_json: bool) -> int:
    """Take away a person's roles, sessions and keys."""
    with output.open_workspace(is_global=True) as workspace:
        person = people.remove(workspace, name)
    return output.finish(person, as_json, lambda _: output.lines([f"removed {person.name}"]))


@cli_command(name="link")
@click.argument("name", default="")
def link(name: str, as_json: bool) -> int:
    """Print a link that signs a person in to the console, once and within an hour. By default, you."""
    with output.open_workspace(is_global=True) as workspace:
        home = workspace.home
        address = credentials.last_address(home) or workspace.config.section("server", ServerSettings).address
        made = credentials.make_link(workspace, name or people.owner(home), address)
    return output.finish({"link": made}, as_json, lambda _: made + "\n")


@cli_command(name="key")
@click.argument("name", default="")
@click.option("--role", "roles", multiple=True, type=_ROLE, help="The most that it may do. Default: reader.")
@click.option("--label", default="", metavar="TEXT", help="What it is for.")
@click.option("--expires", default=credentials.KEY_TERM, metavar="TERM", help="Default: 90d; at most 1y.")
def key(name: str, roles: tuple[str, ...], label: str, expires: str, as_json: bool) -> int:
    """Print a new API key that acts as a person. By default, you."""
    with output.open_workspace(is_global=True) as workspace:
        made = credentials.make_key(workspace, name or people.owner(workspace.home), label, roles, expires)
    return output.finish(made, as_json, lambda _: made.key + "\n")


@cli_command(name="delete-key")
@click.argument("key_id", metavar="ID")
def delete_key(key_id: str, as_json: bool) -> int:
    """End an API key, by the id that `access list` shows."""
    with output.open_workspace(is_global=True) as workspace:
        credentials.delete_key(workspace, key_id)
    return output.finish({"id": key_id}, as_json, lambda _: output.lines([f"deleted {key_id}"]))


command = group(
    "Organisation",
    "access",
    "On the registry's machine: roles, sign-in links and API keys.",
    [list_people, grant, remove, link, key, delete_key],
)
