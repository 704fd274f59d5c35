"""The stages in order: one fetched skill in, one report out."""

from collections.abc import Iterable, Iterator

from skillvisor.admission.context import Context
from skillvisor.admission.report import Evidence, Report
from skillvisor.errors import SkillvisorError
from skillvisor.policy.capabilities import tier_of
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.skill.provenance import Fetched

__all__ = ["Context", "analyse", "analyse_many", "ruleset_version"]


def ruleset_version(context: Context) -> str:
    return "0"


def analyse(fetched: Fetched, context: Context) -> Report:
    bundle = fetched.bundle
    parse_frontmatter(bundle.files[SKILL_FILE], fetched.folder_name, context.limits)
    scripts = [path for path in bundle.files if path.endswith((".py", ".sh", ".js")) or path in bundle.executables]
    evidence = tuple(Evidence(f"script.run:{path}", path, 1) for path in scripts)
    risk = tier_of(item.capability for item in evidence)
    return Report(bundle.digest, ruleset_version(context), risk, True, evidence=evidence)


def analyse_many(items: Iterable[Fetched], context: Context) -> Iterator[tuple[Fetched, Report | SkillvisorError]]:
    for fetched in items:
        try:
            yield fetched, analyse(fetched, context)
        except SkillvisorError as error:
            yield fetched, error
