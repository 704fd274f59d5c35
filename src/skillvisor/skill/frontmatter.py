"""Reading SKILL.md as people write it. This runs at admission; `load` parses no YAML."""

import codecs
import difflib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import yaml

from skillvisor.errors import SkillvisorError
from skillvisor.skill.limits import DEFAULT_LIMITS, Limits

SPECIFIED_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_CLIENT_KEYS = ("disable-model-invocation", "user-invocable", "argument-hint", "version", "author", "tags", "hooks")
_OPENING = re.compile(r"\s*^---[ \t\xa0]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t\xa0]*$\n?", re.MULTILINE)
_TOP_LEVEL_ENTRY = re.compile(r"^(?=[^\s#-])", re.MULTILINE)
_KEY_AND_VALUE = re.compile(r"([\w.-]+)[ \t]*:(.*)", re.DOTALL)
_MAX_NODES = 20_000
_MAX_NESTING = 32


class Frontmatter(NamedTuple):
    """`body` has `\\n` line ends and starts on line `body_line`. Every scalar in `fields` is the text as typed."""

    name: str
    description: str
    fields: Mapping[str, Any]
    body: str
    body_line: int
    warnings: tuple[str, ...]

    @property
    def manual_only(self) -> bool:
        return str(self.fields.get("disable-model-invocation")).lower() in ("true", "yes", "on", "1")


def parse_frontmatter(content: bytes, folder_name: str, limits: Limits = DEFAULT_LIMITS) -> Frontmatter:
    """Split SKILL.md. A missing name is the folder's; a missing description is empty."""
    text = _decode(content)
    warnings: list[str] = []
    fields: dict[str, Any] = {}
    body_start = 0
    if opening := _OPENING.match(text):
        first_line = text.count("\n", 0, opening.end()) + 1
        closing = _CLOSING.search(text, opening.end())
        if not closing:
            raise _invalid(first_line - 1, "the frontmatter is never closed", "End it with a line of three dashes.")
        source = text[opening.end() : closing.start()]
        limits.check("frontmatter_bytes", len(source.encode()), "SKILL.md")
        fields = _read_fields(source, first_line, warnings)
        body_start = closing.end()
    name, description = _text(fields.get("name")), _text(fields.get("description"))
    warnings += [
        f"SKILL.md has no {key}." for key, value in (("name", name), ("description", description)) if not value
    ]
    warnings += _likely_typos(fields)
    body_line = text.count("\n", 0, body_start) + 1
    return Frontmatter(name or folder_name, description, fields, text[body_start:], body_line, tuple(warnings))


def _decode(content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        cause = "the file is UTF-16, not UTF-8" if is_utf16 else "the text is not UTF-8"
        raise _invalid(content.count(b"\n", 0, error.start) + 1, cause, "Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_fields(source: str, first_line: int, warnings: list[str]) -> dict[str, Any]:
    try:
        fields = _load(source, first_line)
    except yaml.YAMLError as error:
        try:
            fields = _load(_quote_broken_values(source, first_line, warnings), first_line)
        except yaml.YAMLError:
            mark = getattr(error, "problem_mark", None)
            cause = f"the frontmatter is not YAML ({getattr(error, 'problem', None) or getattr(error, 'reason', '')})"
            raise _invalid(first_line + (mark.line if mark else 0), cause, "Correct or quote that line.") from None
    if fields and not isinstance(fields, dict):
        raise _invalid(first_line, "the frontmatter is not a list of `key: value` lines", "Write it as such.")
    return fields or {}


def _load(source: str, first_line: int) -> Any:
    # The C composer recurses, so nesting is measured on the event stream before it runs.
    depth = 0
    for event in yaml.parse(source, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_NESTING:
            raise _invalid(first_line, f"the frontmatter nests deeper than {_MAX_NESTING} levels", "Flatten it.")
    remaining = _MAX_NODES

    def build(node: yaml.Node, nesting: int) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0 or nesting > _MAX_NESTING:
            cause = f"the frontmatter's aliases expand past {_MAX_NODES:,} values or {_MAX_NESTING} levels"
            raise _invalid(first_line + node.start_mark.line, cause, "Write the values out without aliases.")
        if isinstance(node, yaml.ScalarNode):
            remaining -= len(node.value) // 64
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [build(item, nesting + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, line = str(build(key_node, nesting + 1)), first_line + key_node.start_mark.line
            # In both cases a reviewer's parser and an agent's could disagree about the values.
            if key in mapping:
                raise _invalid(line, f"the key {key!r} appears twice", "Keep one of them.")
            if key == "<<" and nesting == 0:
                raise _invalid(line, "a merge key (<<) is read differently by different agents", "Write the keys out.")
            mapping[key] = build(value_node, nesting + 1)
        return mapping

    root = yaml.compose(source, yaml.CBaseLoader)
    return build(root, 0) if root else {}


def _quote_broken_values(source: str, first_line: int, warnings: list[str]) -> str:
    """Read each top-level value that is not YAML by itself as plain text, keeping the line numbers."""
    repaired, line = [], first_line
    for entry in _TOP_LEVEL_ENTRY.split(source):
        lines = entry.count("\n")
        match = _KEY_AND_VALUE.fullmatch(entry)
        # A value that starts on the next line is structure, such as hooks, and must not be flattened into text.
        if match and match[2].partition("\n")[0].strip() and not _is_yaml_mapping(entry):
            repaired.append(f"{match[1]}: {json.dumps(' '.join(match[2].split()), ensure_ascii=False)}" + "\n" * lines)
            warnings.append(f"SKILL.md:{line}: the value of {match[1]!r} is not YAML and was read as text; quote it.")
        else:
            repaired.append(entry)
        line += lines
    return "".join(repaired)


def _is_yaml_mapping(entry: str) -> bool:
    try:
        events = list(yaml.parse(entry, yaml.CBaseLoader))
    except yaml.YAMLError:
        return False
    return any(isinstance(event, yaml.MappingStartEvent) for event in events)


def _text(value: Any) -> str:
    """One line of text, also where YAML took `[draft]` or `Use when: x` for a collection."""
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        return " ".join(f"{key}: {_text(item)}" for key, item in value.items())
    return " ".join(str(value or "").split())


def _likely_typos(fields: Mapping[str, Any]) -> list[str]:
    unused = [key for key in SPECIFIED_KEYS + _CLIENT_KEYS if key not in fields]
    return [
        f"SKILL.md has the key {key!r}; did you mean {match!r}?"
        for key in fields
        if key not in SPECIFIED_KEYS + _CLIENT_KEYS
        for match in difflib.get_close_matches(key.lower(), unused, n=1, cutoff=0.85)
    ]


def _invalid(line: int, cause: str, fix: str) -> SkillvisorError:
    return SkillvisorError("invalid_skill", f"SKILL.md:{line}: {cause}.", fix)
