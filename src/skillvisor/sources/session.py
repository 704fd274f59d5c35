"""Opening a reference in whichever source it names. Each kind of source is imported only when it is used."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill import ids
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import Reference
from skillvisor.sources.folder import FolderTree, unreadable
from skillvisor.sources.listing import Listing, TreeListing
from skillvisor.sources.tree import Tree
from skillvisor.state.config import Config

if TYPE_CHECKING:
    from skillvisor.sources.git import Remote
    from skillvisor.sources.web import Web


class SourceSettings(NamedTuple):
    hub: str = ""
    # Hosts that may be reached over plain HTTP, or through a redirect although their address is private.
    private_hosts: tuple[str, ...] = ()
    timeout_seconds: int = 300


class Sources(ExitStack):
    """The sources that one command has open. Leaving the `with` block deletes all that they downloaded.

    A folder below `project_folder` is read as part of that one, so a project's skills can link to each other.
    """

    def __init__(self, config: Config, project_folder: str = "") -> None:
        super().__init__()
        self._limits = config.limits
        self._settings = config.section("sources", SourceSettings)
        self._project_folder = project_folder
        self._remotes: dict[str, Remote] = {}

    def open(self, reference: Reference, *, vouched: bool = False) -> Listing:
        """List what `reference` names. A `vouched` commit comes from a trusted approval and needs no fork check."""
        kind, source, path = ids.locate(reference.id)
        if kind in ("gh", "git"):
            listing = self._open_git(reference, source, path, vouched)
        elif kind == "folder":
            if self._project_folder and ids.is_within(source, self._project_folder):
                source, path = self._project_folder, source[len(self._project_folder) + 1 :]
            listing = TreeListing(FolderTree(source), source, path, self._limits)
        elif kind == "archive":
            listing = self._open_archive(source, path)
        elif kind == "web":
            from skillvisor.sources.wellknown import SiteListing

            listing = SiteListing(self._web, source, path, self._limits)
        else:
            from skillvisor.sources.hub import HubListing

            listing = HubListing(self._web, self._settings.hub, source, self._limits, self.fetch_one)
        if listing.skills:
            return listing
        if listing.left_out:
            raise listing.left_out[0].error
        fix = f"Check the path: a skill is a folder with a {SKILL_FILE}, and case matters."
        raise SkillvisorError("not_found", f"There is no skill at or below {reference.id}.", fix)

    def fetch_one(self, reference: Reference) -> Fetched:
        (fetched,) = self.fetch_each([reference])
        if isinstance(fetched, Failure):
            raise fetched.error
        return fetched

    def fetch_each(self, references: Sequence[Reference], *, vouched: bool = False) -> Iterator[Fetched | Failure]:
        """One skill for each reference, in order. Those that share a commit are downloaded together."""
        opened = [self._open_skill(reference, vouched) for reference in references]
        wanted: dict[Tree, list[str]] = {}
        for listing in opened:
            if isinstance(listing, TreeListing):
                wanted.setdefault(listing.tree, []).extend(listing.paths_needed(listing.skills))
        for tree, paths in wanted.items():
            # Each skill meets the same fault again below, and reports it as its own.
            with suppress(SkillvisorError):
                tree.prefetch(paths)
        for listing in opened:
            yield from [listing] if isinstance(listing, Failure) else listing.fetch(listing.skills)

    def probe(self, skill_id: str, follows: str) -> str:
        """The revision that upstream is at, where that can be asked without a download; otherwise empty."""
        kind, source, _ = ids.locate(skill_id)
        return self._remote(source).probe(follows) if kind in ("gh", "git") else ""

    def _open_skill(self, reference: Reference, vouched: bool) -> Listing | Failure:
        try:
            listing = self.open(reference, vouched=vouched)
        except SkillvisorError as error:
            return Failure(reference.id, error)
        if listing.skills == [listing.id]:
            return listing
        fix = f"Name one skill, such as {ids.as_reference(listing.skills[0])}."
        return Failure(reference.id, SkillvisorError("not_found", f"{reference.id} is a collection, not a skill.", fix))

    def _open_git(self, reference: Reference, source: str, path: str, vouched: bool) -> Listing:
        from skillvisor.sources.git import Target

        remote = self._remote(source)
        if vouched and reference.rev:
            target = Target(reference.rev, "", path)
        else:
            target = remote.target(reference.rev, path, may_continue=reference.rev_may_continue)
        tree = remote.tree(target.want)
        return TreeListing(tree, source, target.path, self._limits, (tree.revision, target.follows, tree.commit))

    def _open_archive(self, source: str, path: str) -> Listing:
        from skillvisor.sources.archive import ArchiveTree

        def check_size(size: int) -> None:
            self._limits.check("skill_bytes", size, source)

        if ids.is_local(source):
            try:
                check_size(os.path.getsize(source))
                with open(source, "rb") as file:
                    tree = ArchiveTree(file, source, self._limits)
            except OSError as error:
                raise unreadable(error) from None
        elif (body := self._web.get(source, source, check_size)) is not None:
            tree = ArchiveTree(io.BytesIO(body), source, self._limits)
        else:
            raise SkillvisorError("not_found", f"There is nothing at {source}.", "Check the address.")
        return TreeListing(tree, source, path, self._limits)

    def _remote(self, source: str) -> "Remote":
        from skillvisor.sources.git import Remote

        url = f"https://github.com/{source[3:].removesuffix('.git')}.git" if source.startswith("gh:") else source[4:]
        if url not in self._remotes:
            self._remotes[url] = Remote(url, self._settings.timeout_seconds, self)
        return self._remotes[url]

    @cached_property
    def _web(self) -> "Web":
        from skillvisor.sources.web import Web

        settings, token = self._settings, os.environ.get("SKILLVISOR_HUB_TOKEN", "").strip()
        web = Web(settings.private_hosts, settings.timeout_seconds, settings.hub, token)
        self.callback(web.close)
        return web
