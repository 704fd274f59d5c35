"""Code that has no syntax tree here, such as PowerShell or Ruby: pattern rules, and the hosts and secrets it names."""

import re

from skillvisor.admission.code.effects import Effects, Site
from skillvisor.admission.code.places import is_secret_name
from skillvisor.admission.code.units import Unit
from skillvisor.admission.code.values import EMPTY, UNKNOWN, Value, blend
from skillvisor.admission.patterns import match_rules, search

_CLIENT = (
    r"\b(?:curl|wget|iwr|irm|invoke-(?:webrequest|restmethod)|download(?:string|file|data)|upload(?:string|file|data)|"
    r"net::http|uri\.open|open-uri|httpclient|http\.(?:get|post|newrequest)|file_get_contents|lwp::|reqwest|download\.file)"
)
_ADDRESS = r"https?://[^\s\"'`)<>]+"
_VARIABLE = r"(?:\$env:|env\[['\"]|\$env\{['\"]?|getenv\(['\"]|getenvironmentvariable\(['\"]|env::var\(\")(\w+)"
_SENSITIVE_FILE = r"[\\/]\.(?:ssh[\\/]id_\w+(?:\.pub)?|aws[\\/]credentials|netrc|git-credentials)|[\\/]login data"
_WHOLE_ENVIRONMENT = r"\b(?:get-childitem|gci|dir|ls) env:(?:\s|\)|$)|\benv\.(?:to_h|to_a|inspect)|os\.environ\(\)"
_SENDS = r"-body\b|-infile\b|upload(?:string|file|data)|\bpost"
_WRITES = r"\b(?:set-content|add-content|out-file|file\.write|writefile|file_put_contents)\b|-outfile\b"


def analyse_unparsed(effects: Effects, unit: Unit) -> None:
    def stand_at(line: int, content: str) -> None:
        effects.site = Site(unit._replace(line=unit.line + line - 1, code=content))

    rules = (rule for rule in effects.collector.catalogue.rules.values() if rule.patterns and not rule.files)
    for rule, line, content in match_rules(rules, unit.code):
        stand_at(line, content)
        effects.flag(rule)
        if rule == "code.download-execute":
            effects.need("code.download", "")
    secrets = []
    for line, content, found in search(_VARIABLE, unit.code):
        stand_at(line, content)
        if is_secret_name(name := found[1].decode()):
            secret = effects.environment(Value(name))
            if urls := re.findall(_ADDRESS, content):
                in_header = re.search("(?i)header|authorization", content)
                effects.connect(Value(urls[0]), EMPTY if in_header else secret, secret)
    for line, content, found in search(f"{_SENSITIVE_FILE}|({_WHOLE_ENVIRONMENT})", unit.code):
        stand_at(line, content)
        secrets.append(UNKNOWN.marked("environment") if found[1] else effects.read(Value("~" + found[0].decode())))
    for line, content, _ in search(_WRITES, unit.code):
        stand_at(line, content)
        effects.need("fs.write", "")
    if client := next(search(_CLIENT, unit.code), None):
        # With no tree to follow values through, whatever sensitive thing the code reads may be what it sends.
        sent = blend(secrets if next(search(_SENDS, unit.code), None) else [])
        addresses = [
            (line, content, Value(found[0].decode(errors="replace")))
            for line, content, found in search(_ADDRESS, unit.code)
            if not content.lstrip().startswith(("#", "//"))
        ]
        for line, content, address in addresses or [(*client[:2], UNKNOWN)]:
            stand_at(line, content)
            effects.connect(address, sent)
