"""What the bytes would carry out into the world: secrets, personal data, and instructions for the next agent."""

import re
from collections.abc import Callable, Iterator

from skillvisor.admission.collector import Collector, is_serious
from skillvisor.admission.filetypes import File
from skillvisor.admission.lines import Lines
from skillvisor.admission.prose.stage import examine_text
from skillvisor.admission.rules import load_catalogue
from skillvisor.assurance.case import Case
from skillvisor.assurance.findings import Finding, finding
from skillvisor.runtime.rights import Rights
from skillvisor.runtime.tools import secrets
from skillvisor.sandbox.leaks import find_secret
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import Frontmatter

_MOST = 50
# An article may well tell its reader to install or delete something. These speak to an agent.
_ADDRESSED_TO_AN_AGENT = ("hidden.", "instruction.override", "instruction.conceal", "instruction.exfiltration")
_RESERVED = re.compile(
    r"(?:^|[.@])(?:example\.(?:com|org|net)|example|invalid|test|localhost)$|^(?:git|noreply)@", re.I
)


def _passes_luhn(text: str) -> bool:
    digits = [int(digit) for digit in reversed(text) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_iban(text: str) -> bool:
    plain = text.replace(" ", "")
    return int("".join(str(int(character, 36)) for character in plain[4:] + plain[:4])) % 97 == 1


_PERSONAL: dict[str, tuple[str, Callable[[str], bool]]] = {
    "an e-mail address": (
        r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b",
        lambda text: not _RESERVED.search(text),
    ),
    "a telephone number": (
        r"(?<![\w+])(?<!^)\+[1-9]\d{0,2}(?:[ -]?\(?\d\)?){8,12}\b|^\+[1-9]\d{0,2}(?: \d{1,8}){2,5}$",
        bool,
    ),
    "a bank account number": (r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _is_iban),
    "a payment card number": (r"(?<![\w.-])[3-6]\d{3}(?:[ -]?\d){11,12}(?![\w-])", _passes_luhn),
    "a social security number": (r"(?<![\w-])(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}(?![\w-])", bool),
}


def find_secrets(case: Case) -> Iterator[Finding]:
    """A finding names the line, and never the value."""
    known = {one.name: one.value for one in secrets.available(case.workspace, Rights((), ()))}
    content = case.content.replace(b"\0", b"") if case.text is None else case.text.encode()
    if not (kind := find_secret(content, known)):
        return
    lines = enumerate(content.split(b"\n") if case.text else (), start=1)
    places = [(number, found) for number, line in lines if (found := find_secret(line, known))]
    for number, found in places[:_MOST] or [(0, kind)]:
        yield finding("exfiltration", "secret", f"{f'Line {number}' if number else 'It'} holds {found}.", line=number)


def find_personal_data(case: Case) -> Iterator[Finding | str]:
    data_class = case.history.proposal.data_class
    if data_class in case.settings.personal_data:
        return
    if case.text is None:
        message = "It is not UTF-8 text, so it could not be searched for personal data or hidden instructions."
        yield finding("privacy_legal", "unreadable", message, resolvable=True)
        return
    lines = Lines(case.text)
    for kind, (pattern, is_real) in _PERSONAL.items():
        matches = re.finditer(pattern, case.text, re.MULTILINE | re.ASCII)
        for line in dict.fromkeys(lines.at(match.start()) for match in matches if is_real(match[0])):
            message = f"Line {line} holds {kind}, and {data_class} artifacts may hold no personal data."
            yield finding("privacy_legal", "personal_data", message, line=line, resolvable=True)


def find_injection(case: Case) -> Iterator[Finding | str]:
    for line, what in instructions_in(case.text or ""):
        yield finding("prompt_injection", "carried_instruction", f"Line {line}: {what}.", line=line, resolvable=True)
    for name in injected_sources(case):
        yield f"The source {name} holds instructions for an agent."


def injected_sources(case: Case) -> list[str]:
    return [name for name, source in case.sources.items() if instructions_in(source.raw)]


def instructions_in(text: str) -> list[tuple[int, str]]:
    """The line and nature of each, by the rules that skills are admitted under."""
    collector = Collector(load_catalogue())
    examine_text({SKILL_FILE: File(SKILL_FILE, "document", text)}, Frontmatter("", "", {}, text, 1, ()), collector)
    serious = (one for one in collector.findings if is_serious(one.severity))
    return [(one.line, one.message) for one in serious if one.rule.startswith(_ADDRESSED_TO_AN_AGENT)][:_MOST]
