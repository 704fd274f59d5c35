"""The rule catalogue: the built-in rules and an organisation's own, in one TOML format."""

import os
import tomllib
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from skillvisor.admission.report import Severity
from skillvisor.errors import SkillvisorError

RuleFiles = tuple[tuple[str, str], ...]
DATA = os.path.join(os.path.dirname(__file__), "data")


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """A rule with neither `phrases` nor `patterns` is raised by one of the stages."""

    id: str
    severity: Severity
    title: str
    reason: str
    fix: str
    phrases: tuple[str, ...] = ()
    # RE2 expressions. Built-in ones apply to code that has no syntax tree here; others to the files that match `files`.
    patterns: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


class Catalogue(Struct, frozen=True, eq=False):
    rules: dict[str, Rule]
    vocabulary: dict[str, str]


class _RuleFile(Struct, forbid_unknown_fields=True):
    rule: list[Rule] = []
    vocabulary: dict[str, str] = {}


@cache
def read_data(name: str) -> dict[str, Any]:
    with open(os.path.join(DATA, name), "rb") as file:
        return tomllib.load(file)


@lru_cache(maxsize=4)
def load_catalogue(extra: RuleFiles = ()) -> Catalogue:
    """An organisation can add rules and words, but neither replace nor weaken the built-in ones."""
    rules = {rule.id: rule for rule in msgspec.convert(read_data("rules.toml"), _RuleFile).rule}
    vocabulary = dict(read_data("vocabulary.toml"))
    for name, text in extra:
        added = _parse(name, text)
        for word_class in added.vocabulary.keys() & vocabulary.keys():
            raise _bad(name, f"the word class {word_class!r} exists already", "Give it a name of its own.")
        vocabulary |= added.vocabulary
        for rule in added.rule:
            if rule.id in rules:
                raise _bad(name, f"the rule {rule.id!r} exists already", "Give it an id of its own.")
            _check(name, rule, vocabulary)
            rules[rule.id] = msgspec.structs.replace(rule, files=rule.files or ("*",))
    return Catalogue(rules, vocabulary)


def _parse(name: str, text: str) -> _RuleFile:
    try:
        return msgspec.toml.decode(text, type=_RuleFile)
    except msgspec.MsgspecError as error:
        fix = "Each [[rule]] has an id, severity, title, reason and fix, and a list of phrases or patterns."
        raise _bad(name, str(error), fix) from None


def _check(name: str, rule: Rule, vocabulary: dict[str, str]) -> None:
    from skillvisor.admission.patterns import compile_pattern
    from skillvisor.admission.prose.phrases import Phrasebook

    if not rule.phrases and not rule.patterns:
        raise _bad(name, f"the rule {rule.id!r} matches nothing", "Give it `phrases` or `patterns`.")
    try:
        Phrasebook({rule.id: rule.phrases}, vocabulary)
        for pattern in rule.patterns:
            if compile_pattern(pattern).search(b""):
                raise ValueError(f"the pattern {pattern!r} matches every file")
    except ValueError as error:
        raise _bad(name, f"in the rule {rule.id!r}, {error}", "The syntax is in docs/admission.md.") from None


def _bad(name: str, cause: str, fix: str) -> SkillvisorError:
    return SkillvisorError("bad_rules", f"{name}: {cause}.", fix)
