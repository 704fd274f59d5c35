from typing import TYPE_CHECKING

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command, group

if TYPE_CHECKING:
    from skillvisor.delivery.set_editing import SetSummary

_is_global = click.option(
    "--global", "-g", "is_global", is_flag=True, help="Your own configuration, not the project's."
)


@cli_command(name="list")
@_is_global
def list_sets(is_global: bool, as_json: bool) -> int:
    """List the sets, their members, and who puts them in use."""
    from skillvisor.delivery.set_editing import summarise

    with output.open_workspace(is_global=is_global) as workspace:
        found = summarise(workspace)
    nothing = "No sets yet. Make one with `skillvisor sets add NAME MEMBER...`.\n"
    return output.finish({"sets": found}, as_json, lambda _: "".join(map(_render, found)) or nothing)


@cli_command(name="add")
@click.argument("name")
@click.argument("members", nargs=-1, required=True, metavar="MEMBER...")
@_is_global
def add(name: str, members: tuple[str, ...], is_global: bool, as_json: bool) -> int:
    """Put skills in a set, by name, pattern or source. A leading ! keeps them out.

    \b
    skillvisor sets add web pdf 'react-*' gh:acme/skills/frontend '!react-legacy'
    """
    from skillvisor.delivery import set_editing

    with output.open_workspace(is_global=is_global) as workspace:
        return _changed(set_editing.add(workspace, name, members), f"Added to {name}", as_json)


@cli_command(name="remove")
@click.argument("name")
@click.argument("members", nargs=-1, metavar="[MEMBER...]")
@_is_global
def remove(name: str, members: tuple[str, ...], is_global: bool, as_json: bool) -> int:
    """Take members out of a set, or remove the set."""
    from skillvisor.delivery import set_editing

    with output.open_workspace(is_global=is_global) as workspace:
        return _changed(
            set_editing.remove(workspace, name, members), f"Removed {'from ' * bool(members)}{name}", as_json
        )


@cli_command(name="use")
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@_is_global
def use(names: tuple[str, ...], is_global: bool, as_json: bool) -> int:
    """Search and load only the skills of these sets."""
    from skillvisor.delivery import set_editing

    with output.open_workspace(is_global=is_global) as workspace:
        return _changed(set_editing.use(workspace, names), f"Put {', '.join(names)} in use", as_json)


@cli_command(name="clear")
@_is_global
def clear(is_global: bool, as_json: bool) -> int:
    """Stop using sets. They stay defined."""
    from skillvisor.delivery import set_editing

    with output.open_workspace(is_global=is_global) as workspace:
        return _changed(set_editing.use(workspace, ()), "No set is in use", as_json)


def _changed(path: str, what: str, as_json: bool) -> int:
    return output.finish({"file": path}, as_json, lambda _: output.lines([f"{what} in {path}"]))


def _render(one: "SetSummary") -> str:
    use = f"in use by {', '.join(one.used_by)}" if one.used_by else "not in use"
    members = (f"  {member}" + "  (matches no approved skill)" * (member in one.unmatched) for member in one.members)
    return output.lines(
        [f"{one.name} (approved skills: {len(one.skills):,}; defined in {one.defined_in}; {use})", *members]
    )


command = group(
    "Check and govern",
    "sets",
    "Narrow what is searched and loadable to named sets of skills.",
    [list_sets, add, remove, use, clear],
)
