"""The MCP skills extension (SEP-2640). A URI, `skill://<digest in hex>/<name>/<file>`, never changes meaning."""

import base64
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import unquote

import anyio.to_thread
from mcp import MCPError, types
from mcp.extensions.skills import types as wire
from mcp.extensions.skills.catalog import SkillCatalog
from mcp.extensions.skills.server import Skills
from mcp.server import ServerRequestContext

from skillvisor.agents.guard import handout
from skillvisor.delivery import resolve
from skillvisor.delivery.clearance import Cleared, clear
from skillvisor.delivery.load import Verified, deliver, verify_skill
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.registry import catalogue, store
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.state.database import StorageError
from skillvisor.trust.channels import APPROVED, SUPERSEDED

Context = ServerRequestContext[Any, Any]
Result = TypeVar("Result")

_PAGE = 100
_SCHEME = "skill://"
_META = "dev.skillvisor/"


class SkillsExtension(Skills):
    def __init__(self, open_workspace: Callable[[Context], Workspace]) -> None:
        super().__init__(list_skills=self._list, get_skill=self._get, read_directory=self._directory)
        self._open_workspace = open_workspace

    async def read_resource(
        self, ctx: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult | None:
        return await self._answer(ctx, _read, params.uri)

    async def _list(self, context: Context, params: wire.ListSkillsRequestParams) -> wire.ListSkillsResult:
        return await self._answer(context, _page, params.cursor or "0")

    async def _get(self, context: Context, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
        return await self._answer(context, _get, params.uri)

    async def _directory(
        self, context: Context, params: wire.ReadResourceDirectoryRequestParams
    ) -> wire.ReadResourceDirectoryResult:
        return await self._answer(context, _directory, params.uri)

    async def _answer(self, context: Context, work: Callable[[Workspace, str], Result], subject: str) -> Result:
        try:
            return await anyio.to_thread.run_sync(lambda: work(self._open_workspace(context), subject))
        except SkillvisorError as error:
            code = types.INTERNAL_ERROR if isinstance(error, StorageError) else types.INVALID_PARAMS
            raise MCPError(code=code, message=str(error), data=error.as_json()) from None


def _page(workspace: Workspace, cursor: str) -> wire.ListSkillsResult:
    """What a model may pick from. An approved skill that is not listed is named in `_meta`, with the reason."""
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 19):
        raise UsageError("usage", "That is not a cursor of this server.", "Start again without one.")
    everything = catalogue.changed_since(workspace.home, int(cursor))
    versions = list(islice((one for one in everything if one.standing in (APPROVED, SUPERSEDED)), _PAGE))
    entries, left_out = {}, []
    for version in versions:
        if version.manual_only or not resolve.is_visible(workspace, version):
            continue
        try:
            cleared = clear(workspace, version.id)
            if cleared.version.digest == version.digest:
                entry = _entry(workspace, cleared)
                entries[entry.uri] = entry
        except StorageError:
            raise
        except SkillvisorError as error:
            if version.standing == APPROVED:
                left_out.append({"urn": version.urn, "error": error.as_json()})
    return wire.ListSkillsResult(
        skills=list(entries.values()),
        next_cursor=str(versions[-1].changed) if len(versions) == _PAGE else None,
        _meta={f"{_META}left-out": left_out} if left_out else None,
    )


def _get(workspace: Workspace, uri: str) -> wire.GetSkillResult:
    skill, path = _locate(workspace, uri)
    if path != SKILL_FILE:
        raise _unknown(uri)
    return wire.GetSkillResult(skill=_entry(workspace, skill.cleared))


def _directory(workspace: Workspace, uri: str) -> wire.ReadResourceDirectoryResult:
    children = _catalog(workspace, _locate(workspace, uri)[0].cleared).directories.get(uri)
    if children is None:
        raise _unknown(uri)
    return wire.ReadResourceDirectoryResult(resources=list(children))


def _read(workspace: Workspace, uri: str) -> types.ReadResourceResult:
    skill, path = _locate(workspace, uri)
    # A host that reads SKILL.md is loading the skill.
    is_load = path == SKILL_FILE
    content = deliver(workspace, skill.cleared).body.encode() if is_load else handout.read_file(workspace, skill, path)
    try:
        return types.ReadResourceResult(contents=[types.TextResourceContents(uri=uri, text=content.decode())])
    except UnicodeDecodeError:
        blob = base64.b64encode(content).decode()
        return types.ReadResourceResult(contents=[types.BlobResourceContents(uri=uri, blob=blob)])


def _locate(workspace: Workspace, uri: str) -> tuple[Verified, str]:
    digest, _, rest = uri.removeprefix(_SCHEME).partition("/")
    name, _, path = unquote(rest).partition("/")
    if not uri.startswith(_SCHEME) or len(digest) != 64:
        raise _unknown(uri)
    skill = verify_skill(workspace, f"sha256:{digest}")
    if name != skill.cleared.version.name:
        raise _unknown(uri)
    return skill, path


def _entry(workspace: Workspace, cleared: Cleared) -> wire.Skill:
    approval = cleared.approval
    entry = _catalog(workspace, cleared).skills[f"{_SCHEME}{_root(cleared)}/{SKILL_FILE}"]
    facts = {"urn": approval.urn, "digest": approval.digest, "issuer": approval.issuer, "risk": approval.risk}
    return entry.model_copy(update={"meta": {f"{_META}approval": facts}})


def _catalog(workspace: Workspace, cleared: Cleared) -> SkillCatalog:
    files = store.read_files(workspace.home, cleared.approval.digest)
    try:
        if not wire.is_skill_name(cleared.version.name):
            raise ValueError("its name is not made of lower-case letters, digits and hyphens")
        return SkillCatalog({f"{_root(cleared)}/{path}": content for path, content in files.items()})
    except ValueError as error:
        cause = f"The extension serves only skills that keep to the Agent Skills specification: {error}."
        raise SkillvisorError("invalid_skill", cause, "Get it with the tool load_skill.") from None


def _root(cleared: Cleared) -> str:
    return f"{cleared.approval.digest.removeprefix('sha256:')}/{cleared.version.name}"


def _unknown(uri: str) -> UsageError:
    return UsageError("no_such_file", f"There is nothing at {uri[:300]!r}.", "Take a URI from skills/list.")
