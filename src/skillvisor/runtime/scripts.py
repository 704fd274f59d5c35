"""Running things in the sandbox: a person's command with a skill, an agent's call to a script, or a whole agent."""

import json
import os
import posixpath
from collections.abc import Callable, Sequence
from typing import NamedTuple

from skillvisor.delivery import sessions
from skillvisor.delivery.clearance import check_not_stopped, signed_approval
from skillvisor.delivery.load import Verified, verify_skill
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.policy import skills
from skillvisor.policy.capabilities import ANY, targets
from skillvisor.policy.engine import Entity
from skillvisor.runtime import equipment, interpreters, reach, sandbox_settings
from skillvisor.runtime.confinement import Ran, Run
from skillvisor.runtime.reach import Reach
from skillvisor.sandbox import host
from skillvisor.sandbox.spec import Spec, Streams
from skillvisor.skill.digest import digest_bytes


class Options(NamedTuple):
    """How a door wants a run done. Without `streams`, the command has no input and its output is only captured."""

    # More than was admitted, as a person typed it. Never fill these from a model's words.
    write: Sequence[str] = ()
    allow_hosts: Sequence[str] = ()
    credentials: Sequence[str] = ()
    # Capabilities that the run must also stay inside, such as a task's. This only takes away.
    within: Sequence[str] | None = None
    session: str = ""
    packages: bool = True
    streams: Streams = Streams()
    # Hears of slow work, and of what the run has to do without.
    tell: Callable[[str], None] = lambda _: None
    # Called while the command runs. It ends the run by raising a `SkillvisorError`.
    check: Callable[[], None] = lambda: None


_DEFAULTS = Options()
_SKILL_DIR = "$SKILL_DIR/"


def run_command(workspace: Workspace, ref: str, command: Sequence[str], options: Options = _DEFAULTS) -> Ran:
    """Any command, with the skill at `$SKILL_DIR`. Only for what a person typed: it has no list of interpreters."""
    skill = verify_skill(workspace, ref, options.session)
    with _propose(workspace, skill, command, options.session) as run:
        # No shell has expanded it, since the variable exists only inside.
        words = [
            skill.checked.path + word[len(_SKILL_DIR) - 1 :] if word.startswith(_SKILL_DIR) else word
            for word in command
        ]
        return _run_with_skill(workspace, run, skill, words, "", options)


def run_script(
    workspace: Workspace, ref: str, script: str, args: Sequence[str] = (), options: Options = _DEFAULTS
) -> Ran:
    """An agent's call: an admitted script of the skill, under an allowed interpreter. No shell sees `args`."""
    skill = verify_skill(workspace, ref, options.session)
    with _propose(workspace, skill, [script, *args], options.session) as run:
        script, command = _script_command(workspace, skill, script)
        return _run_with_skill(workspace, run, skill, [*command, *args], script, options)


def run_agent(
    workspace: Workspace, command: Sequence[str], refs: Sequence[str] = (), options: Options = _DEFAULTS
) -> Ran:
    """A whole agent, with a home of its own for this project. `refs` are skills to show it; they grant nothing."""
    shown = [verify_skill(workspace, ref, options.session) for ref in refs]
    program = os.path.basename(command[0]) if command else ""
    facts = {**_about(command, options.session), "skills": [skill.cleared.approval.digest for skill in shown]}
    with Run(workspace, f"agent:{program}", "", facts) as run:
        settings = sandbox_settings.read(workspace.config)
        spec = equipment.bare(workspace, command, sandbox_settings.quotas(settings, for_agent=True), options.streams)
        asked = _asked(workspace, spec, settings, options)
        spec = equipment.with_reach(
            spec, workspace, settings, _narrowed(workspace, spec, asked, options), asked, run.lacking
        )
        resource = Entity("AgentProgram", program, {"name": program})
        run.authorise("runAgent", resource, _context(spec, "", widened=any(asked)))
        spec = equipment.for_agent(spec, shown)
        return run.execute(spec, resource, _checker(workspace, shown, options), "agent_quotas")


def sandbox_problem(workspace: Workspace) -> Refusal | None:
    """Why no sandbox can be built on this machine, found by building one."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        spec = Spec(("true",), os.path.realpath(folder), os.path.realpath(workspace.home.folder("sandbox")))
        try:
            host.check_possible(spec)
            from skillvisor.sandbox.confine import confined

            with confined(spec):
                return None
        except Refusal as refusal:
            if refusal.code != "sandbox_unavailable":
                raise
            return refusal


def authorise_unconfined(workspace: Workspace, ref: str, script: str, session: str = "") -> str:
    """Without a sandbox: refuse, or log that the user is asked to run this script as it is. Gives the decision's id."""
    skill = verify_skill(workspace, ref, session)
    with _propose(workspace, skill, [script], session) as run:
        script, _ = _script_command(workspace, skill, script)
        if _is_tainted(workspace, session):
            raise Refusal("denied", "This session has loaded an unapproved skill.", "Start a new session.")
        return run.authorise("runUnconfined", _entity(workspace, skill), {"script": script}, unconfined=True)


