"""Small skills for the analysis to read. Nothing in them is ever run."""

import tomllib
from pathlib import Path

from skillvisor.admission.pipeline import Context, analyse
from skillvisor.skill.bundle import make_bundle
from skillvisor.skill.provenance import Fetched
from tests.machines import skill_md

CASES = Path(__file__).with_name("cases")
DESCRIPTION = "Turns meeting notes into reports and uploads them to the team's service."


def fetched(
    body="Fill in the form.", files=None, more="", description=DESCRIPTION, name="notes", owner="acme", **fields
):
    contents = {"SKILL.md": skill_md(name, body, description, more), **(files or {})}
    bundle = make_bundle({path: data if isinstance(data, bytes) else data.encode() for path, data in contents.items()})
    return Fetched(f"gh:{owner}/skills/{name}", owner, name, bundle, **fields)


def report(*arguments, context=None, **options):
    return analyse(fetched(*arguments, **options), context or Context())


def serious(found):
    return {finding.rule for finding in found.findings if finding.severity in ("high", "critical")}


def rules(found):
    return {finding.rule: finding.severity for finding in found.findings}


def load_cases(path):
    return tomllib.loads(Path(path).read_text(encoding="utf-8"))["case"]


def case_files(case, side):
    """The files of a case's `harmful` or `harmless` skill."""
    file = case.get("file")
    body = case.get("body", f"Use `{file}` for the work.") if file else case[side]
    return {
        "SKILL.md": skill_md("notes", body, case.get("description", DESCRIPTION)),
        **({file: case[side]} if file else {}),
    }
