from typing import TYPE_CHECKING

import click

from skillvisor.cli import output

if TYPE_CHECKING:
    from skillvisor.delivery.stopping import Stopped

whole_source = click.option(
    "--source", is_flag=True, help="REF is a source, such as gh:acme: all that it has or will have."
)


def render_stopped(stopped: "Stopped") -> str:
    return output.lines([f"{stopped.digest} is now {stopped.channel}", *(f"  {one.id}" for one in stopped.skills)])
