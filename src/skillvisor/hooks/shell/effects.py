"""What a command line would do, followed through wrappers, shells and interpreters."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from skillvisor.agents.guard.action import Action, Execution
from skillvisor.hooks import hosts
from skillvisor.hooks.shell import authority, plain, programs, utilities
from skillvisor.hooks.shell.programs import after_options, has_option, operands
from skillvisor.hooks.shell.script import HOLE, Command, Script, Word
from skillvisor.hooks.shell.words import expand_braces, paths_of

_DEEPEST = 8
_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")
# No everyday program takes these as its first argument.
_TELLING = ("approve", "trust", "revoke", "quarantine", "adopt", "consent", "unload")


def account(action: Action, source: str, cwd: str, home: str, session: str) -> None:
    Line(action, home, session).account(source, cwd)


def read(source: str, home: str) -> Script:
    if script := plain.read(source):
        return script
    from skillvisor.hooks.shell import grammar

    known = {
        name: os.environ[name] for name in ("XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME") if name in os.environ
    }
    return grammar.read(source, known | {"HOME": os.path.expanduser("~"), "PWD": ".", "SKILLVISOR_HOME": home})


class Line:
    def __init__(self, action: Action, home: str, session: str) -> None:
        self.action, self._home, self._session = action, home, session
        self.cwd, self.previous_cwd, self._depth = "", "", 0
        # What the line only lists or prints. It counts if a later command is handed something unknown.
        self.mentioned: list[str] = []
        self._assigned: list[str] = []
        # It runs something that cannot be read from the line.
        self.is_opaque = False
        self._names_us = self._runs_us = False

    def account(self, source: str, cwd: str) -> None:
        self.cwd = self.previous_cwd = cwd
        self._script(source)
        action = self.action
        if self.is_opaque:
            action.effects.append("a command that is not spelled out")
            action.executions += [Execution(path) for path in action.reads + action.named if not path.endswith(".md")]
            if self._names_us:
                action.authority.append("skillvisor, through a command that is not spelled out")
        for name in self._assigned:
            if name == "SKILLVISOR_HOME" or (self._runs_us and name.startswith(authority.REDIRECTING)):
                action.authority.append(f"setting {name[:40]}")

    def _script(self, source: str) -> None:
        script = read(source, self._home) if self._depth < _DEEPEST else Script((), is_complete=False)
        self.action.variables += script.variables
        if not script.is_complete:
            self.is_opaque = True
            self._names_us |= authority.is_named_in(re.sub(r"['\"\\\[\]]", "", source))
        self._depth += 1
        folders: dict[tuple[int, ...], str] = {(): self.cwd}
        for command in script.commands:
            scope = command.scope
            self.cwd = next(folders[scope[:depth]] for depth in range(len(scope), -1, -1) if scope[:depth] in folders)
            self._command(command)
            folders[scope] = self.cwd
        self._depth -= 1

    def _command(self, command: Command) -> None:
        action = self.action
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
        action.reads += self.paths(command.inputs)
        action.writes += self.paths([word for word in command.outputs if word.text not in _SINKS])
        words = [one for word in command.words for one in expand_braces(word)]
        self.run(words, command.stdin, is_direct=self._depth == 1 and not command.assigned)

    def _set(self, settings: Sequence[str]) -> None:
        names = [setting.partition("=")[0] for setting in settings if setting != f"SKILLVISOR_HOME={self._home}"]
        self._assigned += names
        self._names_us |= any("skillvisor" in setting.replace("skillvisor/", "") for setting in settings)
        # Many variables name a program to run, such as EDITOR.
        if any(authority.is_used_in(setting) for setting in settings if setting.partition("=")[0].isupper()):
            self.action.authority.append("skillvisor, through a variable")
        # PATH, PAGER and their like change what a harmless program does.
        self.action.effects += [f"setting {name[:40]}" for name in names if not name.islower() and name[:3] != "LC_"]

    def paths(self, words: Sequence[Word]) -> list[str]:
        return [path for word in words for path in paths_of(word, self.cwd)]

    def run(self, words: Sequence[Word], stdin: str | None = None, *, is_direct: bool = False) -> None:
        if not words:
            return
        action, first, rest = self.action, words[0], words[1:]
        program = self._program(first)
        if program == "skillvisor":
            self.skillvisor(rest)
            return
        if program not in ("cd", "pushd"):
            self._names_us |= any(authority.is_named_in(text) for text in (stdin or "", *(one.text for one in words)))
        action.programs.append(program)
        if os.path.dirname(first.text) not in _SYSTEM_FOLDERS or first.text.endswith(".py"):
            action.effects.append(program)
            self.execute(first, first, rest, is_direct)
        if HOLE in program or (first.is_pattern and program != "["):
            self.is_opaque = True
            self._names_us |= fnmatchcase("skillvisor", program)
            if rest and (rest[0].text in _TELLING or (rest[0].text == "add" and has_option(rest, ("--yes",)))):
                action.authority.append(f"{rest[0].text}, through a program that is not spelled out")
        if program in programs.SHELLS or program in programs.INTERPRETERS:
            self._interpreter(program, words, stdin, is_direct)
        elif program in programs.WRAPPERS or (program in programs.RUNNERS and "run" in [one.text for one in rest[:2]]):
            self._wrapper(program, rest, stdin)
        else:
            utilities.account(self, program, rest, stdin)

    def _program(self, word: Word) -> str:
        """By the name of what a link or a wildcard leads to, if that is us."""
        if "/" in word.text and any(
            programs.name_of(os.path.realpath(one)) == "skillvisor" for one in self.paths([word])
        ):
            return "skillvisor"
        return programs.name_of(word.text)

    def skillvisor(self, rest: Sequence[Word]) -> None:
        self._runs_us = True
        self.action.programs.append("skillvisor")
        texts = [HOLE if word.is_pattern and set(word.text) & set("*?[") else word.text for word in rest]
        can_insert = len(rest) > 1 and self._depth == 1 and "--json" not in texts[:2] and not rest[1].is_pattern
        authority.account(self.action, texts, self.cwd, self._session, rest[1].end if can_insert else -1)
        if texts[:1] not in (["load"], ["search"], ["run"], ["why"]):
            self.action.reads += self.paths(operands(rest[1:]))

    def nested(self, source: str) -> None:
        self.is_opaque |= HOLE in source
        self._script(source)

    def _wrapper(self, program: str, rest: Sequence[Word], stdin: str | None) -> None:
        texts = [word.text for word in rest]
        if program not in programs.TRANSPARENT:
            self.action.effects.append(program)
        if program == "command" and texts[:1] in (["-v"], ["-V"]):
            return
        if program in programs.RUNNERS:
            inner = after_options(rest[texts.index("run") + 1 :], programs.RUNNERS[program])
        else:
            inner = after_options(rest, programs.WRAPPERS[program])[program == "timeout" :]
        options = rest[: len(rest) - len(inner)]
        if program == "env" and has_option(options, ("-S", "--split-string", "-C", "--chdir")):
            self.is_opaque = True
        if program == "env" and options:
            self._assigned.append("HOME")
        while inner and "=" in inner[0].text[1:]:
            self._set([inner[0].text])
            inner = inner[1:]
        if program == "env" and not inner:
            self.action.secrets.append("environment")
        if program == "xargs" and inner:
            self.is_opaque |= programs.name_of(inner[0].text) in (*programs.SHELLS, *programs.WRAPPERS)
            # What it is fed may be an option.
            self.action.effects.append("xargs")
            inner = [*inner, Word(HOLE)]
        self.run([Word(inner[0].text.partition("@")[0]), *inner[1:]] if inner and program == "uvx" else inner, stdin)

    def _interpreter(self, program: str, words: Sequence[Word], stdin: str | None, is_direct: bool) -> None:
        is_shell, rest = program in programs.SHELLS, words[1:]
        given = after_options(rest, ("-o", "-O", "-W", "-X", "-euo", "-eo"))
        options = rest[: len(rest) - len(given)]
        given = after_options(given[1:], ()) if given and given[0].text == "run" and not is_shell else given
        # An option's value may be attached to it.
        attached = [word.text[2:] for word in options if word.text[:2] in ("-c", "-m") and len(word.text) > 4]
        code = attached[0] if attached else given[0].text if given else ""
        if is_shell and has_option(options, ("-c",)):
            outer = self.cwd
            self.is_opaque |= len(given) > 1
            self.mentioned += self.paths(given[1:])
            self.nested(code)
            self.cwd = outer
            return
        self.action.effects.append(program)
        if program == "python" and not code.count(" ") and has_option(options, ("-m",)):
            self._module(code, given[not attached :])
        elif not is_shell and has_option(options, programs.INTERPRETERS[program]):
            self._code(" ".join(word.text for word in rest))
            utilities.unknown(self, program, given[1:], None)
        elif given and given[0].text != "/dev/stdin" and not any(word.text in ("-", "-s") for word in options):
            self._script_file(program, words[0], given, is_direct and not options)
        elif stdin is not None:
            (self.nested if is_shell else self._code)(stdin)
        elif not has_option(options, ("--version", "-V", "--help")):
            self.is_opaque = True

    def _module(self, name: str, arguments: Sequence[Word]) -> None:
        if name.partition(".")[0] == "skillvisor":
            self.skillvisor(arguments)
        else:
            self.action.executions.append(Execution(os.path.join(self.cwd, name.replace(".", "/") + ".py")))
            utilities.unknown(self, name, arguments, None)

    def _script_file(self, program: str, first: Word, given: Sequence[Word], is_direct: bool) -> None:
        if self._program(given[0]) == "skillvisor" or given[0].text.endswith("skillvisor/__main__.py"):
            self.skillvisor(given[1:])
        else:
            self.execute(first, given[0], given[1:], is_direct)
            utilities.unknown(self, program, given[1:], None)

    def execute(self, first: Word, script: Word, arguments: Sequence[Word], is_direct: bool) -> None:
        span = (first.start, script.end) if is_direct and 0 <= first.start < script.end else None
        for path in self.paths([script]):
            self.is_opaque |= script.text == HOLE or path in self.action.writes + self.action.removes
            self.action.executions.append(Execution(path, self.cwd, tuple(word.text for word in arguments), span))

    def _code(self, code: str) -> None:
        """Code in another language is not followed, but the places that it names count."""
        action = self.action
        if authority.is_used_in(code):
            action.authority.append("skillvisor, from code")
        action.hosts += hosts.in_text(code)
        strings = re.findall(r"""['"]([~./\w][\w ./~-]{0,1000})(?=['"])""", code)
        places = [Word(text) for text in dict.fromkeys(strings) if "." in text or "/" in text]
        action.named += self.paths(places)
        utilities.reshape(self, places * bool(re.search(r"rmtree|rmSync|rename", code)))
        action.variables += re.findall(r"""(?i:env(?:iron)?(?:\.get)?)[.\[({]['"]?([A-Z][A-Z0-9_]+)""", code)