def _propose(workspace: Workspace, skill: Verified, command: Sequence[str], session: str) -> Run:
    version = skill.cleared.version
    return Run(workspace, version.overrides or version.id, skill.cleared.approval.digest, _about(command, session))


def _about(command: Sequence[str], session: str) -> dict[str, object]:
    # Arguments may hold a prompt or a secret.
    return {"command_digest": digest_bytes(json.dumps(list(command)).encode()), "session": session}


def _run_with_skill(
    workspace: Workspace, run: Run, skill: Verified, command: Sequence[str], script: str, options: Options
) -> Ran:
    settings = sandbox_settings.read(workspace.config)
    spec = equipment.bare(workspace, command, sandbox_settings.quotas(settings, for_agent=False), options.streams)
    admitted = reach.of_capabilities(skill.cleared.approval.capabilities, spec.project, workspace.cwd)
    asked = _asked(workspace, spec, settings, options)
    granted = _narrowed(workspace, spec, admitted.plus(asked), options)
    spec = equipment.with_reach(spec, workspace, settings, granted, asked, run.lacking)
    resource = _entity(workspace, skill)
    context = _context(spec, script, widened=not admitted.covers(asked))
    run.authorise("runScript" if script else "runCommand", resource, context)
    spec = equipment.for_skill(spec, workspace, skill, options.tell, packages=options.packages)
    return run.execute(spec, resource, _checker(workspace, [skill], options), "quotas")


def _asked(workspace: Workspace, spec: Spec, settings: sandbox_settings.Settings, options: Options) -> Reach:
    """Asking for a credential also asks for the hosts that it is for."""
    hosts = [host for name in options.credentials for host in sandbox_settings.credential(settings, name).hosts]
    return reach.of_options(
        [*options.allow_hosts, *hosts], options.write, options.credentials, spec.project, workspace.cwd
    )


def _narrowed(workspace: Workspace, spec: Spec, granted: Reach, options: Options) -> Reach:
    if _is_tainted(workspace, options.session):
        options.tell("This session has loaded an unapproved skill, so the command runs read-only and offline.")
        return Reach()
    if options.within is None:
        return granted
    return granted.narrowed(reach.of_capabilities(options.within, spec.project, workspace.cwd))


def _is_tainted(workspace: Workspace, session: str) -> bool:
    bound = sessions.bound(workspace.home, session) if session else []
    return any(skill.status == sessions.UNTRUSTED_STATUS for skill in bound)


def _script_command(workspace: Workspace, skill: Verified, typed: str) -> tuple[str, list[str]]:
    """The script's path in the skill, and the command that runs it."""
    folder, approval = skill.checked.path, skill.cleared.approval
    script = posixpath.normpath(typed.removeprefix(folder + "/").removeprefix(_SKILL_DIR))
    admitted = targets(approval.capabilities, "script.run")
    if script not in skill.checked.hashes:
        choices = ", ".join(path for path in admitted[:20] if path in skill.checked.hashes) or "it has none"
        raise UsageError("no_such_script", f"The skill has no file {typed!r}.", f"Name one of its scripts: {choices}.")
    if script not in admitted and ANY not in admitted:
        fix = f"Have it approved with the capability script.run:{script}, or run it yourself with `skillvisor run`."
        raise Refusal("denied", f"Running {script} was not admitted for this skill.", fix)
    path = os.path.join(folder, script)
    with open(path, "rb") as file:
        first_line = file.readline(256)
    allowed = sandbox_settings.read(workspace.config).interpreters
    return script, [interpreters.interpreter_for(script, first_line, allowed), path]


def _entity(workspace: Workspace, skill: Verified) -> Entity:
    version = skill.cleared.version
    return skills.skill(version.name, skill.cleared.approval._replace(ref=workspace.spell(version.id)))


def _context(spec: Spec, script: str, *, widened: bool) -> dict[str, object]:
    return {
        "program": os.path.basename(spec.command[0]),
        "script": script,
        "hosts": spec.hosts,
        "writes": spec.writable,
        "credentials": [credential.name for credential in spec.credentials],
        "widened": widened,
    }


def _checker(workspace: Workspace, in_use: Sequence[Verified], options: Options) -> Callable[[], None]:
    def check() -> None:
        for skill in in_use:
            try:
                check_not_stopped(workspace, skill.cleared.version)
                # Once its issuer is distrusted, it runs on only if somebody else has approved it too.
                if not workspace.find_issuer(skill.cleared.approval.issuer):
                    signed_approval(workspace, skill.cleared.version)
            except SkillvisorError as error:
                raise error.about(skill.cleared.version.id) from None
        options.check()

    return check
