from skillvisor.cli import output
from skillvisor.cli.options import cli_command


@cli_command("Use skills", "prompt")
def command(as_json: bool) -> int:
    """Print the resident block: the skills that .autotrigger turns on.

    \b
    skillvisor prompt >> system-prompt.txt
    """
    from skillvisor.delivery.resident import resident

    with output.open_workspace() as workspace:
        block = resident(workspace)
    status = output.finish(block, as_json, lambda _: block.prompt + "\n" * bool(block.prompt))
    if not as_json:
        output.say(f"{len(block.skills)} resident, about {block.tokens:,} of {block.budget:,} tokens", "dim")
    return status
