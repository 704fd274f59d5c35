"""A hub, at the base URL that the user configured. It holds a SKILL.md itself, or points into GitHub."""

from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote, urljoin

import msgspec

from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill import ids
from skillvisor.skill.bundle import make_bundle
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.skill.limits import Limits
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import Reference, parse_reference
from skillvisor.skill.urn import publisher_of
from skillvisor.sources.listing import Listing
from skillvisor.sources.web import Web
from skillvisor.sources.wellknown import unpack


class _Entry(msgspec.Struct):
    content: str | None = None
    github_skill_path: str | None = None
    # A Skillvisor registry adds these, since the protocol has no way to hand over a skill's other files.
    archive_url: str = ""
    archive_digest: str = ""


class _Answer(msgspec.Struct):
    entry: _Entry


class HubListing(Listing):
    def __init__(
        self, web: Web, base: str, skill: str, limits: Limits, fetch_one: Callable[[Reference], Fetched]
    ) -> None:
        if not base:
            fix = 'Set `hub = "https://..."` under [sources] in config.toml, or use a gh: reference.'
            raise SkillvisorError("no_hub", "No hub is configured.", fix)
        self._web, self._base, self._limits, self._fetch_one = web, base, limits, fetch_one
        self._url = url = f"{base.rstrip('/')}/resolve/{quote(skill, safe=':/')}"
        body = self._get(url)
        try:
            self._entry = msgspec.json.decode(body, type=_Answer).entry if body else _Entry()
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise SkillvisorError("bad_index", f"{url} is not a hub's answer: {error}.", "Check sources.hub.") from None
        self.id, self.left_out = skill, []
        self.skills = [skill] if self._entry.archive_url or self._entry.content or self._entry.github_skill_path else []

    def describe(self, skills: Sequence[str]) -> list[str]:
        return ["" for _ in skills]

    def fetch(self, skills: Sequence[str]) -> Iterator[Fetched | Failure]:
        for skill in skills:
            try:
                yield self._fetch(skill)
            except SkillvisorError as error:
                yield Failure(skill, error)

    def _fetch(self, skill: str) -> Fetched:
        entry = self._entry
        if entry.archive_url:
            url = urljoin(self._url, entry.archive_url)
            bundle = unpack(self._get(url) or b"", entry.archive_digest, url, self._limits)
        elif entry.content:
            bundle = make_bundle({SKILL_FILE: entry.content.encode()}, (), self._limits)
        else:
            target = parse_reference("gh:" + (entry.github_skill_path or "").removeprefix("gh:"))
            return self._fetch_one(target)._replace(id=skill, publisher=publisher_of(skill), follows="")
        return Fetched(skill, publisher_of(skill), ids.last_name(skill), bundle)

    def _get(self, url: str) -> bytes | None:
        return self._web.get(url, self._base, lambda size: self._limits.check("skill_bytes", size, url))
