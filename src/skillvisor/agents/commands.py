"""Choosing which skills are slash commands."""

from skillvisor.agents import native
from skillvisor.agents.native_set import add_command, drop_command
from skillvisor.delivery import removal, resolve
from skillvisor.delivery.add import Added
from skillvisor.delivery.listing import summarise
from skillvisor.delivery.load import verify_skill
from skillvisor.delivery.removal import Removed
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError


def install_command(workspace: Workspace, text: str) -> Added:
    """Make an approved skill a slash command."""
    version = verify_skill(workspace, text).cleared.version
    add_command(workspace, version.overrides or version.id)
    workspace.has_changed = True
    notes = [] if native.enabled(workspace.home) else ["No agent is set up yet; run `skillvisor setup AGENT`."]
    return Added([summarise(workspace, version)], [], [], notes)


def uninstall(workspace: Workspace, text: str) -> Removed:
    """Stop a skill being resident or a command."""
    skill_id = resolve.identify(workspace, text).id
    was_command = drop_command(workspace, skill_id)
    workspace.has_changed = True
    try:
        return removal.uninstall(workspace, text)
    except SkillvisorError as error:
        if error.code != "not_found" or not was_command:
            raise
    return Removed([skill_id], [])
