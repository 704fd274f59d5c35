"""Holds what the scripts do against what the prose says."""

import re
from collections.abc import Iterable, Mapping

from skillvisor.admission.code.effects import Contact
from skillvisor.admission.code.places import site_of
from skillvisor.admission.collector import Collector
from skillvisor.admission.filetypes import File
from skillvisor.admission.prose.instructions import reader_for
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import Frontmatter

_CREDENTIAL_WORDS = ("credential", "ssh", "secret", "password", "token", "auth", "login", "kube", "cookie", "凭", "密")


def compare_with_prose(
    files: Mapping[str, File], frontmatter: Frontmatter, contacts: Iterable[Contact], collector: Collector
) -> None:
    contacts = [contact for contact in contacts if files[contact.file].kind != "document"]
    reads = [finding for finding in collector.findings if finding.rule == "code.credential-access"]
    if not contacts and not reads:
        return
    reader = reader_for(collector.catalogue)
    prose = "\n".join(file.text for file in files.values() if file.kind == "document").lower()
    said = reader.cues_in(files[SKILL_FILE].text)
    is_short = len(frontmatter.body) < 2000
    claims_offline = "@offline" in (said if is_short else reader.cues_in(frontmatter.description))
    reported = set()
    for host, file, line, sends_local_data in contacts:
        is_named = bool(host) and (
            host.partition(":")[0] in prose or re.search(rf"\b{re.escape(site_of(host))}\b(?!\.\w)", prose)
        )
        if (host, file) in reported or (is_named and not claims_offline):
            continue
        if claims_offline:
            detail, is_grave = "the skill says that it stays offline", bool(host) or sends_local_data
        elif "@network" not in said:
            detail, is_grave = "the skill says nothing of the network", bool(host) or sends_local_data
        elif host:
            is_grave = sends_local_data and "@network" not in reader.cues_in(frontmatter.description)
            detail = "the skill never names that host"
        else:
            continue
        reported.add((host, file))
        action = f"it {'sends local data to' if sends_local_data else 'contacts'} {host or 'an unknown host'}"
        collector.find(
            "code.undeclared", file, line, files[file].text, f"{action}, and {detail}", "high" if is_grave else None
        )
    if not any(word in prose for word in _CREDENTIAL_WORDS):
        for read in reads:
            detail = "it reads credentials, and the skill says nothing of them"
            collector.find("code.undeclared", read.file, read.line, files[read.file].text, detail, "high")
