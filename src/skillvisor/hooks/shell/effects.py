"""What the commands of a line would do, added to an action."""

import os
import re
from collections.abc import Sequence

from skillvisor.agents.guard.action import Action, Execution
from skillvisor.hooks import hosts
from skillvisor.hooks.shell import authority, plain, programs
from skillvisor.hooks.shell.programs import after_options, has_option, operands
from skillvisor.hooks.shell.script import HOLE, Command, Script, Word
from skillvisor.hooks.shell.words import expand_braces, paths_of

_DEEPEST = 8
_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")
# No everyday program takes these as its first argument.
_TELLING = ("approve", "trust", "revoke", "quarantine", "adopt", "consent", "unload")
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def account(action: Action, source: str, cwd: str, home: str, session: str) -> None:
    _Line(action, home, session).account(source, cwd)


def read(source: str, home: str) -> Script:
    if script := plain.read(source):
        return script
    from skillvisor.hooks.shell import grammar

    known = {
        name: os.environ[name] for name in ("XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME") if name in os.environ
    }
    return grammar.read(source, known | {"HOME": os.path.expanduser("~"), "PWD": ".", "SKILLVISOR_HOME": home})


class _Line:
    def __init__(self, action: Action, home: str, session: str) -> None:
        self._action, self._home, self._session = action, home, session
        self._cwd, self._depth = "", 0
        self._assigned: list[str] = []
        # It runs something that cannot be read from the line.
        self._is_opaque = False
        self._names_us = self._runs_us = False

    def account(self, source: str, cwd: str) -> None:
        self._cwd = cwd
        self._script(source)
        action = self._action
        if self._is_opaque:
            action.effects.append("a command that is not spelled out")
            action.executions += [Execution(path) for path in action.reads if not path.endswith(".md")]
            if self._names_us:
                action.authority.append("skillvisor, through a command that is not spelled out")
        for name in self._assigned:
            if name == "SKILLVISOR_HOME" or (self._runs_us and name.startswith(authority.REDIRECTING)):
                action.authority.append(f"setting {name[:40]}")

    def _script(self, source: str) -> None:
        script = read(source, self._home) if self._depth < _DEEPEST else Script((), is_complete=False)
        self._action.variables += script.variables
        if not script.is_complete:
            self._is_opaque = True
            self._names_us |= authority.is_named_in(re.sub(r"['\"\\]", "", source))
        self._depth += 1
        folders = {(): self._cwd}
        for command in script.commands:
            scope: tuple[int, ...] = command.scope
            self._cwd = next(folders[scope[:depth]] for depth in range(len(scope), -1, -1) if scope[:depth] in folders)  # type: ignore[index]
            self._command(command)
            folders[scope] = self._cwd  # type: ignore[index]
        self._depth -= 1

    def _command(self, command: Command) -> None:
        action = self._action
        self._set(command.assigned)
        # It may turn out to be any option.
        if any(word.text.startswith(HOLE) for word in command.words):
            action.effects.append("an argument that is not spelled out")
        # The shell runs a substitution in a value or a subscript that it evaluates as a number or a name.
        subscripts = (word.text for word in command.words if "[" in word.text)
        if any("$(" in text or "`" in text for text in (*command.assigned, *subscripts)):
            action.effects.append("a quoted substitution")
        for word in command.inputs + command.outputs:
            if word.text.startswith(("/dev/tcp/", "/dev/udp/")):
                action.hosts.append(hosts.canonical(":".join(word.text.split("/")[3:5])))
        action.reads += self._paths(command.inputs)
        action.writes += self._paths([word for word in command.outputs if word.text not in _SINKS])
        words = [one for word in command.words for one in expand_braces(word)]
        self._run(words, command.stdin, is_direct=self._depth == 1 and not command.assigned)

    def _set(self, settings: Sequence[str]) -> None:
        names = [setting.partition("=")[0] for setting in settings if setting != f"SKILLVISOR_HOME={self._home}"]
        self._assigned += names
        # PATH, PAGER and their like change what a harmless program does.
        self._action.effects += [f"setting {name[:40]}" for name in names if not name.islower() and name[:3] != "LC_"]

    def _paths(self, words: Sequence[Word]) -> list[str]:
        return [path for word in words for path in paths_of(word, self._cwd)]

    def _run(self, words: Sequence[Word], stdin: str | None = None, *, is_direct: bool = False) -> None:
        if not words:
            return
        action, first, rest = self._action, words[0], words[1:]
        program = self._program(first)
        if program == "skillvisor":
            self._skillvisor(rest)
            return
        if program not in ("cd", "pushd"):
            self._names_us |= any(authority.is_named_in(text) for text in (stdin or "", *(one.text for one in words)))
        action.programs.append(program)
        if os.path.dirname(first.text) not in _SYSTEM_FOLDERS or (self._cwd and first.text.endswith(".py")):
            action.effects.append(program)
            self._execute(first, first, rest, is_direct)
        if HOLE in program:
            self._is_opaque = True
            if rest and rest[0].text in _TELLING:
                action.authority.append(f"{rest[0].text}, through a program that is not spelled out")
        if program in programs.SHELLS or program in programs.INTERPRETERS:
            self._interpreter(program, words, stdin, is_direct)
        elif program in programs.WRAPPERS or (program in programs.RUNNERS and "run" in [one.text for one in rest[:2]]):
            self._wrapper(program, rest, stdin)
        else:
            self._ordinary(program, rest, stdin)

    def _program(self, word: Word) -> str:
        """By the name of what a link or a wildcard leads to, if that is us."""
        if "/" in word.text and any(
            programs.name_of(os.path.realpath(one)) == "skillvisor" for one in self._paths([word])
        ):
            return "skillvisor"
        return programs.name_of(word.text)

    def _skillvisor(self, rest: Sequence[Word]) -> None:
        self._runs_us = True
        self._action.programs.append("skillvisor")
        texts = [HOLE if word.is_pattern and set(word.text) & set("*?[") else word.text for word in rest]
        end = (
            rest[1].end
            if len(rest) > 1 and self._depth == 1 and texts[0] == "artifact" and not rest[1].is_pattern
            else -1
        )
        authority.account(self._action, texts, self._cwd, self._session, end)
        if texts[:1] not in (["load"], ["search"], ["run"], ["why"]):
            self._action.reads += self._paths(operands(rest[1:]))

    def _ordinary(self, program: str, rest: Sequence[Word], stdin: str | None) -> None:
        action = self._action
        if program in programs.HARMLESS and not has_option(rest, programs.HARMLESS[program]):
            self._harmless(program, rest)
        elif program in programs.READERS and programs.only_reads(program, rest):
            skipped = program in programs.TAKES_PATTERN and not has_option(rest, ("-e", "-f", "--regexp", "--file"))
            action.reads += self._paths(operands(rest)[skipped:] or [Word(".")] * skipped)
        elif program == "git":
            self._git(rest)
        elif program == "find":
            self._find(rest)
        else:
            action.effects.append(program)
            self._changing(program, rest, stdin)

    def _harmless(self, program: str, rest: Sequence[Word]) -> None:
        given = operands(rest)
        if program in ("cd", "pushd"):
            self._cwd = self._paths(given[:1] or [Word("~")])[0]
        elif program == "printenv" and given:
            self._action.variables += [word.text for word in given]
        elif program == "printenv" or (program in ("set", "export", "declare") and not rest):
            self._action.secrets.append("environment")

    def _changing(self, program: str, rest: Sequence[Word], stdin: str | None) -> None:
        action, given = self._action, operands(rest)
        if program in programs.REMOVERS:
            action.removes += self._paths(given)
        elif program in programs.WRITERS:
            action.writes += self._paths(given)
        elif program in programs.COPIERS:
            self._copy(program, rest)
        elif program == "sed" and has_option(rest, ("-i", "--in-place")):
            action.writes += self._paths(given)
        elif program in ("eval", "watch", "trap"):
            self._nested(" ".join(word.text for word in after_options(rest, ("-n",))))
        elif program == "alias":
            self._is_opaque = True
        elif program in ("source", ".") and given:
            action.reads += self._paths(given[:1])
            self._execute(given[0], given[0], given[1:], is_direct=False)
        else:
            self._unknown(program, rest, stdin)

    def _unknown(self, program: str, rest: Sequence[Word], stdin: str | None) -> None:
        action, texts = self._action, [word.text for word in rest]
        given = operands(rest)
        if given and given[0].text.isalpha():
            action.programs.append(f"{program} {given[0].text}")
        if (line := " ".join([program, *texts[:2]])).startswith(programs.PRINTS_CREDENTIALS):
            action.secrets.append("-".join(line.split()[:2]))
        if "skillvisor" in texts and {"uninstall", "remove", "disable"} & set(texts[:3]):
            action.authority.append("removing skillvisor")
        # An option's value, and curl's @file.
        values = [word._replace(text=word.text.rpartition("=")[2].lstrip("@")) for word in rest]
        action.named += self._paths([word for word in values if not word.text.startswith("-")])
        action.hosts += hosts.of_command(program, rest)
        if program != "gh":
            self._hidden_commands(rest, stdin)

    def _hidden_commands(self, words: Sequence[Word], stdin: str | None = None) -> None:
        """Any program may be one that runs its arguments."""
        for index, word in enumerate(words[:-1]):
            if authority.is_invocation(word.text, words[index + 1].text):
                self._skillvisor(words[index + 1 :])
                return
        if any(authority.is_used_in(text) for text in (stdin or "", *(word.text for word in words))):
            self._action.authority.append("skillvisor, through another program")

    def _nested(self, source: str) -> None:
        self._is_opaque |= HOLE in source
        self._script(source)

    def _wrapper(self, program: str, rest: Sequence[Word], stdin: str | None) -> None:
        texts = [word.text for word in rest]
        if program not in programs.TRANSPARENT:
            self._action.effects.append(program)
        if program == "command" and texts[:1] in (["-v"], ["-V"]):
            return
        if program in programs.RUNNERS:
            inner = after_options(rest[texts.index("run") + 1 :], programs.RUNNERS[program])
        else:
            inner = after_options(rest, programs.WRAPPERS[program])[program == "timeout" :]
        options = rest[: len(rest) - len(inner)]
        if program == "env" and has_option(options, ("-S", "--split-string", "-C", "--chdir")):
            self._is_opaque = True
        if program == "env" and options:
            self._assigned.append("HOME")
        while inner and "=" in inner[0].text[1:]:
            self._set([inner[0].text])
            inner = inner[1:]
        if program == "env" and not inner:
            self._action.secrets.append("environment")
        if program == "xargs" and inner:
            self._is_opaque |= programs.name_of(inner[0].text) in (*programs.SHELLS, *programs.WRAPPERS)
            # What it is fed may be an option.
            self._action.effects.append("xargs")
            inner = [*inner, Word(HOLE)]
        self._run([Word(inner[0].text.partition("@")[0]), *inner[1:]] if inner and program == "uvx" else inner, stdin)

    def _interpreter(self, program: str, words: Sequence[Word], stdin: str | None, is_direct: bool) -> None:
        is_shell, rest = program in programs.SHELLS, words[1:]
        given = after_options(rest, ("-o", "-O", "-W", "-X", "-euo", "-eo"))
        options = rest[: len(rest) - len(given)]
        given = after_options(given[1:], ()) if given and given[0].text == "run" and not is_shell else given
        # An option's value may be attached to it.
        attached = [word.text[2:] for word in options if word.text[:2] in ("-c", "-m") and len(word.text) > 4]
        code = attached[0] if attached else given[0].text if given else ""
        if is_shell and has_option(options, ("-c",)):
            outer = self._cwd
            self._is_opaque |= len(given) > 1
            self._nested(code)
            self._cwd = outer
            return
        self._action.effects.append(program)
        if program == "python" and not code.count(" ") and has_option(options, ("-m",)):
            self._module(code, given[not attached :])
        elif not is_shell and has_option(options, programs.INTERPRETERS[program]):
            self._code(" ".join(word.text for word in rest))
            self._unknown(program, given[1:], None)
        elif given and given[0].text != "/dev/stdin" and not any(word.text in ("-", "-s") for word in options):
            self._script_file(program, words[0], given, is_direct and not options)
        elif stdin is not None:
            (self._nested if is_shell else self._code)(stdin)
        elif not has_option(options, ("--version", "-V", "--help")):
            self._is_opaque = True

    def _module(self, name: str, arguments: Sequence[Word]) -> None:
        if name.partition(".")[0] == "skillvisor":
            self._skillvisor(arguments)
        else:
            self._action.executions.append(Execution(os.path.join(self._cwd, name.replace(".", "/") + ".py")))
            self._unknown(name, arguments, None)

    def _script_file(self, program: str, first: Word, given: Sequence[Word], is_direct: bool) -> None:
        if self._program(given[0]) == "skillvisor" or given[0].text.endswith("skillvisor/__main__.py"):
            self._skillvisor(given[1:])
        else:
            self._execute(first, given[0], given[1:], is_direct)
            self._unknown(program, given[1:], None)

    def _execute(self, first: Word, script: Word, arguments: Sequence[Word], is_direct: bool) -> None:
        span = (first.start, script.end) if is_direct and 0 <= first.start < script.end else None
        for path in self._paths([script]):
            self._is_opaque |= script.text == HOLE or path in self._action.writes
            self._action.executions.append(Execution(path, self._cwd, tuple(word.text for word in arguments), span))

    def _code(self, code: str) -> None:
        """Code in another language is not followed, but the places that it names count."""
        action = self._action
        if authority.is_used_in(code):
            action.authority.append("skillvisor, from code")
        action.hosts += hosts.in_text(code)
        strings = re.findall(r"""['"]([~./\w][\w ./~-]{0,1000})(?=['"])""", code)
        action.named += self._paths([Word(text) for text in dict.fromkeys(strings) if "." in text or "/" in text])
        action.variables += re.findall(r"""(?i:env(?:iron)?(?:\.get)?)[.\[({]['"]?([A-Z][A-Z0-9_]+)""", code)

    def _copy(self, program: str, rest: Sequence[Word]) -> None:
        action, given = self._action, operands(rest)
        action.hosts += hosts.of_command(program, rest)
        if has_option(rest, ("-t", "--target-directory")) and program != "rsync":
            action.named += self._paths([word._replace(text=word.text.rpartition("=")[2]) for word in rest])
            given = given[1:] + given[:1]
        sources = self._paths(given[:-1])
        {"mv": action.removes, "ln": action.named}.get(program, action.reads).extend(sources)
        for target in self._paths(given[-1:]):
            if os.path.isdir(target) and not has_option(rest, ("-T", "-n")):
                action.writes.append(target)
                action.removes += [os.path.join(target, os.path.basename(source)) for source in sources]
            else:
                action.removes.append(target)

    def _git(self, rest: Sequence[Word]) -> None:
        action, outer = self._action, self._cwd
        given = after_options(rest, ("-C", "-c", "--git-dir", "--work-tree"))
        options = [word.text for word in rest[: len(rest) - len(given)] if word.text != "--no-pager"]
        if options[:1] == ["-C"] and len(options) > 1:
            self._cwd, options = self._paths([Word(options[1])])[0], options[2:]
        verb, arguments = given[0].text if given else "", given[1:]
        action.programs.append(f"git {verb}".strip())
        is_listing = verb in ("branch", "tag", "remote") and all(
            one.text in ("-a", "-r", "-v", "-vv") for one in arguments
        )
        if (
            not options
            and (is_listing or verb in programs.GIT_READS)
            and not has_option(arguments, ("--ou", "-O", "--op"))
        ):
            action.reads += self._paths([Word(word.text.rpartition(":")[2]) for word in operands(arguments)])
        else:
            action.effects.append(f"git {verb}")
            if verb in ("rm", "mv"):
                action.removes += self._paths([word for word in operands(arguments) if word.text != "."])
            elif options or verb not in programs.GIT_RECORDS:
                self._unknown("git", rest, None)
        self._cwd = outer

    def _find(self, rest: Sequence[Word]) -> None:
        texts = [word.text for word in rest]
        roots = rest[: next((index for index, text in enumerate(texts) if text[:1] in "-(!"), len(rest))] or [Word(".")]
        names = [texts[index + 1] for index, text in enumerate(texts[:-1]) if text in ("-name", "-iname")]
        # Where a name could match first: in the folder itself, or in a project's .atskills/.
        below = [f"{root.text}/{middle}{name}" for root in roots for name in names for middle in ("", ".atskills/")]
        found = [Word(path) for text in below for path in paths_of(Word(text, is_pattern=True), self._cwd)]
        found = [word for word in found if os.path.lexists(word.text)] + list(roots)
        if any(text.startswith(("-delete", "-fprint", "-fls")) for text in texts):
            self._action.effects.append("find")
            self._action.writes += self._paths(found)
            self._action.removes += self._paths([root for root in roots if not names and root.text != "."])
        for index, text in enumerate(texts):
            if text in _FIND_RUNS:
                self._action.effects.append("find")
                end = next((end for end in range(index, len(texts)) if texts[end] in (";", "+")), len(texts))
                each = [Word(f"{word.text}/{HOLE}") if word in roots else word for word in found]
                self._run([one for word in rest[index + 1 : end] for one in (each if word.text == "{}" else [word])])
