"""The owner's own tests, and privacy and legal gates. Each runs in the sandbox, offline, and can write nothing."""

import os
import tempfile
from collections.abc import Iterator

import msgspec

from skillvisor.assurance import archive
from skillvisor.assurance.case import Case
from skillvisor.assurance.findings import Finding, finding
from skillvisor.assurance.settings import KINDS_OF_CHECK, OwnerCheck
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.runtime import equipment, sandbox_settings
from skillvisor.sandbox import host, paths, toolchain
from skillvisor.sandbox.leaks import find_secret
from skillvisor.sandbox.spec import OWN_FOLDER, Outcome, Spec
from skillvisor.skill.digest import SKILL_FILE, digest_bytes
from skillvisor.skill.text import one_line
from skillvisor.state.files import write_tree

_INSIDE = f"{OWN_FOLDER}/case"
_LAST_WORDS = 400


def run(case: Case, name: str, check: OwnerCheck) -> Iterator[Finding | str]:
    """A check that cannot be run has not passed."""
    try:
        folder = os.path.realpath(os.path.expanduser(check.folder)) if check.folder else ""
        _check_independent(case, check, folder)
        outcome = _execute(case, check, folder)
        if not (outcome.status or outcome.interrupted):
            return
        code, cause = "check_failed", _cause(outcome)
    except SkillvisorError as error:
        code, cause = error.code, f"did not run. {error}"
    message = f"The check {name} {cause}"
    yield finding(KINDS_OF_CHECK[check.kind], code, message) if check.critical else message


def _check_independent(case: Case, check: OwnerCheck, folder: str) -> None:
    """Tests that a skill ships do not count, nor do those that the writer wrote."""
    if folder and not os.path.isdir(folder):
        raise SkillvisorError("no_folder", f"{folder} is not a folder.", "Correct its `folder` in config.toml.")
    fix = "Give it tests of your own, in a folder of their own."
    above = folder
    while above != os.path.dirname(above):
        if os.path.isfile(os.path.join(above, SKILL_FILE)):
            raise Refusal("not_independent", f"Its folder belongs to the skill in {above}.", fix)
        above = os.path.dirname(above)
    for word in check.command if folder else ():
        if paths.is_within(path := os.path.realpath(os.path.join(folder, word)), folder) and os.path.isfile(path):
            with open(path, "rb") as file:
                digest = digest_bytes(file.read())
            if case.is_of_a_skill(digest) or digest in case.written:
                raise Refusal("not_independent", f"{word} comes from a skill or from the writer.", fix)
    project = equipment.project_of(case.workspace)
    for effect in (effect for one in case.history.runs for effect in one.contract.side_effects if effect.digest):
        if folder and effect.digest != case.history.id and paths.is_within(f"{project}/{effect.resource}", folder):
            raise Refusal("not_independent", f"The writer changed {effect.resource}, which is in its folder.", fix)


def _execute(case: Case, check: OwnerCheck, folder: str) -> Outcome:
    home = case.workspace.home
    files = {f"artifact/{case.name}": case.content, "claims.json": msgspec.json.encode(case.ledger)}
    files |= {f"sources/{one.id}": archive.read_blob(home, one.digest) for one in case.ledger.sources}
    variables = {"ARTIFACT": f"artifact/{case.name}", "CLAIMS": "claims.json", "SOURCES": "sources"}
    variables = {name: f"{_INSIDE}/{path}" for name, path in variables.items()}
    with tempfile.TemporaryDirectory(prefix="skillvisor-check-") as scratch:
        shown, empty = (os.path.join(os.path.realpath(scratch), name) for name in ("case", "empty"))
        write_tree(shown, files, (), read_only=True)
        os.mkdir(empty)
        # No shell reads the command, so a word that is one of the variables is replaced here.
        command = tuple(variables.get(word[1:], word) if word[:1] == "$" else word for word in check.command)
        spec = _spec(case.workspace, command, folder or empty, check.seconds)
        spec = spec._replace(environment=variables, readable=(*spec.readable, (shown, _INSIDE)))
        host.check_possible(spec)
        # It needs Linux, and the other checks do not.
        from skillvisor.sandbox.confine import confined

        with confined(spec) as outcome:
            return outcome


def _spec(workspace: Workspace, command: tuple[str, ...], folder: str, seconds: int) -> Spec:
    quotas = sandbox_settings.quotas(sandbox_settings.read(workspace.config), for_agent=False)._replace(seconds=seconds)
    state, hidden = os.path.realpath(workspace.home.folder("sandbox")), (os.path.realpath(workspace.home.path),)
    return toolchain.with_program(
        toolchain.with_interpreters(Spec(command, folder, state, hidden=hidden, quotas=quotas))
    )


def _cause(outcome: Outcome) -> str:
    if outcome.interrupted:
        return f"was ended at its limit of {outcome.interrupted}."
    said = (outcome.stdout.head + b"\n" + outcome.stderr.head).strip()
    words = "" if find_secret(said) else one_line(said.decode(errors="replace"))[-_LAST_WORDS:]
    return f"failed with status {outcome.status}" + (f": {words}" if words else ".")
