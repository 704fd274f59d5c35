"""Where a call is made from, and by whom. Every flow takes one; a door makes a new one for each call."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from skillvisor.audit.log import Event, append
from skillvisor.delivery.project import Project, find_project
from skillvisor.policy.engine import Policy
from skillvisor.skill import ids
from skillvisor.skill.limits import Limits
from skillvisor.skill.locators import local_id, parse_locator
from skillvisor.skill.reference import Reference, parse_reference, strip_options
from skillvisor.state import keyring
from skillvisor.state.config import Config
from skillvisor.state.home import Home
from skillvisor.trust.keys import Issuer

if TYPE_CHECKING:
    from skillvisor.sources.session import Sources


class Workspace:
    """Configuration, policy and the lock are read at most once, so a workspace should not outlive its call.

    `is_global` ignores the project. `from_model` marks references that come from a prompt or a model, which may not
    name filesystem paths or other hosts. `actor` names the person where it is not the holder of the home's key.
    `door` says in the log how the call came in.
    """

    def __init__(
        self,
        home: Home,
        cwd: str | os.PathLike[str] | None = None,
        *,
        is_global: bool = False,
        from_model: bool = False,
        actor: str = "",
        door: str = "python",
    ) -> None:
        self.home = home
        self.cwd = os.path.realpath(cwd or os.getcwd())
        self.is_global = is_global
        self.project: Project | None = None if is_global else find_project(self.cwd)
        self.from_model = from_model
        self.door = door
        self.lock_stamp = ""
        # Set by a flow that changes what is approved or resident, so that the door brings native copies up to date.
        self.has_changed = False
        self._actor = actor

    @cached_property
    def config(self) -> Config:
        return self.home.config(self.project.folder if self.project else None)

    @cached_property
    def limits(self) -> Limits:
        return self.config.limits

    @cached_property
    def policy(self) -> Policy:
        return self.config.policy()

    @cached_property
    def actor(self) -> str:
        return self._actor or keyring.identity(self.home).name

    def find_issuer(self, keyid: str) -> Issuer | None:
        return keyring.find_issuer(self.home, keyid)

    def sources(self) -> "Sources":
        from skillvisor.sources.session import Sources

        return Sources(self.config, self.project.folder if self.project else "")

    def parse(self, text: str) -> Reference:
        """A reference, with local paths made absolute. It is left bare only if it can be nothing but a name."""
        reference = parse_reference(text) if self.from_model else parse_locator(text, self.cwd)
        if ids.is_local(reference.id):
            return reference._replace(id=self._real(reference.id))
        if reference.is_bare and self.project and os.path.isdir(own := f"{self.project.folder}/{reference.id}"):
            return reference._replace(id=own)
        return reference

    def as_path(self, text: str) -> str | None:
        """The folder or archive that a person meant by `skills/pdf`, typed without `./`."""
        if self.from_model:
            return None
        path = local_id(strip_options(text)[0], self.cwd)
        return self._real(path) if os.path.exists(ids.locate(path).source) else None

    def spell(self, skill_id: str) -> str:
        return self.project.spell(skill_id) if self.project else skill_id

    def reference_to(self, skill_id: str) -> str:
        """The shortest reference that names this id from here."""
        own = self.project.relative(skill_id) if self.project else None
        if own and own == own.lower() and not own.startswith(("gh/", "hub/")) and not set(own) & set("%: "):
            return own
        is_top = self.project and self.project.root == self.cwd
        return self.spell(skill_id) if is_top and ids.is_local(skill_id) else ids.as_reference(skill_id)

    def event(self, kind: str, subject: str, digest: str = "", **data: Any) -> Event:
        where: Mapping[str, str] = {"project": self.project.root} if self.project else {}
        return Event(kind, subject, digest, {"actor": self.actor, "door": self.door, **where, **data})

    def record(self, kind: str, subject: str, digest: str = "", **data: Any) -> None:
        append(self.home, self.event(kind, subject, digest, **data))

    def _real(self, path: str) -> str:
        # Inside .atskills/ a link is part of what was cloned, and is judged like any link in a source.
        if self.project and self.project.relative(path) is not None:
            return path
        return os.path.realpath(path).replace(os.sep, "/")
