"""Sending a skill's scripts through the sandbox, or to the user for consent where there is none."""

import os
from collections.abc import Sequence
from shlex import join, quote

from skillvisor.agents.guard import consents, places
from skillvisor.agents.guard.action import Action, Execution, Session
from skillvisor.agents.guard.findings import Findings, Need
from skillvisor.agents.guard.launcher import launcher
from skillvisor.errors import Refusal
from skillvisor.runtime import sandbox_settings
from skillvisor.runtime.scripts import authorise_unconfined, sandbox_problem
from skillvisor.state.home import Home


def check_interpreters(session: Session, programs: Sequence[str]) -> None:
    allowed = sandbox_settings.read(session.config).interpreters
    for program in programs:
        if program not in allowed and f"{program}3" not in allowed:
            fix = f"Use --script PATH, or one of {', '.join(allowed)}."
            raise Refusal("denied", f"{program[:80]} is not among the interpreters that an agent may `run`.", fix)


def confine(
    session: Session, action: Action, scripts: Sequence[tuple[Execution, str, str]], findings: Findings
) -> None:
    """Each of `scripts` is an execution, its skill's digest and its path in that skill."""
    if not scripts:
        return
    if sandbox_problem(session.workspace):
        for _, digest, script in scripts:
            authorise_unconfined(session.workspace, digest, script, session.id)
            if not consents.is_given(session, digest, f"script.run:{script}"):
                why = f"This machine has no sandbox, so the skill's script {script} would run unconfined, as you."
                findings.needs.append(Need("script.run", script, (digest,), why))
        return
    for execution, digest, script in scripts:
        confined, span = _confined(session, digest, script), execution.span
        can_edit = action.command and session.dialect.can_rewrite and _is_in_project(session, execution.cwd)
        # In a loop, the same bytes may start several scripts.
        if not (span and can_edit and findings.edits.setdefault(span, confined) == confined):
            whole = f"{confined} {join(execution.arguments)}".rstrip()
            fix = f"Call the tool run_skill_script, or from the project's folder run `{whole}`."
            raise Refusal("denied", f"A skill's script runs only in the sandbox, and {script} is one.", fix)


def _confined(session: Session, digest: str, script: str) -> str:
    # The agent's shell may not know where the home is.
    home = f"SKILLVISOR_HOME={quote(session.home.path)} " * (Home().path != session.home.path)
    bound = ["--session", session.id] * bool(session.id)
    return home + join([*launcher(), "run", digest, "--script", script, *bound, "--"])


def _is_in_project(session: Session, cwd: str) -> bool:
    is_inside = (os.path.realpath(cwd) + os.sep).startswith(session.root + os.sep)
    return is_inside and not places.stored_digest(session, cwd)[0]
