from typing import TYPE_CHECKING

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command

if TYPE_CHECKING:
    from skillvisor.delivery.terms import Consent


@cli_command("Use skills", "add")
@click.argument("refs", nargs=-1, metavar="[REF]...")
@options.take_all
@options.rev
@options.save
@options.install
@options.is_global
@options.with_consent
def command(
    refs: tuple[str, ...],
    take_all: bool,
    rev: str,
    save: bool,
    install: bool,
    is_global: bool,
    consent: "Consent",
    as_json: bool,
) -> int:
    """Fetch a skill, review it, approve its digest and pin it.

    Without a REF it takes all that the project's .atskills/ holds or names.

    \b
    skillvisor add gh:owner/repo/skills/pdf
    skillvisor add gh:owner/repo --all --rev v2
    skillvisor add ./my-skill --install
    skillvisor add git+ssh://git@host:2222/group/project.git#skills/pdf
    """
    from skillvisor.cli.terminal import Terminal, render_added
    from skillvisor.delivery.add import Selection, add

    with output.open_workspace(is_global=is_global) as workspace:
        added = add(workspace, refs, Selection(take_all, rev, save, install), consent, Terminal(workspace, as_json))
    return output.finish(added, as_json, render_added)
