"""Which of Skillvisor's own commands an agent may run. One that is not listed here is the user's."""

import os
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from skillvisor.agents.guard.action import Action, Load
from skillvisor.hooks import hosts
from skillvisor.hooks.shell.script import HOLE
from skillvisor.hooks.shell.words import absolute

_Options = dict[str, list[str]]

# Each command, with the options that it may have. The first group changes nothing and stays offline.
_READING = {
    "load": "--untrusted --session",
    "search": "--limit",
    "list": "--global -g --channel",
    "why": "",
    "prompt": "--spec --schema --session --mission",
    "impact": "",
    "log": "--type --since --limit -n",
    "verify": "",
    "policy show": "",
    "policy schema": "",
    "policy check": "",
}
_ALLOWED = _READING | {
    "scan": "--format --sarif --strict --changed --rules --verbose -v",
    "inventory": "--all --turns --loads --csv --html",
    "doctor": "",
    "restore": "",
    "run": "--script --session --no-packages --write --allow-host",
}
_VALUED: tuple[str, ...] = (
    "--session",
    "--script",
    "--limit",
    "-n",
    "--type",
    "--since",
    "--channel",
    "--mission",
    "--format",
)
_VALUED += ("--turns", "--loads", "--write", "--allow-host")
_ARTIFACT_STEPS = ("propose", "repair", "review", "assure")
_ARTIFACT_VIEWS = ("show", "list", "graph", "dossier", "verify", "schema")
_OUTPUTS = ("--csv", "--html", "--sarif")
# With one of these set, a command would use another home or other code than the hook does.
REDIRECTING = ("SKILLVISOR_", "HOME", "XDG_DATA_HOME", "LOCALAPPDATA", "PYTHONPATH", "GIT_CONFIG")


def account(action: Action, arguments: Sequence[str], cwd: str, session: str, name_end: int) -> None:
    """Add `skillvisor ARGUMENTS` to the action. `name_end` is the byte at which an option can be put in, or -1."""
    own, command = _split(arguments, "--")
    own = [text for text in own if text != "--json"]
    if not own or _asks_for_help(own, command):
        return
    if own[0] == "artifact" and "".join(own[1:2]) in _ARTIFACT_STEPS + _ARTIFACT_VIEWS:
        _artifact(action, own[1], own[2:] + command, session, name_end)
        return
    name = next((name for name in (" ".join(own[:2]), own[0]) if name in _ALLOWED), None)
    if name is None:
        action.authority.append(f"skillvisor {own[0] if own[0] in commands() else '(another command)'}")
        return
    operands, options = _parse(own[name.count(" ") + 1 :])
    action.programs.append(f"skillvisor {name}")
    if extra := options.keys() - _ALLOWED[name].split():
        action.authority.append(f"skillvisor {name} {min(extra)[:40]}")
    elif name in ("load", "run", "restore") and any(HOLE in text for text in own + command * (name == "load")):
        action.authority.append(f"skillvisor {name}, with an argument that is not spelled out")
    elif name == "load":
        _load(action, operands + command, "--untrusted" in options, cwd)
    elif name == "run":
        _run(action, operands + command, options, cwd, session)
    elif name not in _READING:
        action.effects.append(f"skillvisor {name}")
        action.writes += [absolute(path, cwd) for option in _OUTPUTS for path in options.get(option, ())]


def is_invocation(text: str, following: str) -> bool:
    """Whether two arguments of some other program read as one of our commands."""
    return os.path.basename(text).lower() == "skillvisor" and (following in commands() or following in ("--json", HOLE))


def is_named_in(text: str) -> bool:
    """As a word of its own or the end of a path, which a folder on the way to a file is not."""
    return "skillvisor" in (text := text.lower()) and bool(re.search(r"(?<![\w.-])skillvisor(?![\w/-])", text))


def is_used_in(code: str) -> bool:
    """Whether code in any language imports the package or seems to run a command of it."""
    if "skillvisor" not in code.lower():
        return False
    imports = r"(?:import|from|run_module|import_module|__import__)\W+(?:[\w.]+\s*,\s*)*skillvisor\b"
    found = re.findall(r"skillvisor[\s'\",\\\]\[+]+(?:--json\W+)?([a-z]+)", code.lower())
    return bool(re.search(imports, code)) or any(name in commands() for name in found)


@cache
def commands() -> frozenset[str]:
    """Read from the folder, so that a new command is known at once."""
    folder = os.path.join(os.path.dirname(__file__), "..", "..", "cli", "commands")
    return frozenset(name.removesuffix(".py") for name in os.listdir(folder) if not name.startswith("_"))


def _load(action: Action, refs: list[str], untrusted: bool, cwd: str) -> None:
    from skillvisor.skill.reference import strip_options

    for ref in refs:
        suffixes = strip_options(ref)[1]
        if suffixes.save or suffixes.install:
            action.authority.append("skillvisor load with :save or :install")
        action.loads.append(Load(ref, cwd, untrusted, from_model=False))


def _run(action: Action, words: list[str], options: _Options, cwd: str, session: str) -> None:
    widened = [("fs.write", absolute(path, cwd)) for path in options.get("--write", ())]
    widened += [("net.connect", hosts.canonical(host)) for host in options.get("--allow-host", ())]
    action.loads += [Load(ref, cwd, from_model=False, widened=tuple(widened)) for ref in words[:1]]
    action.effects += [f"skillvisor run with {kind}" for kind, _ in widened]
    if "--script" not in options:
        action.confined += words[1:2]
    # Told the session, the sandbox itself keeps it read-only and offline where it has to be.
    if not session or options.get("--session") != [session]:
        action.effects.append("skillvisor run without this session's --session")


def _artifact(action: Action, name: str, arguments: list[str], session: str, name_end: int) -> None:
    """A step is taken as this session, and as nobody else."""
    options = _parse(arguments)[1]
    action.programs.append(f"skillvisor artifact {name}")
    action.effects.append("skillvisor artifact")
    is_unclear = any(HOLE in text for text in arguments) or "--session without a value" in options
    is_unclear |= name in _ARTIFACT_STEPS and not session
    if is_unclear or "--workload" in options or options.get("--session", [session]) != [session]:
        action.authority.append(f"skillvisor artifact {name} under what may be another identity")
    elif name in _ARTIFACT_STEPS and "--session" not in options:
        action.unsigned_steps.append(name_end)


def _asks_for_help(own: list[str], command: list[str]) -> bool:
    is_bare = not command and not any(text.startswith("-") or HOLE in text for text in own[:-1])
    return is_bare and (own[-1] in ("--help", "-h") or own == ["--version"])


def _split(arguments: Sequence[str], marker: str) -> tuple[list[str], list[str]]:
    index = arguments.index(marker) if marker in arguments else len(arguments)
    return list(arguments[:index]), list(arguments[index + 1 :])


def _parse(arguments: Sequence[str]) -> tuple[list[str], _Options]:
    operands: list[str] = []
    options: _Options = {}
    remaining = iter(arguments)
    for text in remaining:
        if not text.startswith("-"):
            operands.append(text)
            continue
        option, has_value, value = text.partition("=")
        if option in _OUTPUTS and not has_value:
            # Its file may be left out, so the next word may be another option.
            options[option] = options.get(option, []) + [
                after for before, after in pairwise(arguments) if before == option
            ]
            continue
        # A value that is missing was `--` or `--json`, and the rest of the line would then be read otherwise.
        value = next(remaining, HOLE) if option in _VALUED and not has_value else value
        options.setdefault(option if value != HOLE else f"{option} without a value", []).append(value)
    return operands, options
