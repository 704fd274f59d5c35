"""`doctor`: each check says what it found and, if that is not good, how to fix it."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from shlex import quote
from typing import NamedTuple

from skillvisor.agents import folders, native
from skillvisor.agents.guard.action import AgentSettings
from skillvisor.agents.guard.handout import open_requests
from skillvisor.agents.wiring import codeowners, probes
from skillvisor.agents.wiring.documents import Document
from skillvisor.agents.wiring.entries import SERVER, Wiring, wiring
from skillvisor.delivery.project import FOLDER, LOCK
from skillvisor.delivery.team import SIGNERS
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.policy import engine
from skillvisor.runtime.scripts import sandbox_problem

OK, WARNING, FAILED = "ok", "warning", "failed"
_NAMED_REQUESTS = 10
# agent: each setting that turns our part off, as its file, its keys and the value that does it
_SWITCHES: dict[str, list[tuple[str, tuple[str, ...], bool]]] = {
    "claude-code": [(f".claude/{name}.json", ("disableAllHooks",), True) for name in ("settings", "settings.local")],
    "codex": [
        (".codex/config.toml", keys, False) for keys in (("features", "hooks"), ("mcp_servers", SERVER, "enabled"))
    ],
    "gemini": [(".gemini/settings.json", ("hooksConfig", "enabled"), False)],
}


class Check(NamedTuple):
    name: str
    status: str
    detail: str
    fix: str = ""


class Diagnosis(NamedTuple):
    ok: bool
    checks: list[Check]

    @property
    def error(self) -> SkillvisorError | None:
        failed = [check for check in self.checks if check.status == FAILED]
        return SkillvisorError("unhealthy", failed[0].detail, failed[0].fix) if failed else None


def doctor(workspace: Workspace, agents: Sequence[str] = ()) -> Diagnosis:
    """Without `agents`, those that were set up."""
    checks = _guarded("configuration", lambda: _configuration(workspace))
    expected = {folders.agent_named(agent).name for agent in agents} or set(native.enabled(workspace.home))
    wired: list[Check] = []
    for agent in agents or folders.AGENTS:
        wired += _guarded(agent, lambda agent=agent: _agent(workspace, agent, agent in expected))  # type: ignore[misc]
    fix = f"Run `skillvisor setup AGENT`, with one of {', '.join(folders.AGENTS)}."
    checks += wired or [Check("agents", FAILED, "No agent is set up.", fix)]
    checks += _guarded("sandbox", lambda: _sandbox(workspace))
    checks += _guarded("code owners", lambda: _owners(workspace))
    for request in open_requests(workspace)[:_NAMED_REQUESTS]:
        fix = f"If you want it, review it with `skillvisor add {quote(workspace.reference_to(request.id))}`."
        checks.append(Check("request", WARNING, f"An agent asked for {request.id}, which is not approved.", fix))
    return Diagnosis(all(check.status != FAILED for check in checks), checks)


def _guarded(name: str, checks: Callable[[], Iterator[Check]]) -> list[Check]:
    try:
        return list(checks())
    except OSError as error:
        failure = SkillvisorError.from_os(error)
    except SkillvisorError as error:
        failure = error
    return [Check(name, FAILED, failure.message, failure.fix)]


def _configuration(workspace: Workspace) -> Iterator[Check]:
    workspace.config.section("agents", AgentSettings)
    for file in workspace.policy.granting + workspace.policy.restricting:
        engine.validate(file)
    yield Check("configuration", OK, f"The {workspace.policy.preset} policy is in force, in {workspace.home.path}.")


def _agent(workspace: Workspace, agent: str, is_expected: bool) -> Iterator[Check]:
    bases = ["", *([workspace.project.root] if workspace.project else [])]
    found = [(base, one) for base in bases if _is_present(one := wiring(agent, workspace.home, base), is_expected)]
    if is_expected and not found:
        yield Check(agent, FAILED, "It is not set up here.", f"Run `skillvisor setup {agent}`.")
    for base, wired in found:
        again = f"Run `skillvisor setup {agent}{' --project' * bool(base)}`."
        # Only what `setup` would write is ever started, since a cloned repository may name any command.
        stale = [entry for entry in wired.entries if not Document(entry.path).is_current(entry)]
        for entry in stale:
            yield Check(agent, FAILED, f"{'.'.join(entry.keys)} in {entry.path} is missing or out of date.", again)
        if not stale and not shutil.which(wired.server_command[0]):
            yield Check(agent, FAILED, "`skillvisor` is not on PATH.", "Put it there, or set up without --project.")
        elif not stale:
            yield from _proofs(workspace, agent, wired)
    if found:
        yield from _switches(agent, bases)


def _is_present(wired: Wiring, is_expected: bool) -> bool:
    try:
        return any(Document(entry.path).has(entry) for entry in wired.entries)
    except SkillvisorError:
        # A broken file of an agent that the user never set up is none of our business.
        if is_expected:
            raise
        return False


def _proofs(workspace: Workspace, agent: str, wired: Wiring) -> Iterator[Check]:
    fix = "Correct what it names, or install Skillvisor again."
    problem = probes.try_server(wired, workspace.cwd)
    yield Check(agent, FAILED, problem, fix) if problem else Check(agent, OK, "The MCP server starts and searches.")
    if wired.hook_command:
        problem = probes.try_hook(agent, wired, workspace.cwd)
        works = "The hook lets `pwd` pass and denies `skillvisor approve`."
        yield Check(agent, FAILED, problem, fix) if problem else Check(agent, OK, works)
    if agent == "codex":
        states = Document(folders.locate(".codex/config.toml")).get("hooks", "state") or {}
        if not any(key.startswith(wired.entries[-1].path) for key in states):
            yield Check(agent, WARNING, "Codex does not run the hooks yet.", "Start it, and trust them in /hooks.")


def _switches(agent: str, bases: Sequence[str]) -> Iterator[Check]:
    for base in bases:
        for name, keys, off in _SWITCHES.get(agent, ()):
            if Document(path := folders.locate(name, base)).get(*keys) is off:
                yield Check(agent, FAILED, f"{'.'.join(keys)} in {path} turns the wiring off.", "Remove that setting.")


def _sandbox(workspace: Workspace) -> Iterator[Check]:
    if problem := sandbox_problem(workspace):
        yield Check("sandbox", WARNING, problem.message, problem.fix)
    else:
        yield Check("sandbox", OK, "Skills' scripts run confined.")


def _owners(workspace: Workspace) -> Iterator[Check]:
    project = workspace.project
    repository = project and os.path.isdir(project.folder) and codeowners.repository_of(project.root)
    if not (project and repository):
        return
    folder = os.path.relpath(project.folder, repository).replace(os.sep, "/")
    names = (LOCK, SIGNERS, ".autotrigger", "config.toml", "policy.cedar", "policy.d/a.cedar", "a-skill/SKILL.md")
    path, files = codeowners.find(repository), [f"{folder}/{name}" for name in names]
    missing = codeowners.unowned(path, files) if path else files
    if not missing:
        yield Check("code owners", OK, f"{path} covers {FOLDER}/.")
        return
    signers = [line for line in project.read(SIGNERS).splitlines() if line.strip() and not line.startswith("#")]
    cause = f"CODEOWNERS names no owner for {missing[0]}, so a pull request can change it without their review."
    fix = f"End {path or '.github/CODEOWNERS'} with `/{folder}/ @your-team`, and require code owners' review."
    # Somebody who works alone has nobody to ask.
    yield Check("code owners", FAILED if path or len(signers) > 1 else WARNING, cause, fix)
