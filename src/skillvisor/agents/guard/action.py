"""What the guard is asked about: a session, and one action that it proposes. A door fills these in."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.agents.guard.dialects import Dialect
from skillvisor.delivery import sessions
from skillvisor.delivery.project import find_project
from skillvisor.policy.engine import Policy
from skillvisor.state.config import Config
from skillvisor.state.home import Home

if TYPE_CHECKING:
    from skillvisor.delivery.workspace import Workspace


class AgentSettings(NamedTuple):
    """The `[agents]` section."""

    suggest: bool = True
    log_calls: bool = False


class Session:
    """An everyday call is decided without `workspace`, whose imports take longer than all the rest."""

    def __init__(self, home: Home, dialect: Dialect, session_id: str, cwd: str) -> None:
        self.home, self.dialect, self.id, self.cwd = home, dialect, session_id, cwd
        self.project = find_project(cwd)
        self.root = self.project.root if self.project else cwd

    @cached_property
    def config(self) -> Config:
        return self.home.config(self.project.folder if self.project else None)

    @cached_property
    def policy(self) -> Policy:
        return self.config.policy()

    @cached_property
    def settings(self) -> AgentSettings:
        return self.config.section("agents", AgentSettings)

    @cached_property
    def workspace(self) -> "Workspace":
        return self.workspace_at(self.cwd, from_model=True)

    def workspace_at(self, cwd: str, *, from_model: bool) -> "Workspace":
        from skillvisor.delivery.workspace import Workspace

        return Workspace(self.home, cwd, from_model=from_model, door="hook")

    def bound(self) -> list[sessions.Bound]:
        return sessions.bound(self.home, self.id) if self.id else []

    def record(self, kind: str, subject: str, digest: str = "", **data: object) -> None:
        self.workspace.record(kind, subject, digest, agent=self.dialect.name, session=self.id, **data)

    def trace(self, kind: str, content: object) -> None:
        """Keep content apart from the log, if the configuration asks for that."""
        if "log" in self.config.user.tables or "log" in self.config.system.tables:
            from skillvisor.audit import traces

            text = content if isinstance(content, str) else json.dumps(content)
            traces.keep(self.home, self.config, kind, self.id, self.workspace.actor, text)


class Load(NamedTuple):
    ref: str
    cwd: str
    untrusted: bool = False
    # False for a shell command, which may name a folder.
    from_model: bool = True
    # For `skillvisor run`, each kind and target that is asked for on the command line.
    widened: tuple[tuple[str, str], ...] = ()


class Execution(NamedTuple):
    """A file that would be run."""

    path: str
    cwd: str = ""
    arguments: tuple[str, ...] = ()
    # The bytes of the command line that start it, where another command can take their place.
    span: tuple[int, int] | None = None


class Action:
    """Paths are absolute."""

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.command = ""
        # Each program, and with its subcommand: "git", "git push".
        self.programs: list[str] = []
        self.reads: list[str] = []
        self.writes: list[str] = []
        # Removed or replaced, with all that lies below.
        self.removes: list[str] = []
        # Given to a program that may read or write them.
        self.named: list[str] = []
        self.hosts: list[str] = []
        self.variables: list[str] = []
        # Credentials that are read in another way than from a file or a variable.
        self.secrets: list[str] = []
        # What else is not known to be read-only and offline.
        self.effects: list[str] = []
        # Uses of Skillvisor that are the user's alone.
        self.authority: list[str] = []
        self.loads: list[Load] = []
        self.executions: list[Execution] = []
        # Programs that `skillvisor run` would start.
        self.confined: list[str] = []
        # For each step on an artifact that names no session, the byte at which that can be put in, or -1.
        self.unsigned_steps: list[int] = []
        # The native skill that it invokes.
        self.native = ""
