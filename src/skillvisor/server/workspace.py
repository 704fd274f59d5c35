"""The home as a remote caller may use it: no paths, only the allowed sources, and no approving one's own work."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, UsageError
from skillvisor.policy.engine import Policy, PolicyFile
from skillvisor.registry import catalogue
from skillvisor.server.settings import ServerSettings
from skillvisor.skill import ids
from skillvisor.skill.locators import parse_locator
from skillvisor.skill.reference import Reference, parse_reference, strip_options
from skillvisor.sources.listing import Listing
from skillvisor.sources.session import Sources
from skillvisor.state.config import Config
from skillvisor.state.home import Home

_TWO_PEOPLE = PolicyFile("server policy", Path(__file__).with_name("two_people.cedar").read_text(encoding="utf-8"))


class ServerWorkspace(Workspace):
    def __init__(self, home: Home, actor: str) -> None:
        super().__init__(home, os.sep, is_global=True, actor=actor, door="http")
        self._others: dict[str, ServerWorkspace] = {}

    def of(self, actor: str) -> "ServerWorkspace":
        """Another caller's view at this same moment, for which nothing is read again. It approves nothing."""
        if actor not in self._others:
            self._others[actor] = other = ServerWorkspace(self.home, actor)
            other.config, other.policy = self.config, self._owners_policy
        return self._others[actor]

    @cached_property
    def policy(self) -> Policy:
        return self._owners_policy._replace(restricting=(*self._owners_policy.restricting, _TWO_PEOPLE))

    @cached_property
    def _owners_policy(self) -> Policy:
        return self.config.policy()

    def parse(self, text: str) -> Reference:
        """A path is only ever the id of what the owner added here. `:save` and `:install` would write to this disk."""
        path, options = strip_options(text)
        if not self.from_model and path.startswith(("/", "git+")) and catalogue.every_digest(self.home, path):
            return Reference(path, digest=options.digest)
        is_url = ("://" in path or path.startswith("git+")) and not self.from_model
        reference = parse_locator(text, os.sep) if is_url else parse_reference(text)
        if ids.is_local(reference.id):
            raise UsageError("bad_reference", "A registry takes no path.", "Upload the skill as an archive.")
        return reference._replace(save=False, install=False)

    def as_path(self, text: str) -> None:
        return None

    def sources(self) -> Sources:
        return _AllowedSources(self.config)


class _AllowedSources(Sources):
    """Every fetch goes through here, also one to which a hub or a known name leads."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._allowed = config.section("server", ServerSettings).scopes

    def open(self, reference: Reference, *, vouched: bool = False) -> Listing:
        check_source(reference.id, self._allowed)
        return super().open(reference, vouched=vouched)

    def probe(self, skill_id: str, follows: str) -> str:
        check_source(skill_id, self._allowed)
        return super().probe(skill_id, follows)


def check_source(skill_id: str, allowed: Sequence[str]) -> None:
    source = ids.locate(skill_id).source
    if ids.is_local(skill_id) or source.startswith("git+file:"):
        raise Refusal(
            "denied", "A registry does not read its own disk for a caller.", "Upload the skill as an archive."
        )
    any_of_kind = skill_id.partition(":")[0] + ":*"
    is_listed = any(scope == any_of_kind or ids.is_within(skill_id, scope) for scope in allowed)
    # An scp-style remote is not normalised, so `..` would lead out of the allowed group.
    if not is_listed or ".." in source.replace(":", "/").split("/"):
        fix = f'Ask an administrator to add "{source}" to `allowed_sources` under [server], or upload the skill.'
        raise Refusal("denied", f"This registry does not fetch from {source}.", fix)
