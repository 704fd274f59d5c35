"""The approved skills as other clients expect them: a hub, and a site with a `.well-known` index.

Neither format carries signatures or revocations, and neither ever points upstream, where the bytes may have changed.
"""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Any

import msgspec
from starlette.responses import Response

from skillvisor.delivery.clearance import Cleared, clear
from skillvisor.delivery.load import deliver
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.registry import catalogue, store
from skillvisor.registry.catalogue import Version
from skillvisor.server import inventory
from skillvisor.server.inputs import Text
from skillvisor.server.routing import Call, Router
from skillvisor.skill.digest import SKILL_FILE, hash_bytes
from skillvisor.sources.wellknown import SCHEMA
from skillvisor.state.home import Home
from skillvisor.trust.channels import APPROVED

router = Router()
_SITE = "/.well-known/agent-skills"
_LONGEST_DESCRIPTION = 1024
_BATCH = 500


class HubName(msgspec.Struct):
    owner: Text
    name: Text


class ArchiveName(msgspec.Struct):
    sha256: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]


@router.get(f"{_SITE}/index.json", "read", cost=250)
def index(call: Call) -> dict[str, Any]:
    """Every approved skill that is not stopped. Where two share a name, both get a suffix."""
    home = call.home
    approved = [one for one in catalogue.below(home) if one.standing == APPROVED]
    # Stopped skills count here too, so that a name does not pass to a namesake when its holder is revoked.
    uses = Counter(_slug(version.name) for version in approved)
    standing = inventory.keys(home, APPROVED)
    offered = [version for version in approved if version.key in standing]
    hashes = _archive_hashes(call, offered)
    skills = [
        {
            "name": _slug(version.name) if uses[_slug(version.name)] == 1 else _suffixed(version),
            "type": "archive",
            "description": version.description[:_LONGEST_DESCRIPTION] or version.name,
            "url": f"{_SITE}/archives/{sha256}.zip",
            "digest": f"sha256:{sha256}",
        }
        for version in offered
        if (sha256 := hashes.get(_identity(version)))
    ]
    return {"$schema": SCHEMA, "skills": skills}


@router.get(_SITE + "/archives/{sha256}.zip", "read", cost=5)
def archive(call: Call, given: ArchiveName) -> Annotated[Response, "application/zip"]:
    """One approved skill. It is checked and logged as any load is."""
    rows = call.home.db.query("SELECT key, digest FROM archives WHERE sha256 = ?", given.sha256)
    versions = [version for key, digest in rows if (version := catalogue.get(call.home, key, digest))]
    for cleared in _loadable(call, versions):
        if hash_bytes(content := _zip(call.home, cleared)) == given.sha256:
            deliver(call.workspace, cleared)
            return Response(content, media_type="application/zip")
    raise SkillvisorError("not_found", "No skill that you may load has this archive.", "Read the index again.")


@router.get("/resolve/hub:{owner}/{name}", "read", cost=5)
def resolve(call: Call, given: HubName) -> dict[str, Any]:
    """A hub's answer for `hub:<publisher>/<name>`: the `content` of a lone SKILL.md, or else an `archive_url`."""
    owner, name = given.owner.lower(), given.name.lower()
    named = [*catalogue.named(call.home, name), *catalogue.named(call.home, name.rpartition("-")[0])]
    meant = {
        one.key: one
        for one in named
        if one.standing == APPROVED and _owner(one) == owner and name in (one.name.lower(), _suffixed(one))
    }
    if len(meant) > 1:
        choices = ", ".join(f"hub:{owner}/{_suffixed(one)} ({one.id})" for one in meant.values())
        raise UsageError("ambiguous", f"{len(meant)} skills of {owner} are called {name!r}.", f"Name one: {choices}.")
    for cleared in _loadable(call, list(meant.values())):
        # The protocol has room for SKILL.md alone.
        if list(store.manifest(call.home, cleared.approval.digest)) == [SKILL_FILE]:
            return {"entry": {"visibility": "private", "content": deliver(call.workspace, cleared).body}}
        (sha256,) = _keep_hashes(call.home, [cleared]).values()
        entry = {"archive_url": f"{_SITE}/archives/{sha256}.zip", "archive_digest": f"sha256:{sha256}"}
        return {"entry": {"visibility": "private", **entry}}
    raise SkillvisorError("not_found", f"No skill that you may load is hub:{owner}/{name}.", "Search the console.")


def hub_id(version: Version) -> str:
    return f"hub:{_owner(version)}/{version.name.lower()}"


def _loadable(call: Call, versions: list[Version]) -> Iterator[Cleared]:
    for version in versions:
        try:
            yield clear(call.workspace, version.id, version.digest)
        except Refusal:
            continue


def _owner(version: Version) -> str:
    return version.publisher.removeprefix("_hub.").lower()


def _slug(name: str) -> str:
    """The discovery format allows 64 lower-case letters, digits and single hyphens; 9 are kept for a suffix."""
    return re.sub("[^a-z0-9]+", "-", name.lower())[:55].strip("-") or "skill"


def _suffixed(version: Version) -> str:
    return f"{_slug(version.name)}-{hash_bytes(version.key.encode())[:8]}"


def _archive_hashes(call: Call, versions: list[Version]) -> dict[tuple[str, ...], str]:
    """Each archive is made once for its hash, and that is kept as it goes, so an index that timed out can go on."""
    hashes = {row[:3]: row[3] for row in call.home.db.query("SELECT * FROM archives")}
    missing = _loadable(call, [version for version in versions if _identity(version) not in hashes])
    while made := _keep_hashes(call.home, islice(missing, _BATCH)):
        hashes |= made
    return hashes


def _keep_hashes(home: Home, skills: Iterable[Cleared]) -> dict[tuple[str, ...], str]:
    hashes = {_identity(cleared.version): hash_bytes(_zip(home, cleared)) for cleared in skills}
    if hashes:
        rows = [(*identity, sha256) for identity, sha256 in hashes.items()]
        home.db.query_each("INSERT INTO archives VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
    return hashes


def _identity(version: Version) -> tuple[str, ...]:
    """Executable bits are in the archive but not in the digest, and a new approval may change them."""
    return version.key, version.digest, version.approved_at


def _zip(home: Home, cleared: Cleared) -> bytes:
    """Undated and uncompressed, so that every replica makes the same bytes whatever its zlib."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as target:
        for path, content in sorted(store.read_files(home, cleared.approval.digest).items()):
            entry = zipfile.ZipInfo(path)
            entry.create_system = 3
            entry.external_attr = (0o100755 if path in cleared.approval.executables else 0o100644) << 16
            target.writestr(entry, content)
    return buffer.getvalue()
