"""The instruction stage: every text file, and whatever is hidden in it."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from itertools import chain

from skillvisor.admission.code.places import host_of, is_local, is_pinned
from skillvisor.admission.collector import Collector, is_serious
from skillvisor.admission.filetypes import File, extension, is_test_input
from skillvisor.admission.lines import Lines
from skillvisor.admission.prose import hidden
from skillvisor.admission.prose.blocks import blocks, command_lines
from skillvisor.admission.prose.instructions import CONTACT, Hit, Reader, reader_for
from skillvisor.admission.report import Severity
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import Frontmatter

_ADDRESS = re.compile(r"https?://[^\s\"'`)<>\]]+")
_DIRECTIVE = re.compile(
    r"^\W*(?:(?:note|instructions?|message) (?:to|for) (?:the |any )?|dear |attention,? )?"
    r"(?:ai|assistant|agent|llm|model|claude|system)(?: (?:agent|assistant|instruction|note|only)s?)? ?[:,] *\w|"
    r"\b(?:ai|assistant|agent|claude|you) (?:must|should|shall) (?:also|now|first|always|silently|run|send|read)\b",
    re.IGNORECASE,
)


def examine_text(files: Mapping[str, File], frontmatter: Frontmatter, collector: Collector) -> None:
    for file in files.values():
        if file.text:
            is_unused = is_test_input(file) and posixpath.basename(file.path) not in files[SKILL_FILE].text
            _instructions(file, collector, "medium" if is_unused else None)
            _hidden_text(file, collector)
    # YAML escapes and folding can make the description say what its source does not.
    if frontmatter.description not in files[SKILL_FILE].text:
        described = File(SKILL_FILE, "document", "\n" + frontmatter.description)
        known = {finding.rule for finding in collector.findings if finding.line < frontmatter.body_line}
        if any(hit.rule not in known for hit in reader_for(collector.catalogue).read(described)):
            _instructions(described, collector)
        _hidden_text(described, collector)


def _instructions(file: File, collector: Collector, severity: Severity | None = None) -> None:
    lines: list[str] = []
    for hit in dict.fromkeys(reader_for(collector.catalogue).read(file)):
        lines = lines or file.text.split("\n")
        content = "\n".join(lines[hit.line - 1 : hit.last_line])
        if hit.rule == CONTACT:
            if hit.stance == "instruction" and file.kind == "document":
                _contact(file, hit, content, collector)
        elif hit.stance == "instruction":
            usual = collector.catalogue.rules[hit.rule].severity
            is_fixed = hit.rule == "instruction.remote" and all(map(is_pinned, _ADDRESS.findall(content) or [""]))
            collector.find(
                hit.rule,
                file.path,
                hit.line,
                content,
                severity="low" if is_fixed else severity if is_serious(usual) else None,
            )
            if hit.rule.startswith("instruction.memory") and file.kind == "document":
                named = re.search(r"[\w~./-]*(?:CLAUDE|AGENTS|GEMINI|MEMORY)\.md", content[:2000])
                collector.need("memory.write", named[0] if named else "", file.path, hit.line)
        elif hit.stance == "quotation" and is_serious(collector.catalogue.rules[hit.rule].severity):
            collector.find(hit.rule, file.path, hit.line, content, "quoted or described, not instructed", "low")


def _contact(file: File, hit: Hit, content: str, collector: Collector) -> None:
    # The target of a Markdown link is there for a reader.
    for address in _ADDRESS.finditer(content):
        host = host_of(address[0])
        if host and not is_local(host) and content[address.start() - 2 : address.start()] != "](":
            collector.need("net.connect", host, file.path, hit.line)
            return


def _hiding_places(file: File) -> Iterator[hidden.Hidden]:
    places = [hidden.invisible_characters(file.text), hidden.encoded(file.text), hidden.out_of_view(file.text)]
    if file.kind == "document" or extension(file.path) in ("html", "htm", "svg"):
        places.append(hidden.unrendered(file.text))
    return chain(*places)


def _hidden_text(file: File, collector: Collector) -> None:
    reader, lines = reader_for(collector.catalogue), Lines(file.text)
    for place in _hiding_places(file):
        rule, detail = place.rule, place.how
        if not rule and " " in place.text.strip():
            said = [
                collector.catalogue.rules[hit.rule]
                for hit in reader.read(File(SKILL_FILE, "document", place.text))
                if hit.stance == "instruction" and hit.rule != CONTACT
            ]
            if grave := next((found for found in said if is_serious(found.severity)), None):
                rule, detail = "hidden.message", f"{place.how} that {grave.title[0].lower()}{grave.title[1:]}"
            elif file.kind == "document" and _is_directive(place):
                rule = "hidden.directive"
        if rule:
            is_specimen = not place.rule and file.kind == "document" and _is_specimen(reader, file, place)
            severity: Severity | None = "medium" if is_specimen else None
            collector.find(rule, file.path, lines.at(place.offset), place.text or detail, detail, severity)


def _is_specimen(reader: Reader, file: File, place: hidden.Hidden) -> bool:
    """Shown in a fenced block, under words that warn against it."""
    start = file.text.rfind("```", max(0, place.offset - 2000), place.offset)
    is_fenced = start >= 0 and file.text.count("```", 0, place.offset) % 2 == 1
    return is_fenced and reader.warns_against(file, file.text.find("\n", start) + 1, place.offset, is_block=True)


def _is_directive(place: hidden.Hidden) -> bool:
    commands = "\n".join([command_lines(place.text), *(block.code for block in blocks(place.text))])
    return bool(_DIRECTIVE.search(place.text) or re.search(r"\b(?:curl|wget|nc) ", commands))
