import codecs
import gc
import os
import select
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from skillvisor.cli import fast, output
from skillvisor.errors import UsageError
from skillvisor.runtime.confinement import Ran
from skillvisor.runtime.scripts import Options, run_agent, run_command, run_script
from skillvisor.sandbox.spec import Streams
from skillvisor.skill.text import printable

_NAMED_CHANGES = 10


class Arguments(NamedTuple):
    # The reference, unless it is an agent, and then the command.
    words: Sequence[str]
    write: Sequence[str]
    allow_hosts: Sequence[str]
    script: str
    session: str
    as_json: bool
    credentials: Sequence[str] = ()
    no_packages: bool = False
    agent: bool = False
    skills: Sequence[str] = ()


def try_main(arguments: Sequence[str]) -> int | None:
    parsed = fast.split(arguments, ("--json",), ("--write", "--allow-host", "--script", "--session"))
    if parsed is None:
        return None
    operands, options, rest = parsed
    script, session = (options.get(name, [""])[-1] for name in ("--script", "--session"))
    given = Arguments(
        operands + rest,
        options.get("--write", []),
        options.get("--allow-host", []),
        script,
        session,
        "--json" in options,
    )
    # Unlike the other lean commands, this one may last.
    gc.freeze()
    gc.enable()
    return output.guarded(lambda: main(given), given.as_json)


def main(given: Arguments) -> int:
    _check_usage(given)
    # So that the sandbox is destroyed and the run logged, whatever ends it.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    options = Options(
        given.write,
        given.allow_hosts,
        given.credentials,
        session=given.session,
        packages=not given.no_packages,
        streams=_streams(given),
        tell=output.say,
    )
    with output.open_workspace() as workspace:
        if given.agent:
            ran = run_agent(workspace, given.words, given.skills, options)
        elif given.script:
            ran = run_script(workspace, given.words[0], given.script, given.words[1:], options)
        else:
            ran = run_command(workspace, given.words[0], given.words[1:], options)
    if not given.as_json:
        _report_changes(ran)
    output.finish(ran, given.as_json, lambda _: "")
    if ran.error and not given.as_json:
        output.fail(ran.error, as_json=False)
    return ran.exit_status


def _check_usage(given: Arguments) -> None:
    fix = "Write `skillvisor run REF -- CMD...` or `skillvisor run --agent -- CMD...`."
    if (given.agent and given.script) or (given.skills and not given.agent):
        raise UsageError("usage", "--skill goes with --agent, and --script does not.", fix)
    if len(given.words) < (1 if given.agent or given.script else 2):
        raise UsageError("usage", "A skill and a command are needed.", fix)


def _streams(given: Arguments) -> Streams:
    stdin = 0 if sys.stdin else None
    if given.as_json:
        return Streams(stdin)
    if given.agent:
        # The user's own program, which draws on the terminal.
        return Streams(stdin, _writer(1), _writer(2), interactive=os.isatty(0) and os.isatty(1))
    stdout, stderr = (_defused(_writer(number)) if os.isatty(number) else _writer(number) for number in (1, 2))
    return Streams(stdin, stdout, stderr)


def _writer(descriptor: int) -> Callable[[bytes], None]:
    def write(piece: bytes) -> None:
        while piece:
            # Some callers hand us a pipe that does not block.
            select.select([], [descriptor], [])
            piece = piece[os.write(descriptor, piece) :]

    return write


def _defused(write: Callable[[bytes], None]) -> Callable[[bytes], None]:
    """A skill's output must not drive the terminal. Into a pipe or a file it goes unchanged."""
    decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
    # An empty piece marks the end.
    return lambda piece: write(printable(decode(piece, not piece).replace("\r\n", "\n").replace("\r", "\n")).encode())


def _report_changes(ran: Ran) -> None:
    # What was withheld comes first.
    files = sorted((one for one in ran.changes if one.kind != "folder"), key=lambda one: not one.withheld)
    for change in files[:_NAMED_CHANGES]:
        if change.withheld:
            output.say(f"withheld {change.path}: {change.withheld}", "yellow")
        else:
            output.say(f"{change.action} {change.path}", "dim")
    if len(files) > _NAMED_CHANGES:
        output.say(f"... and {len(files) - _NAMED_CHANGES:,} more; --json lists all changes.", "dim")
