"""Sites that publish a `.well-known` index of skills, in either version of the discovery draft."""

import io
from collections.abc import Iterator, Sequence
from urllib.parse import quote, urljoin

import msgspec

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import Failure
from skillvisor.skill import ids
from skillvisor.skill.bundle import Bundle, make_bundle
from skillvisor.skill.digest import SKILL_FILE, digest_bytes
from skillvisor.skill.limits import Limits
from skillvisor.skill.portability import check_portable
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.reference import check_segment
from skillvisor.skill.urn import publisher_of
from skillvisor.sources.archive import ArchiveTree
from skillvisor.sources.listing import Listing
from skillvisor.sources.tree import plan, read_bundle
from skillvisor.sources.web import Web

SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_INDEXES = ("/.well-known/agent-skills/index.json", "/.well-known/skills/index.json")


class _Entry(msgspec.Struct):
    name: str
    description: str = ""
    type: str = ""
    url: str = ""
    digest: str = ""
    files: tuple[str, ...] = ()


class _Index(msgspec.Struct):
    skills: list[_Entry]
    schema: str = msgspec.field(default="", name="$schema")


class SiteListing(Listing):
    def __init__(self, web: Web, site: str, name: str, limits: Limits) -> None:
        self._web, self._site, self._limits = web, site, limits
        self._index_url, self._index = self._read_index()
        self.id, self.left_out = ids.child(site, name), []
        self._entries: dict[str, _Entry] = {}
        for entry in self._index.skills:
            skill = ids.child(site, entry.name)
            if name and entry.name != name:
                continue
            if skill in self._entries:
                raise self._bad_index(f"it lists {entry.name!r} twice")
            if self._index.schema and entry.type not in ("skill-md", "archive"):
                self.left_out.append(Failure(skill, self._bad_index(f"the type {entry.type!r} is unknown")))
            else:
                self._entries[skill] = entry
        self.skills = sorted(self._entries)

    def describe(self, skills: Sequence[str]) -> list[str]:
        return [self._entries[skill].description for skill in skills]

    def fetch(self, skills: Sequence[str]) -> Iterator[Fetched | Failure]:
        for skill in skills:
            entry = self._entries[skill]
            try:
                check_segment(skill, entry.name)
                bundle = self._artifact(entry) if self._index.schema else self._listed_files(entry)
            except SkillvisorError as error:
                yield Failure(skill, error)
            else:
                yield Fetched(
                    skill, publisher_of(skill), entry.name, bundle, entry.digest if self._index.schema else ""
                )

    def _read_index(self) -> tuple[str, _Index]:
        fault = None
        for path in _INDEXES:
            if (body := self._get(self._site + path)) is None:
                continue
            try:
                index = msgspec.json.decode(body.decode("utf-8-sig"), type=_Index)
            except (ValueError, msgspec.MsgspecError, RecursionError) as error:
                # Many sites answer every path with their front page, so the older address is still worth a try.
                fault = fault or self._bad_index(f"{path}: {error}")
                continue
            if index.schema not in ("", SCHEMA):
                raise self._bad_index(f"its version {index.schema!r} is unknown")
            return self._site + path, index
        fix = "Check the address. For a git repository write git+<url>#<sub/path>."
        raise fault or SkillvisorError("not_found", f"{self._site} has no {_INDEXES[0]} or {_INDEXES[1]}.", fix)

    def _artifact(self, entry: _Entry) -> Bundle:
        return unpack(
            self._download(entry.url), entry.digest, entry.url, self._limits, is_archive=entry.type == "archive"
        )

    def _listed_files(self, entry: _Entry) -> Bundle:
        self._limits.check("files", len(entry.files), "The skill")
        check_portable(entry.files)
        files, total = {}, 0
        for path in entry.files:
            files[path] = self._download(quote(f"{entry.name}/{path}"), total)
            total += len(files[path])
        return make_bundle(files, (), self._limits)

    def _download(self, relative: str, already: int = 0) -> bytes:
        try:
            url = urljoin(self._index_url, relative)
        except ValueError:
            raise self._bad_index(f"{relative!r} is not a URL") from None
        if (body := self._get(url, already)) is None:
            raise self._bad_index(f"it lists {url}, which is not there")
        return body

    def _get(self, url: str, already: int = 0) -> bytes | None:
        return self._web.get(url, self._site, lambda size: self._limits.check("skill_bytes", already + size, url))

    def _bad_index(self, cause: str) -> SkillvisorError:
        message = f"The index of {self._site} cannot be used: {cause}."
        return SkillvisorError("bad_index", message, "Tell the site's owner, or upgrade Skillvisor.")


def unpack(body: bytes, digest: str, url: str, limits: Limits, *, is_archive: bool = True) -> Bundle:
    """A download that an index announced with this digest: an archive with SKILL.md at its top, or that file alone."""
    if digest_bytes(body) != digest:
        message = f"The download has the digest {digest_bytes(body)}, but the index says {digest!r}."
        raise Refusal("tampered", message, "Try again later, or tell the site's owner.")
    if not is_archive:
        return make_bundle({SKILL_FILE: body}, (), limits)
    tree = ArchiveTree(io.BytesIO(body), url, limits)
    return read_bundle(tree, plan(tree, "", limits), limits)
