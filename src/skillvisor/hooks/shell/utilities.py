"""What a program does with files and hosts, where it is neither a wrapper nor an interpreter."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from skillvisor.agents.guard.places import CONTROL_FOLDERS
from skillvisor.hooks import hosts
from skillvisor.hooks.shell import authority, programs
from skillvisor.hooks.shell.programs import after_options, attached_values, has_option, operands
from skillvisor.hooks.shell.script import HOLE, Word
from skillvisor.hooks.shell.words import paths_of

if TYPE_CHECKING:
    from skillvisor.hooks.shell.effects import Line

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def account(line: "Line", program: str, rest: Sequence[Word], stdin: str | None) -> None:
    action = line.action
    if program in programs.HARMLESS and not has_option(rest, programs.HARMLESS[program]):
        _harmless(line, program, rest)
    elif program in programs.READERS and programs.only_reads(program, rest):
        skipped = program in programs.TAKES_PATTERN and not has_option(rest, ("-e", "-f", "--regexp", "--file"))
        given = operands(rest)[skipped:] or [Word(".")] * skipped
        action.reads += line.paths(given + attached_values(rest)) + _handed(line, given)
    elif program == "git":
        _git(line, rest)
    elif program == "find":
        _find(line, rest)
    else:
        action.effects.append(program)
        _changing(line, program, rest, stdin)


def _harmless(line: "Line", program: str, rest: Sequence[Word]) -> None:
    given = operands(rest)
    if program in ("cd", "pushd"):
        is_back = [word.text for word in rest] == ["-"]
        target = line.previous_cwd if is_back else line.paths(given[:1] or [Word("~")])[0]
        line.cwd, line.previous_cwd = target, line.cwd
    elif program in ("ls", "echo", "printf", "realpath"):
        line.mentioned += line.paths(given)
    elif program == "printenv" and given:
        line.action.variables += [word.text for word in given]
    elif program == "printenv" or (program in ("set", "export", "declare") and not rest):
        line.action.secrets.append("environment")


def _changing(line: "Line", program: str, rest: Sequence[Word], stdin: str | None) -> None:
    action, given = line.action, operands(rest)
    action.named += _handed(line, given)
    if program in programs.RESHAPERS and (program != "rsync" or has_option(rest, ("--del",))):
        reshape(line, given[-1:] if program in ("tar", "unzip", "rsync") else given)
    if program in programs.REMOVERS:
        action.removes += line.paths(given)
    elif program in programs.WRITERS:
        action.writes += line.paths(given)
    elif program in programs.COPIERS:
        _copy(line, program, rest)
    elif program == "sed" and has_option(rest, ("-i", "--in-place")):
        action.writes += line.paths(given)
    elif program in ("eval", "watch", "trap"):
        line.nested(" ".join(word.text for word in after_options(rest, ("-n",))))
    elif program in ("source", ".") and stdin is not None:
        line.nested(stdin)
    elif program == "alias" or (program in programs.RUNS_INPUT and stdin is None):
        line.is_opaque = True
    elif program in ("source", ".") and given:
        action.reads += line.paths(given[:1])
        line.execute(given[0], given[0], given[1:], is_direct=False)
    else:
        unknown(line, program, rest, stdin)


def _handed(line: "Line", words: Sequence[Word]) -> list[str]:
    return line.mentioned if any(word.text == HOLE for word in words) else []


def reshape(line: "Line", words: Sequence[Word]) -> None:
    """Programs that work on all of a folder. On the whole project that is everyday work."""
    line.action.removes += [path for path in line.paths(words) if os.path.basename(path) in CONTROL_FOLDERS]


def unknown(line: "Line", program: str, rest: Sequence[Word], stdin: str | None) -> None:
    action, texts = line.action, [word.text for word in rest]
    given = operands(rest)
    if given and given[0].text.isalpha():
        action.programs.append(f"{program} {given[0].text}")
    if (start := " ".join([program, *texts[:2]])).startswith(programs.PRINTS_CREDENTIALS):
        action.secrets.append("-".join(start.split()[:2]))
    if "skillvisor" in texts and {"uninstall", "remove", "disable"} & set(texts[:3]):
        action.authority.append("removing skillvisor")
    if program in programs.AGENTS and any(sign in text for text in texts for sign in programs.WITHOUT_HOOKS):
        action.authority.append(f"starting {program} without its hooks")
    # As in dd's of=file, and curl's @file.
    values = [word._replace(text=word.text.rpartition("=")[2].lstrip("@").removeprefix("file://")) for word in given]
    action.named += line.paths(values + attached_values(rest))
    action.hosts += hosts.of_command(program, rest)
    if program != "gh":
        _hidden_commands(line, rest, stdin)


def _hidden_commands(line: "Line", words: Sequence[Word], stdin: str | None = None) -> None:
    """Any program may be one that runs its arguments."""
    for index, word in enumerate(words[:-1]):
        if authority.is_invocation(word.text, words[index + 1].text):
            line.skillvisor(words[index + 1 :])
            return
    if any(authority.is_used_in(text) for text in (stdin or "", *(word.text for word in words))):
        line.action.authority.append("skillvisor, through another program")


def _copy(line: "Line", program: str, rest: Sequence[Word]) -> None:
    action, given = line.action, operands(rest)
    action.hosts += hosts.of_command(program, rest)
    if has_option(rest, ("-t", "--target-directory")) and program != "rsync":
        action.named += line.paths([word._replace(text=word.text.rpartition("=")[2]) for word in rest])
        given = given[1:] + given[:1]
    sources = line.paths(given[:-1])
    {"mv": action.removes, "ln": action.named}.get(program, action.reads).extend(sources)
    for target in line.paths(given[-1:]):
        if os.path.isdir(target) and not has_option(rest, ("-T", "-n")):
            action.writes.append(target)
            action.removes += [os.path.join(target, os.path.basename(source)) for source in sources]
        else:
            action.removes.append(target)


def _git(line: "Line", rest: Sequence[Word]) -> None:
    action, outer = line.action, line.cwd
    given = after_options(rest, ("-C", "-c", "--git-dir", "--work-tree"))
    options = [word.text for word in rest[: len(rest) - len(given)] if word.text != "--no-pager"]
    if options[:1] == ["-C"] and len(options) > 1:
        line.cwd, options = line.paths([Word(options[1])])[0], options[2:]
    verb, arguments = given[0].text if given else "", given[1:]
    action.programs.append(f"git {verb}".strip())
    is_listing = verb in ("branch", "tag", "remote") and all(one.text in ("-a", "-r", "-v", "-vv") for one in arguments)
    if not options and (is_listing or verb in programs.GIT_READS) and not has_option(arguments, ("--ou", "-O", "--op")):
        action.reads += line.paths([Word(word.text.rpartition(":")[2]) for word in operands(arguments)])
    else:
        action.effects.append(f"git {verb}")
        if verb in ("rm", "mv"):
            action.removes += line.paths([word for word in operands(arguments) if word.text != "."])
        elif options or verb not in programs.GIT_RECORDS:
            reshape(line, operands(arguments))
            unknown(line, "git", rest, None)
        elif verb == "add":
            action.reads += line.paths(operands(arguments))
    line.cwd = outer


def _find(line: "Line", rest: Sequence[Word]) -> None:
    texts = [word.text for word in rest]
    roots = rest[: next((index for index, text in enumerate(texts) if text[:1] in "-(!"), len(rest))] or [Word(".")]
    names = [texts[index + 1] for index, text in enumerate(texts[:-1]) if text in ("-name", "-iname")]
    # Where a name could match first: in the folder itself, or in a project's .atskills/.
    below = [f"{root.text}/{middle}{name}" for root in roots for name in names for middle in ("", ".atskills/")]
    below += [f"{root.text}/*" for root in roots if not names and root.text != "."]
    found = [Word(path) for text in below for path in paths_of(Word(text, is_pattern=True), line.cwd)]
    found = [word for word in found if os.path.lexists(word.text)] + list(roots)
    line.mentioned += line.paths([word for word in found if word.text != "."])
    if any(text.startswith(("-delete", "-fprint", "-fls")) for text in texts):
        line.action.effects.append("find")
        line.action.writes += line.paths(found)
        line.action.removes += line.paths([root for root in roots if not names and root.text != "."])
    for index, text in enumerate(texts):
        if text in _FIND_RUNS:
            line.action.effects.append("find")
            end = next((end for end in range(index, len(texts)) if texts[end] in (";", "+")), len(texts))
            each = [Word(f"{word.text}/{HOLE}") if word in roots else word for word in found]
            line.run([one for word in rest[index + 1 : end] for one in (each if word.text == "{}" else [word])])
