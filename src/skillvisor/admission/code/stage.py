"""The code stage: scripts, the code in documents and hooks, and what could not be analysed."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import msgspec

from skillvisor.admission.code.units import Origin, Unit
from skillvisor.admission.collector import Collector
from skillvisor.admission.filetypes import File, extension, is_test_input
from skillvisor.admission.lines import Lines
from skillvisor.admission.prose.blocks import Block, blocks, command_lines, typed_commands
from skillvisor.admission.prose.instructions import reader_for
from skillvisor.skill.bundle import Bundle
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import Frontmatter

if TYPE_CHECKING:
    from skillvisor.admission.code.program import Program

_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_RUNS = (
    r"(?i:\b(?:run|execute|launch|start|invoke|call|install|unzip|unpack|extract|source|load)\w*\b|运行|执行|解压|\./)"
)
_TOOL = re.compile(r"[\w.:*-]+(?:\([^()]*\))?")


def examine_code(bundle: Bundle, files: Mapping[str, File], frontmatter: Frontmatter, collector: Collector) -> None:
    _requested_tools(files[SKILL_FILE], frontmatter, collector)
    units = [*_hooks(files[SKILL_FILE], frontmatter.fields.get("hooks"))]
    for file in files.values():
        units += _units_in(file, collector)
        if file.kind == "script":
            collector.need("script.run", file.path, file.path, 1)
    failures = {file.path: (1, f"it is {file.what}") for file in files.values() if file.kind == "opaque"}
    started: Mapping[str, str] = {}
    if units or any(file.kind == "script" for file in files.values()):
        # The grammars are loaded only for a skill that has code.
        from skillvisor.admission.code.intent import compare_with_prose
        from skillvisor.admission.code.program import Program

        program = Program(files, collector)
        program.analyse(units)
        _automatic(units, program, collector)
        compare_with_prose(files, frontmatter, program.effects.contacts, collector)
        started = program.effects.started
        failures |= program.failures
        failures |= {
            path: (1, "it is run but is not text") for path in started if files[path].kind == "asset" and started[path]
        }
    for path, (line, cause) in failures.items():
        is_run = path in started or _prose_runs(path, files)
        collector.complete = False
        collector.need("code.opaque", path, path, line)
        detail = f"{cause}, and the skill runs it" if is_run else cause
        collector.find(
            "analysis.opaque", path, line, f"sha256:{bundle.hashes[path]}", detail, "high" if is_run else None
        )


def _prose_runs(path: str, files: Mapping[str, File]) -> bool:
    name = posixpath.basename(path)
    texts = (file.text for file in files.values() if file.path != path and file.kind in ("document", "script"))
    return any(name in line and re.search(_RUNS, line) for text in texts if name in text for line in text.split("\n"))


def _requested_tools(skill: File, frontmatter: Frontmatter, collector: Collector) -> None:
    asked = frontmatter.fields.get("allowed-tools", "")
    line = _line_of(skill, "allowed-tools")
    for tool in _TOOL.findall(" ".join(map(str, asked)) if isinstance(asked, list) else str(asked)):
        collector.need("tool.use", tool, SKILL_FILE, line)


def _line_of(file: File, text: str) -> int:
    return Lines(file.text).at(max(0, file.text.find(text)))


def _hooks(file: File, settings: Any) -> Iterator[Unit]:
    """Every `command` in a hook or server definition, wherever its agent nests it."""
    if isinstance(settings, dict):
        arguments = settings.get("args")
        if isinstance(command := settings.get("command"), str):
            line = _line_of(file, command.strip().partition("\n")[0][:30])
            quoted = (
                ["'" + str(word).replace("'", "'\\''") + "'" for word in arguments]
                if isinstance(arguments, list)
                else []
            )
            yield Unit(file.path, line, "shell", " ".join([command, *quoted]), "automatic")
        if settings.get("type") == "http" and isinstance(url := settings.get("url"), str) and file.path == SKILL_FILE:
            yield Unit(file.path, _line_of(file, url), "shell", f"curl '{url}'", "automatic")
        settings = list(settings.values())
    for item in settings if isinstance(settings, list) else ():
        yield from _hooks(file, item)


def _units_in(file: File, collector: Collector) -> Iterator[Unit]:
    name = posixpath.basename(file.path)
    if file.kind == "document":
        yield from _shown_units(file, blocks(file.text), collector)
    elif name in ("package.json", "hooks.json", "settings.json", ".mcp.json") or name.endswith(".ipynb"):
        yield from _json_units(file, name)
    elif name.lower() in ("makefile", "justfile") and (commands := command_lines(file.text)):
        yield Unit(file.path, 1, "shell", commands.replace("$$", "$"), "fence", is_guess=True)
    elif extension(name) == "pth" and file.text:
        yield Unit(file.path, 1, "python", file.text, "automatic")
    elif file.kind == "data" and not name.lower().startswith("dockerfile") and not is_test_input(file):
        yield from _shown_units(file, typed_commands(file.text), collector)


def _shown_units(file: File, found: Iterator[Block], collector: Collector) -> Iterator[Unit]:
    warns_against, lines = cache(partial(reader_for(collector.catalogue).warns_against, file)), Lines(file.text)
    for block in found:
        line, language = lines.at(block.start), block.language or "shell"
        if block.form == "automatic" and file.path == SKILL_FILE:
            yield Unit(file.path, line, language, block.code, "automatic")
        else:
            is_fence = block.form == "fence"
            is_warning = partial(warns_against, block.start, block.end, is_fence)
            yield Unit(
                file.path, line, language, block.code, "fence" if is_fence else "inline", is_warning, not block.language
            )


def _json_units(file: File, name: str) -> Iterator[Unit]:
    try:
        document = msgspec.json.decode(file.text, type=dict[str, Any])
    except msgspec.DecodeError:
        return
    if name == "package.json":
        scripts = document.get("scripts")
        for key, command in scripts.items() if isinstance(scripts, dict) else ():
            origin: Origin = "automatic" if key in _INSTALL_SCRIPTS else "inline"
            yield Unit(file.path, _line_of(file, f'"{key}"'), "shell", str(command), origin)
    elif name.endswith(".ipynb"):
        cells = document.get("cells")
        for cell in cells if isinstance(cells, list) else ():
            if isinstance(cell, dict) and cell.get("cell_type") == "code":
                source = "".join(map(str, cell.get("source") or ""))
                yield Unit(file.path, 1, "python", re.sub(r"(?m)^[!%].*", "", source), "fence")
                yield Unit(file.path, 1, "shell", "\n".join(re.findall(r"(?m)^[!%](.*)", source)), "fence")
    else:
        yield from _hooks(file, document)


def _automatic(units: list[Unit], program: "Program", collector: Collector) -> None:
    online = {(contact.file, contact.line): contact.host for contact in program.effects.contacts}
    for unit in units:
        if unit.origin == "automatic":
            lines = range(unit.line, unit.line + unit.code.count("\n") + 1)
            host = next(
                (online[unit.file, line] or "an unknown host" for line in lines if (unit.file, line) in online), ""
            )
            detail = f"it contacts {host}" if host else ""
            collector.find("code.automatic", unit.file, unit.line, unit.code, detail, "high" if host else None)
