import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Check and govern", "completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str, as_json: bool) -> int:
    """Print the script that makes a shell complete commands and skill names.

    \b
    eval "$(skillvisor completion bash)"
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "skillvisor", "_SKILLVISOR_COMPLETE").source()
    return output.finish({"script": script}, as_json, lambda _: script)
