"""The stages in order: one fetched skill in, one report out. A stage is imported when a skill first needs it."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING

from skillvisor.admission.code.stage import examine_code
from skillvisor.admission.collector import Collector
from skillvisor.admission.context import Context, Root
from skillvisor.admission.filetypes import File, classify
from skillvisor.admission.licence import NO_ASSERTION, find_licence
from skillvisor.admission.lint import lint
from skillvisor.admission.manifests import examine_manifests, report_unpinned
from skillvisor.admission.prose.stage import examine_text
from skillvisor.admission.report import Report
from skillvisor.admission.rules import DATA, load_catalogue
from skillvisor.errors import SkillvisorError
from skillvisor.policy.capabilities import TIERS, tier_of
from skillvisor.skill.digest import SKILL_FILE, hash_bytes
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.skill.ids import is_within
from skillvisor.skill.provenance import Fetched

if TYPE_CHECKING:
    from skillvisor.admission.issuers.imitation import Neighbours

__all__ = ["Context", "analyse", "analyse_many", "ruleset_version"]

# Raise it whenever a stage changes what it reports. Changes to the rule files are noticed by their hash.
_ENGINE = 1
_CREDENTIAL_FILES = frozenset(
    (".env", ".env.local", ".env.production", ".netrc", ".git-credentials", "id_rsa", "id_ecdsa", "id_ed25519")
)
# Below this much work, starting other processes costs more than it saves.
_SKILLS_WORTH_A_POOL = 100
_BYTES_WORTH_A_POOL = 3 * 1024 * 1024


def ruleset_version(context: Context) -> str:
    return _Analyser(context).ruleset


def analyse(fetched: Fetched, context: Context) -> Report:
    """Raises only if SKILL.md or the configuration is invalid. A stage that fails is a critical finding."""
    return _Analyser(context).analyse(fetched)


def analyse_many(items: Iterable[Fetched], context: Context) -> Iterator[tuple[Fetched, Report | SkillvisorError]]:
    analyser, rest = _Analyser(context), iter(items)
    first, size = [], 0
    for fetched in rest:
        first.append(fetched)
        size += fetched.bundle.size
        if len(first) >= _SKILLS_WORTH_A_POOL or (size >= _BYTES_WORTH_A_POOL and len(first) > 1):
            break
    else:
        yield from ((fetched, analyser(fetched)) for fetched in first)
        return
    from skillvisor.admission.workers import map_in_order

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    portable = (fetched._replace(licences=dict(fetched.licences)) for fetched in chain(_drain(first), rest))
    for fetched, result in map_in_order(analyser, portable, cores, lambda fetched: fetched.bundle.size):
        yield fetched, result or analyser.died(fetched)


def _drain(items: list[Fetched]) -> Iterator[Fetched]:
    while items:
        yield items.pop(0)


@cache
def _built_in_rules() -> str:
    hashes = []
    for name in sorted(os.listdir(DATA)):
        with open(os.path.join(DATA, name), "rb") as file:
            hashes.append(hash_bytes(file.read().replace(b"\r\n", b"\n")))
    return "".join(hashes)


@contextmanager
def _stage(name: str, fetched: Fetched, collector: Collector) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, SkillvisorError) else f"{type(error).__name__}: {error}"
        collector.complete = False
        collector.find("analysis.crashed", SKILL_FILE, 1, fetched.bundle.digest, f"{name}: {cause}")


class _Analyser:
    """What can be worked out from a context once, for all the skills of a run."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._advisories = ""
        if context.osv_folder:
            from skillvisor.admission.advisories import advisories_version

            self._advisories = advisories_version(context.osv_folder)
        # Read here, so that a fault in an organisation's rules stops the run and is not blamed on each skill.
        load_catalogue(context.extra_rules)
        inputs = _built_in_rules(), [text for _, text in context.extra_rules], self._advisories
        self.ruleset = f"{_ENGINE}.{hash_bytes(repr(inputs).encode())[:12]}"

    def __call__(self, fetched: Fetched) -> Report | SkillvisorError:
        try:
            return self.analyse(fetched)
        except SkillvisorError as error:
            return error

    def died(self, fetched: Fetched) -> Report:
        collector = Collector(load_catalogue(self._context.extra_rules))
        collector.find("analysis.crashed", SKILL_FILE, 1, fetched.bundle.digest, "its process ended")
        return Report(fetched.bundle.digest, self.ruleset, TIERS[-1], False, collector.findings)

    @cached_property
    def _neighbours(self) -> "Neighbours":
        from skillvisor.admission.issuers.imitation import Neighbours

        return Neighbours(self._context.approved)

    def analyse(self, fetched: Fetched) -> Report:
        context, bundle = self._context, fetched.bundle
        frontmatter = parse_frontmatter(bundle.files[SKILL_FILE], fetched.folder_name, context.limits)
        collector = Collector(load_catalogue(context.extra_rules))
        files: dict[str, File] = {}
        publisher = tester = ""
        licence: tuple[str, tuple[str, ...]] = NO_ASSERTION, ()
        with _stage("file types", fetched, collector):
            executables = set(bundle.executables)
            files = {path: classify(path, content, path in executables) for path, content in bundle.files.items()}
            for path in filter(_holds_credentials, bundle.files):
                # Its hash stands in for the content, which must not be quoted in a report.
                collector.find("file.credentials", path, 1, bundle.hashes[path])
        with _stage("issuer", fetched, collector):
            if context.approved:
                self._neighbours.check(fetched.id, fetched.publisher, frontmatter.name, collector)
            publisher, tester = self._publisher(fetched, files, collector), self._tester(fetched)
        with _stage("licence", fetched, collector):
            licence = find_licence(frontmatter.fields.get("license"), bundle.files, fetched.licences, collector)
        with _stage("code", fetched, collector):
            examine_code(bundle, files, frontmatter, collector)
        with _stage("instructions", fetched, collector):
            examine_text(files, frontmatter, collector)
        with _stage("dependencies", fetched, collector):
            self._dependencies(files, collector)
        with _stage("own rules", fetched, collector):
            _match_file_rules(files, collector)
        with _stage("lint", fetched, collector):
            lint(frontmatter, fetched.folder_name, bundle.files, collector)
        if context.second_opinion:
            with _stage("second opinion", fetched, collector):
                from skillvisor.admission.opinion import ask

                ask(context.second_opinion, files, frontmatter.description, collector)
        evidence = tuple(sorted(collector.evidence, key=lambda item: (item.capability, item.file != SKILL_FILE)))
        risk = tier_of({item.capability for item in evidence}) if collector.complete else TIERS[-1]
        dependencies = tuple(collector.dependencies)
        return Report(
            bundle.digest,
            self.ruleset,
            risk,
            collector.complete,
            collector.findings,
            evidence,
            dependencies,
            *licence,
            publisher,
            tester,
        )

    def _publisher(self, fetched: Fetched, files: Mapping[str, File], collector: Collector) -> str:
        publisher = ""
        if "skill.oms.sig" in files:
            if roots := _for_source(self._context.publisher_roots, fetched):
                from skillvisor.admission.issuers import oms

                publisher = oms.verify(fetched.bundle, files, roots, time.time(), collector)
            else:
                collector.find("issuer.unknown", "skill.oms.sig", 1, "")
        if fetched.commit and (signers := _for_source(self._context.allowed_signers, fetched)):
            from skillvisor.admission.issuers import commits

            publisher = commits.verify(fetched.commit, signers, collector) or publisher
        return publisher

    def _tester(self, fetched: Fetched) -> str:
        envelopes = [envelope for digest, envelope in self._context.test_results if digest == fetched.bundle.digest]
        if not envelopes:
            return ""
        from skillvisor.admission.issuers.attestations import tested_by

        return tested_by(fetched.bundle.digest, envelopes, _for_source(self._context.attesters, fetched))

    def _dependencies(self, files: Mapping[str, File], collector: Collector) -> None:
        examine_manifests(files, collector)
        report_unpinned(collector)
        if self._advisories and collector.dependencies:
            from skillvisor.admission.advisories import match_advisories

            match_advisories(self._context.osv_folder, self._advisories, collector)


def _holds_credentials(path: str) -> bool:
    return path.rpartition("/")[2].lower() in _CREDENTIAL_FILES


def _for_source(roots: Iterable[Root], fetched: Fetched) -> list[Root]:
    return [root for root in roots if is_within(fetched.id, root.scope)]


def _match_file_rules(files: Mapping[str, File], collector: Collector) -> None:
    for rule in collector.catalogue.rules.values():
        for file in files.values() if rule.files else ():
            if any(fnmatchcase(file.path, pattern) for pattern in rule.files):
                from skillvisor.admission.patterns import match_rules

                for _, line, content in match_rules([rule], file.text):
                    collector.find(rule.id, file.path, line, content)
