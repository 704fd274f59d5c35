"""The top-level command. Its subcommands are the modules of `cli/commands`."""

import pkgutil
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module

import click

from skillvisor.cli import commands, output
from skillvisor.cli.options import SECTIONS
from skillvisor.errors import UsageError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(commands.__path__))
        return [name for name in names if not name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name in names:
            found: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
            return found
        if not ctx.resilient_parsing and (close := get_close_matches(cmd_name, names, n=1)):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {close[0]!r}?")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        found = {name: command for name in self.list_commands(ctx) if (command := self.get_command(ctx, name))}
        for section in SECTIONS:
            listed = [(name, one) for name, one in found.items() if vars(one).get("section") == section]
            if listed:
                with formatter.section(section):
                    formatter.write_dl([(name, one.get_short_help_str(90)) for name, one in listed])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="skillvisor", message="skillvisor %(version)s")
def app() -> None:
    """Skills for AI agents, on demand, only as bytes that somebody approved, signed and can revoke.

    \b
    skillvisor add gh:owner/repo/skill    review and approve a skill
    skillvisor load skill                 print exactly the approved bytes
    skillvisor why skill                  see what lets it load, or stops it

    Exit status: 0 done, 1 failed, 2 wrong usage, 3 refused by trust or policy.
    """


def run(arguments: Sequence[str]) -> int:
    as_json = "--json" in arguments[: arguments.index("--") if "--" in arguments else None]
    # `skillvisor --json list` means the same as `skillvisor list --json`.
    if len(arguments) > 1 and arguments[0] == "--json":
        arguments = [arguments[1], "--json", *arguments[2:]]
    try:
        return app.main(list(arguments), "skillvisor", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        output.write(error.format_message() + "\n")
        return 2
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        fix = f"See `{context.command_path if context else 'skillvisor'} --help`."
        return output.fail(UsageError("usage", error.format_message(), fix), as_json)
    except click.Abort:
        return 130
