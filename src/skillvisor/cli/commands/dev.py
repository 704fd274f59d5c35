import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from skillvisor.cli import options, output
from skillvisor.cli.options import cli_command

if TYPE_CHECKING:
    from skillvisor.delivery.terms import Consent


@cli_command("Keep them current", "dev")
@click.argument("path", type=click.Path())
@options.with_consent
def command(path: str, consent: "Consent", as_json: bool) -> int:
    """While this runs, your edits to a skill load without a new review.

    That ends when its capabilities or findings grow. Nothing enters the lock.

    \b
    skillvisor dev ./my-skill
    """
    from skillvisor.cli.terminal import Terminal
    from skillvisor.delivery.dev import developing

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        output.open_workspace() as workspace,
        developing(workspace, path, consent, Terminal(workspace, as_json)) as skill_id,
        suppress(KeyboardInterrupt),
    ):
        started = f"Edits to {skill_id} now load on this machine. Ctrl-C ends that."
        output.finish({"id": skill_id, "channel": "dev"}, as_json, lambda _: output.lines([started]))
        while True:
            time.sleep(3600)
    return 0
