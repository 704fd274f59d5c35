from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from skillvisor.cli import output
from skillvisor.cli.options import cli_command
from skillvisor.errors import UsageError
from skillvisor.skill.text import one_line

if TYPE_CHECKING:
    from skillvisor.delivery.scanning import Scan, Scanned

_COLOURS = {"pass": "green", "review": "yellow", "block": "red", "medium": "yellow", "high": "red", "critical": "red"}


@cli_command("Check and govern", name="scan")
@click.argument("paths", nargs=-1, type=click.Path())
@click.option("--format", "form", type=click.Choice(["text", "json", "sarif"]), default="text", help="What to print.")
@click.option("--sarif", "sarif_file", type=click.Path(dir_okay=False), metavar="FILE", help="Also write SARIF there.")
@click.option("--strict", is_flag=True, help="Exit with 3 on a high finding too.")
@click.option("--stored", is_flag=True, help="Examine what is approved here again, under today's rules.")
@click.option("--changed", is_flag=True, help="PATHS are changed files: scan the skills that hold them.")
@click.option("--rules", is_flag=True, help="Print the rules instead.")
@click.option("--verbose", "-v", is_flag=True, help="Show every finding and capability of every skill.")
def command(
    paths: tuple[str, ...],
    form: str,
    sarif_file: str | None,
    strict: bool,
    stored: bool,
    changed: bool,
    rules: bool,
    verbose: bool,
    as_json: bool,
) -> int:
    """Analyse every skill below the paths, and store nothing.

    Exits with 3 if a skill has a critical finding. A scan informs a review; it proves nothing.

    \b
    skillvisor scan ./skills
    skillvisor scan . --strict --sarif skills.sarif
    skillvisor scan --stored
    """
    from skillvisor.admission.rules import load_catalogue
    from skillvisor.delivery import scanning
    from skillvisor.delivery.analysis import configured_context

    as_json = as_json or form == "json"
    if bool(paths or changed) + stored + rules != 1:
        raise UsageError("usage", "Give paths, --stored or --rules.", "`skillvisor scan .` scans this folder.")
    with output.open_workspace(is_global=True) as workspace:
        catalogue = load_catalogue(configured_context(workspace.config).extra_rules)
        if rules:
            from skillvisor.admission.reference import rule_reference

            return output.finish(
                {"rules": list(catalogue.rules.values())}, as_json, lambda found: rule_reference(found["rules"])
            )
        result = (
            scanning.scan_stored(workspace, strict=strict)
            if stored
            else scanning.scan(workspace, paths, strict=strict, changed=changed)
        )
    if form == "sarif" or sarif_file:
        import msgspec

        from skillvisor.admission.sarif import sarif

        findings = ((skill.path, finding) for skill in result.skills for finding in skill.findings)
        failures = (failure.error.message for failure in result.failed)
        document = msgspec.json.encode(sarif(findings, failures, catalogue.rules, result.ruleset)).decode() + "\n"
        if sarif_file:
            with open(sarif_file, "w", encoding="utf-8") as file:
                file.write(document)
        if form == "sarif":
            return output.finish(result, False, lambda _: document)
    return output.finish(result, as_json, lambda _: "".join(line + "\n" for line in _render(result, verbose)))


def _render(result: "Scan", verbose: bool) -> Iterator[str]:
    in_full = verbose or len(result.skills) == 1
    for skill in result.skills:
        notes = ["incomplete"] * (not skill.complete) + [f"{len(skill.new_findings)} not waived"] * bool(
            skill.new_findings
        )
        verdict = output.paint(skill.verdict.ljust(6), _COLOURS[skill.verdict])
        yield f"{verdict}  {skill.risk}  {one_line(', '.join([skill.path, *notes]))}"
        yield from _findings(skill, in_full)
        if in_full:
            yield from _facts(skill)
    verdicts = Counter(skill.verdict for skill in result.skills)
    total = f"{len(result.skills)} skill{'s' * (len(result.skills) != 1)}"
    yield f"{total}: {verdicts['pass']} pass, {verdicts['review']} to review, {verdicts['block']} blocked"
    if not in_full and (
        hidden := sum(one.severity in ("low", "info") for skill in result.skills for one in skill.findings)
    ):
        yield output.paint(f"{hidden} minor findings are shown with --verbose", "dim")


def _findings(skill: "Scanned", in_full: bool) -> Iterator[str]:
    for finding in skill.findings:
        if in_full or finding.severity not in ("low", "info"):
            severity = output.paint(finding.severity.ljust(8), _COLOURS.get(finding.severity, "dim"))
            place = f"{one_line(finding.file)}:{finding.line}"
            yield f"  {severity}  {place}  {one_line(f'{finding.message} [{finding.rule}]')}"
            if finding.severity in ("high", "critical"):
                yield output.paint(f"            > {finding.excerpt}", "dim")
                yield f"            fix: {one_line(finding.fix)}"


def _facts(skill: "Scanned") -> Iterator[str]:
    from skillvisor.policy.capabilities import describe

    first = {item.capability: item for item in reversed(skill.evidence)}
    for capability in skill.capabilities:
        place = first[capability]
        yield f"  {one_line(describe(capability))}  " + output.paint(f"({one_line(place.file)}:{place.line})", "dim")
    yield f"  licence: {one_line(skill.licence)}"
    if skill.verified_publisher:
        yield f"  signed by: {one_line(skill.verified_publisher)}"
