from typing import TYPE_CHECKING

from skillvisor.cli import output

if TYPE_CHECKING:
    from skillvisor.delivery.stopping import Stopped


def render_stopped(stopped: "Stopped") -> str:
    return output.lines([f"{stopped.digest} is now {stopped.channel}", *(f"  {one.id}" for one in stopped.skills)])
