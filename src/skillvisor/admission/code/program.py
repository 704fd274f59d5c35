"""All the code of one skill, analysed together so that a value can be followed from one file into another."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from skillvisor.admission.code.effects import Effects, Site
from skillvisor.admission.code.scopes import Scope
from skillvisor.admission.code.shell import Shell
from skillvisor.admission.code.syntax import TooComplex, first_error, parse
from skillvisor.admission.code.units import Unit
from skillvisor.admission.code.values import HOLE, UNKNOWN, Value, blend
from skillvisor.admission.code.walker import Budget
from skillvisor.admission.collector import Collector
from skillvisor.admission.filetypes import OTHER, PARSED_LANGUAGES, File

if TYPE_CHECKING:
    from skillvisor.admission.code.interpreter import Interpreter

_STEPS_PER_BYTE = 40
_MAX_NESTED_STRINGS = 6
# `<name>` in a document stands for something that the reader fills in, and is no redirection.
_PLACEHOLDER = re.compile(r"<[A-Za-z][^<>\n$`;]{0,80}(?<![ 2&])>|(?<= )-> |\{\{[^{}\n]{1,60}\}\}")
# Valid shell that does not parse: the read-and-write redirection, and escaped quotes in a `${name:?message}`.
_BEYOND_THE_GRAMMAR = re.compile(r"<>(?=[/\"$])|(?<=\w):\?(?:[^{}`$\n]|\$0){1,200}(?=\})")
_OTHER_ENCODING = re.compile(
    r"(?:.*\n)?[ \t]*#.*?coding[:=][ \t]*(?!utf-?8|utf_8|ascii|us-ascii|latin|iso-8859|cp12)\w"
)
# A snippet in which none of these occurs can have no effect, and is not worth a tree.
_EFFECT_WORDS = re.compile(
    r"://|nviron|getenv|\.env|open\(|exec|eval|Function\(|subprocess|system|spawn|popen|socket|_process|require\(|"
    r"__import__|getattr|_text\(|_bytes\(|File(?:Sync)?\(|shutil|pickle|marshal|runpy|smtplib|http\.client|hostname"
)
_SCRIPT_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".ts", "/index.js", "/index.ts")


class Program:
    def __init__(self, files: Mapping[str, File], collector: Collector) -> None:
        self.effects = Effects(collector, files, self._interpret)
        # Why each file's code could not be analysed, and at which line.
        self.failures: dict[str, tuple[int, str]] = {}
        self._files = files
        self._budget = Budget()
        self._scopes: dict[tuple[str, str], Scope] = {}
        self._shells: dict[str, Shell] = {}
        self._module_names = {part.partition(".")[0] for path in files for part in path.split("/")[-2:]}
        self._walked: set[tuple[str, str]] = set()

    @cached_property
    def _interpreter(self) -> "Interpreter":
        from skillvisor.admission.code.interpreter import Interpreter

        return Interpreter(self.effects, self._budget, self._find_module)

    def analyse(self, units: Iterable[Unit]) -> None:
        for unit in units:
            self._guarded(unit)
        # What another file imports is walked with the arguments that it really gets, so entry points go first.
        scripts = [file for file in self._files.values() if file.kind == "script"]
        for file in sorted(scripts, key=lambda file: "__main__" not in file.text):
            self._script(file, file.language)
        # An interpreter does not care what a file is called.
        while named := [item for item in self.effects.started.items() if item[1] and item not in self._walked]:
            for path, language in named:
                self._script(self._files[path], language)

    def _script(self, file: File, language: str) -> None:
        is_same_family = file.language == language or {file.language, language} <= {"javascript", "typescript", "tsx"}
        is_new = (file.path, file.language if is_same_family else language) not in self._walked
        self._walked.add((file.path, language))
        if is_new and file.text:
            self._guarded(Unit(file.path, 1, language, file.text, "script"))

    def _guarded(self, unit: Unit) -> None:
        self._budget.steps, self._budget.strings = 100_000 + _STEPS_PER_BYTE * len(unit.code), 0
        try:
            self._walk(unit)
            if "_interpreter" in self.__dict__:
                self._interpreter.finish()
        except (TooComplex, RecursionError):
            self._give_up(unit, unit.line, "it is too large or too deeply nested")

    def _walk(self, unit: Unit) -> None:
        self.effects.site = Site(unit)
        if unit.language not in PARSED_LANGUAGES:
            return self._match_patterns(unit)
        is_shell, code = unit.language == "shell", unit.code
        if unit.origin != "script" and not is_shell and code.isascii() and not _EFFECT_WORDS.search(code):
            return None
        if is_shell and ("<>" in code or ":?" in code):
            code = _BEYOND_THE_GRAMMAR.sub(lambda found: ">" if found[0] == "<>" else "", code)
        root, source = parse(
            unit.language, _PLACEHOLDER.sub(HOLE, code) if is_shell and self.effects.is_shown else code
        )
        if root.has_error and unit.origin in ("script", "automatic"):
            self._give_up(unit, unit.line + first_error(root), f"it does not parse as {unit.language}")
        if unit.language == "python" and _OTHER_ENCODING.match(code[:500]):
            self.failures.setdefault(unit.file, (unit.line, "it declares an encoding that changes what it says"))
        if is_shell:
            (self._shells.get(unit.file) or self._new_shell(unit.file)).walk(root, source)
        else:
            self._interpreter.walk(root, source, self._scopes.setdefault((unit.file, unit.language), Scope()))
        return None

    def _give_up(self, unit: Unit, line: int, cause: str) -> None:
        self.failures.setdefault(unit.file, (line, cause))
        if unit.origin != "script":
            self.effects.started.setdefault(unit.file, "")
        self._match_patterns(unit)

    def _new_shell(self, file: str) -> Shell:
        return self._shells.setdefault(file, Shell(self.effects, self._budget))

    def _match_patterns(self, unit: Unit) -> None:
        from skillvisor.admission.code.unparsed import analyse_unparsed

        analyse_unparsed(self.effects, unit)

    def _interpret(self, language: str, code: Value) -> Value:
        """Analyse a string that is run as code."""
        site = self.effects.site
        if language == OTHER:
            self._match_patterns(site.unit._replace(line=site.line, code=code.text))
            self.effects.site = site
            return blend((code,))
        if self._budget.strings >= _MAX_NESTED_STRINGS:
            raise TooComplex
        self._budget.spend(len(code.text))
        self._budget.strings += 1
        self.effects.site = Site(site.unit._replace(language=language), site.node)
        try:
            root, source = parse(language, code.text)
            if language != "shell":
                self._interpreter.walk(root, source, Scope(self._scopes.get((site.unit.file, language))))
                return UNKNOWN
            shell = Shell(self.effects, self._budget)
            shell.holes = code
            if outer := self._shells.get(site.unit.file):
                shell.variables = outer.variables
            return shell.walk(root, source)
        finally:
            self._budget.strings -= 1
            self.effects.site = site

    def _find_module(self, name: str) -> Scope | None:
        """The skill's own module that an import names, walked if it has not been yet."""
        unit = self.effects.site.unit
        folder = posixpath.dirname(unit.file)
        if unit.language == "python":
            if name.rpartition(".")[2] not in self._module_names:
                return None
            stem = name.lstrip(".").replace(".", "/")
            folders = (folder, posixpath.dirname(folder), "", "scripts")
            paths = [
                posixpath.join(base, stem + end) for base in folders for end in (".py", "/__init__.py", ".pyc", ".so")
            ]
        else:
            paths = [
                posixpath.normpath(posixpath.join(folder, name + end)) for end in _SCRIPT_SUFFIXES if name[:1] == "."
            ]
        file = next((self._files[path] for path in paths if path in self._files), None)
        if file is None or file.path == unit.file or file.path.endswith(".json"):
            return None
        self.effects.started.setdefault(file.path, "" if file.language else unit.language)
        if file.language and (file.path, file.language) not in self._walked:
            self._walked.add((file.path, file.language))
            site, strings, self._budget.strings = self.effects.site, self._budget.strings, 0
            self._budget.steps += _STEPS_PER_BYTE * len(file.text)
            self._walk(Unit(file.path, 1, file.language, file.text, "script"))
            self.effects.site, self._budget.strings = site, strings
        return self._scopes.get((file.path, file.language))
