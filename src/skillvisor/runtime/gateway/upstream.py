"""One MCP server behind the broker, over stdio or HTTP, as tools of the registry."""

import re
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.policy.addresses import is_loopback
from skillvisor.runtime import actions, policy_reading, rights, sandbox_settings, settings, urls, workloads
from skillvisor.runtime.actions import Action
from skillvisor.runtime.gateway import pins
from skillvisor.runtime.settings import Server
from skillvisor.runtime.tools.registry import Context, Output, Registry, Tool
from skillvisor.runtime.tools.secrets import Secrets
from skillvisor.sandbox import network
from skillvisor.sandbox.spec import Credential
from skillvisor.skill.text import one_line

# All of a definition that is passed on, and so all that is pinned.
_FIELDS = {"name", "title", "description", "input_schema", "output_schema", "annotations"}
_MOST_PAGES = 100
_CONNECT_SECONDS = 60
# For a server that changes its tools without saying so.
_POLL_SECONDS = 30


class Upstream:
    def __init__(self, workspace: Workspace, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*", name):
            raise settings.broken("runtime.servers", f"{name!r} is not a name of letters, digits, `-` and single `_`")
        self.name, self._workspace = name, workspace
        self._settings = settings.read(workspace.config)
        self.server = settings.entry(Server, "servers", name, self._settings.servers)
        if bool(self.server.command) == bool(self.server.url):
            raise settings.broken(f"runtime.servers.{name}", "there must be either a `command` or a `url`")
        sandbox = sandbox_settings.read(workspace.config)
        self._credentials = [sandbox_settings.credential(sandbox, each) for each in self.server.credentials]
        self._secrets = Secrets(self._credentials)
        self.offered: pins.Definitions = {}
        self.changes: list[pins.Change] = []
        # The tools that are kept from the model, each with the reason.
        self.withheld: dict[str, SkillvisorError] = {}
        # By their names in the registry. A new dictionary whenever they change.
        self.tools: dict[str, Tool] = {}
        self.is_stale = True
        self._client: Client
        # Leads to the event loop, for a caller that blocks.
        self.portal: BlockingPortal

    @asynccontextmanager
    async def connected(self) -> AsyncIterator["Upstream"]:
        failure: BaseException | None = None
        try:
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack),
                    read_timeout_seconds=_CONNECT_SECONDS,
                    message_handler=self._hear,
                    validate_tool_results=False,
                    cache=None,
                )
                self._client = await stack.enter_async_context(client)
                watchers = await stack.enter_async_context(anyio.create_task_group())
                stack.callback(watchers.cancel_scope.cancel)
                watchers.start_soon(self._listen, listening := anyio.Event())
                await listening.wait()
                await self.refresh()
                watchers.start_soon(self._poll)
                try:
                    yield self
                except Exception as error:
                    # The caller's own error, which the SDK's task groups would wrap.
                    failure = error
        except Exception as error:
            failure = failure or self._failure(error)
        if failure:
            raise failure

    async def refresh(self) -> None:
        self.is_stale, offered, cursor = False, {}, None
        try:
            for _ in range(_MOST_PAGES):
                page = await self._client.list_tools(cursor=cursor)
                for each in page.tools:
                    definition = each.model_dump(mode="json", include=_FIELDS, by_alias=True, exclude_none=True)
                    offered[each.name] = self._secrets.redact(definition)
                if not (cursor := page.next_cursor):
                    break
            else:
                raise ValueError(f"its list of tools has more than {_MOST_PAGES} pages")
            self._take(offered)
        except BaseException as error:
            self.is_stale = True
            raise self._failure(error) if isinstance(error, Exception) else error from None

    async def call(self, action: Action) -> Output:
        name = self.own_name(action.tool)
        try:
            result = await self._client.call_tool(name, dict(action.parameters), self._settings.tool_seconds)
        except Exception as error:
            return Output(error=self._failure(error))
        kept = {"content", "structured_content", "is_error"}
        value = self._secrets.redact(result.model_dump(mode="json", include=kept, by_alias=True, exclude_none=True))
        failed = SkillvisorError("tool_failed", f"{name} reported an error.", "Its result says which.")
        return Output(value, error=failed if result.is_error else None)

    def full_name(self, name: str) -> str:
        """As Claude Code spells it, and so as skills ask for it in `allowed-tools`."""
        return f"mcp__{self.name}__{name}"

    def own_name(self, full_name: str) -> str:
        return full_name.removeprefix(self.full_name(""))

    def effect_of(self, name: str) -> str:
        """Only the configuration says. A server's `readOnlyHint` is its own claim."""
        server = self.server
        ranked = ((rights.APPROVE, server.approve), (rights.PUBLISH, server.publish), (rights.WRITE, server.memory))
        named = (effect for effect, patterns in (*ranked, (rights.READ, server.read)) if _is_among(name, patterns))
        return next(named, rights.WRITE)

    def _take(self, offered: pins.Definitions) -> None:
        changes = pins.compare(self._workspace, self.name, offered)
        if (offered, changes) == (self.offered, self.changes):
            return
        for change in (each for each in changes if each not in self.changes):
            facts: dict[str, Any] = {"definition_digest": actions.digest_of(change.offered), "new": not change.pinned}
            self._workspace.record("tool.changed", self.full_name(change.tool)[:200], **facts)
        fix = f"A person can read the change and accept it with `skillvisor gateway accept {self.name}`."
        changed = Refusal("tool_changed", "The tool is new or has changed since its server was accepted.", fix)
        self.offered, self.changes = offered, changes
        self.withheld = dict.fromkeys((change.tool for change in changes), changed)
        registry = Registry()
        for name in (each for each in offered if each not in self.withheld):
            try:
                registry.add(self._tool(name, offered[name]))
            except SkillvisorError as error:
                self.withheld[name] = error
        self.tools = {tool.name: tool for tool in registry}

    def _tool(self, name: str, definition: Mapping[str, Any]) -> Tool:
        full_name, effect = self.full_name(name), self.effect_of(name)
        needs = [f"memory.write:{self.name}"] * _is_among(name, self.server.memory) + [f"tool.use:{full_name}"]

        def prepare(context: Context, given: Mapping[str, Any]) -> Action:
            action = actions.describe(full_name, effect, needs, given)
            # For a registry that was filled before the change.
            return action._replace(objection=str(self.withheld[name])) if name in self.withheld else action

        result_schema = None
        if "outputSchema" in definition:
            # Its own id keeps the references inside it meaning what they did.
            inner = {"$id": "urn:skillvisor:result", **definition["outputSchema"]}
            result_schema = {"properties": {"structuredContent": inner}, "required": ["structuredContent"]}
        return Tool(
            full_name,
            definition.get("description", ""),
            definition["inputSchema"],
            (effect,),
            prepare,
            lambda _, action: self.portal.call(self._call_afresh, action),
            lambda context: policy_reading.could_allow(context, prepare(context, {})),
            result_schema,
        )

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self.server
        if server.command:
            # The SDK adds only a few harmless variables, such as PATH and HOME.
            environment = {name: str(value) for name, value in server.environment.items()}
            environment |= {each.name: each.value for each in self._credentials} | {workloads.VARIABLE: self.name}
            start = StdioServerParameters(command=server.command[0], args=list(server.command[1:]), env=environment)
            return stdio_client(start, sys.__stderr__ or sys.stderr)
        is_local = self._check_url(self._credentials)
        headers = {each.header: each.prefix + each.value for each in self._credentials}
        timeout = httpx2.Timeout(_CONNECT_SECONDS, read=None)
        http = httpx2.AsyncClient(headers=headers, timeout=timeout, trust_env=not is_local)
        await stack.enter_async_context(http)
        return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)

    def _check_url(self, credentials: list[Credential]) -> bool:
        """Gives whether the server is on this machine."""
        url, section = urls.parse(self.server.url), f"runtime.servers.{self.name}"
        if not (url.secure or is_loopback(url.endpoint.host)):
            raise settings.broken(section, "plain HTTP is for loopback only")
        if strays := [each.name for each in credentials if not network.matches(url.endpoint, each.hosts)]:
            raise settings.broken(section, f"{url.endpoint} is not among the `hosts` of the credential {strays[0]}")
        return is_loopback(url.endpoint.host)

    async def _hear(self, message: object) -> None:
        self.is_stale |= isinstance(message, types.ToolListChangedNotification)

    async def _listen(self, listening: anyio.Event) -> None:
        """Newer servers tell of changes only when asked to. Where that fails, the poll finds them."""
        with suppress(Exception):
            async with self._client.listen(tools_list_changed=True) as changes:
                listening.set()
                async for _ in changes:
                    self.is_stale = True
        listening.set()

    async def _poll(self) -> None:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            # A failure leaves it stale, and so comes up again before the next call.
            with suppress(SkillvisorError):
                await self.refresh()

    def _failure(self, error: BaseException) -> SkillvisorError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, SkillvisorError):
            return error
        cause = one_line(self._secrets.redact(str(error) or type(error).__name__))[:500]
        fix = f"Check [runtime.servers.{self.name}] in config.toml, and that the server runs by itself."
        return SkillvisorError("server_failed", f"The MCP server {self.name} failed: {cause}.", fix)

    async def _call_afresh(self, action: Action) -> Output:
        if self.is_stale:
            await self.refresh()
        refusal = self.withheld.get(self.own_name(action.tool))
        return Output(None, (), refusal) if refusal else await self.call(action)


@contextmanager
def mcp_tools(workspace: Workspace, *servers: str) -> Iterator[list[Tool]]:
    """The tools of servers under [runtime.servers], for `execute_with_skill`. The servers run while the block does."""
    with start_blocking_portal() as portal, ExitStack() as stack:
        tools: list[Tool] = []
        for name in servers:
            upstream = Upstream(workspace, name)
            stack.enter_context(portal.wrap_async_context_manager(upstream.connected()))
            upstream.portal = portal
            tools += upstream.tools.values()
        yield tools


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(rights.fits(name, pattern) for pattern in patterns)
