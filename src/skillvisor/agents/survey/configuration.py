"""What agents are given besides skills: standing prompts, MCP servers, grants and credentials.

Secrets turn up anywhere in these files: in arguments, in addresses and inside remembered permission rules. So nothing
is copied out and then redacted; only names, programs and hosts are taken.
"""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from skillvisor.agents import folders
from skillvisor.agents.plugins import Plugin
from skillvisor.agents.survey.documents import read_document, table, texts
from skillvisor.errors import SkillvisorError
from skillvisor.records import Failure

_SECRET_NAME = re.compile(r"(?i)key|token|secret|passw|credential|auth|cookie|dsn|(^|[_-])(pat|pass|pwd)$")
_NOT_SECRET = re.compile(r"(?i)tokens$|keyb|author$")
_NAME = re.compile(r"[A-Za-z][\w.-]{0,63}")
_HOST = re.compile(r"\w+://(?:[^/]*@)?([\w.-]+(?::\d+)?)(?:[/?#]|$)")
_SHELLS = ("bash", "shell", "powershell", "run_shell_command")
_LOGIN_FILES = {
    "claude-code": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "gemini": ".gemini/oauth_creds.json",
    "opencode": ".local/share/opencode/auth.json",
}
# Settings that grant by their value, and the values that do.
_MODES = {
    ("permissions", "defaultMode"): ("acceptEdits", "bypassPermissions", "auto"),
    ("enableAllProjectMcpServers",): (True,),
    ("approval_policy",): ("never", "on-failure"),
    ("sandbox_mode",): ("workspace-write", "danger-full-access"),
    ("sandbox_workspace_write", "network_access"): (True,),
    ("general", "defaultApprovalMode"): ("auto_edit", "yolo"),
    ("permission",): ("allow",),
}
_BROAD = re.compile(
    r"(?i)(bash|shell|run_shell_command|\*)(\(((ba|z)?sh|sudo|python3?|node|curl)?[ :]?\*\))?"
    r"|.* = (bypassPermissions|never|danger-full-access|yolo|allow)"
)


class Prompt(NamedTuple):
    path: str
    agents: list[str]
    tokens: int


class Server(NamedTuple):
    """`target` is the program that is started, or the host that is called."""

    name: str
    agent: str
    file: str
    target: str


class Grant(NamedTuple):
    """`is_broad` if it lets the agent run anything without asking."""

    rule: str
    agent: str
    file: str
    is_broad: bool


class Credential(NamedTuple):
    """`is_inline` if the value itself is in the file."""

    name: str
    agent: str
    file: str
    used_by: str
    is_inline: bool


class Configuration:
    def __init__(self, cwd: str, plugins: Iterable[Plugin], failed: list[Failure]) -> None:
        self.prompts: dict[str, Prompt] = {}
        self.servers: list[Server] = []
        self.grants: list[Grant] = []
        self.credentials: list[Credential] = []
        self.uses: dict[str, int] = {}
        # By agent and by the skill's name or path: off, or manual.
        self.switches: dict[tuple[str, str], str] = {}
        self.enabled_plugins: dict[str, Any] = {}
        self.files: list[str] = []
        self._failed = failed
        # The user's come first, so that a project's outrank them.
        self._bases = list(folders.bases(cwd))[::-1]
        for agent in folders.AGENTS.values():
            for base in self._bases:
                self._take_prompts(agent, base)
                for path in folders.places(agent, base).settings:
                    self._take_file(agent.name, folders.locate(path, base))
        for plugin in filter(self.is_enabled, plugins):
            for name in (".mcp.json", "gemini-extension.json"):
                self._take_file(plugin.agent, os.path.join(plugin.path, name))
        logins = ((agent, folders.locate(path)) for agent, path in _LOGIN_FILES.items())
        self.credentials += [
            Credential("login", agent, path, agent, True) for agent, path in logins if os.path.isfile(path)
        ]

    def is_enabled(self, plugin: Plugin) -> bool:
        return self.enabled_plugins.get(plugin.id) is not False

    def _take_prompts(self, agent: folders.Agent, base: str) -> None:
        for name in folders.places(agent, base).prompts:
            path = folders.locate(name, base)
            pattern = glob.escape(path) + "/**/*.md*" * name.endswith("/")
            for file in filter(os.path.isfile, sorted(glob.glob(pattern, recursive=True))):
                prompt = self.prompts.setdefault(file, Prompt(file, [], -(-os.path.getsize(file) // 4)))
                prompt.agents.append(agent.name)

    def _take_file(self, agent: str, path: str) -> None:
        try:
            document = read_document(path)
        except (SkillvisorError, OSError) as error:
            self._failed.append(Failure(path, SkillvisorError.from_os(error) if isinstance(error, OSError) else error))
            return
        self.files += [path] * bool(document)
        for part in (document, *(table(document, "projects", base) for base in self._bases if base)):
            for key in ("mcpServers", "mcp_servers", "mcp", "servers"):
                for name, server in table(part, key).items():
                    self._take_server(agent, path, name, table(server))
            rules = dict.fromkeys(_grants(part))
            self.grants += [Grant(rule, agent, path, bool(_BROAD.fullmatch(rule))) for rule in rules]
        tables = [table(document, "env"), table(document, "shell_environment_policy", "set")]
        tables += [{key: value for key, value in document.items() if key.lower().endswith(("apikey", "token"))}]
        tables += [table(one, "options") for one in table(document, "provider").values()]
        tables += [table(one) for one in table(document, "model_providers").values()]
        for name, is_inline in _secrets(item for one in tables for item in one.items()):
            self.credentials.append(Credential(name, agent, path, agent, is_inline))
        self._take_switches(agent, document)

    def _take_server(self, agent: str, path: str, name: str, server: dict[str, Any]) -> None:
        words = [*texts(server.get("command")), *texts(server.get("args"))]
        url = next((one for key in ("url", "httpUrl", "serverUrl") for one in texts(server.get(key))), "")
        if not words and not url:
            return
        host = _HOST.match(url)
        self.servers.append(Server(name, agent, path, host[1] if host else _program(" ".join(words[:1]))))
        self.grants += [Grant(f"every tool of {name}", agent, path, False)] * (server.get("trust") is True)
        keys = ("env", "environment", "headers", "http_headers", "auth", "oauth")
        named = [item for key in keys for item in table(server, key).items()]
        named += [(one, "$") for key in ("bearer_token_env_var", "env_vars") for one in texts(server.get(key))]
        named += [("bearer_token", server.get("bearer_token")), *_named_in([*words, url])]
        found = dict(_secrets(named))
        self.credentials += [Credential(one, agent, path, name, is_inline) for one, is_inline in found.items()]

    def _take_switches(self, agent: str, document: dict[str, Any]) -> None:
        self.enabled_plugins |= table(document, "enabledPlugins")
        for name, usage in table(document, "skillUsage").items():
            if isinstance(count := table(usage).get("usageCount"), int):
                self.uses[name] = count
        off = [*texts(table(document, "skills").get("disabled")), *texts(document.get("disabledSkills"))]
        off += [name for name, answer in table(document, "permission", "skill").items() if answer == "deny"]
        denied = (re.fullmatch(r"Skill\(([^ *]+?)[ :]?\*?\)", one) for one in texts(_permissions(document, "deny")))
        off += [match[1] for match in denied if match]
        listed = table(document, "skills").get("config")
        for entry in map(table, listed if isinstance(listed, list) else ()):
            if entry.get("enabled") is False:
                paths = (os.path.expanduser(one).removesuffix("SKILL.md") for one in texts(entry.get("path")))
                off += [*map(os.path.realpath, paths), *texts(entry.get("name"))]
        self.switches |= {(agent, name): "off" for name in off}
        for name, state in table(document, "skillOverrides").items():
            self.switches[agent, name] = {"off": "off", "user-invocable-only": "manual"}.get(str(state), "")


def _permissions(document: dict[str, Any], key: str) -> Any:
    return table(document, "permissions").get(key)


def _grants(document: dict[str, Any]) -> Iterator[str]:
    for rules in (
        _permissions(document, "allow"),
        table(document, "tools").get("allowed"),
        document.get("allowedTools"),
    ):
        yield from map(_rule, texts(rules))
    folders_granted = (_permissions(document, "additionalDirectories"), document.get("trusted_folders"))
    yield from (f"folder {path}" for paths in folders_granted for path in texts(paths))
    for (*above, key), granting in _MODES.items():
        if (value := table(document, *above).get(key)) in granting:
            yield f"{key} = {value}"
    for tool, answers in table(document, "permission").items():
        yield from [tool] * (answers == "allow")
        yield from (_rule(f"{tool}({pattern})") for pattern, answer in table(answers).items() if answer == "allow")


def _rule(rule: str) -> str:
    """A rule whose argument is more than a path or a command's first words is cut down to its program."""
    tool, opened, argument = rule.strip().removesuffix(")").partition("(")
    if not re.fullmatch(r"[\w*:.-]+", tool):
        return "(not a rule)"
    plain = r"[a-z0-9./-]*( [a-z]+){0,2}[ :]?\*" if tool.lower() in _SHELLS else r"(domain:)?[\w~./*-]+"
    if not opened or re.fullmatch(plain, argument):
        return tool + f"({argument})" * bool(opened)
    return f"{tool}({_program(argument)} ...)"


def _program(command: str) -> str:
    first = command.strip().partition(" ")[0]
    name = re.split(r"[/\\]", first)[-1]
    return name if _NAME.fullmatch(name) and not set(first) & set("=?@") and "://" not in first else "..."


def _named_in(words: list[str]) -> Iterator[tuple[str, Any]]:
    """What options, assignments, headers and addresses among `words` pass by name."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if option := re.fullmatch(r"--([a-z][a-z-]*)", word):
            yield option[1], following
        if named := re.match(r"-{0,2}([A-Za-z][\w-]*)(?:=|: )(.+)", word):
            yield named[1], named[2]
        if "://" in word:
            yield from re.findall(r"[?&]([\w-]+)=([^&]+)", word)
            yield from (("password", one) for one in re.findall(r"://[^/:@]*:([^/@]+)@", word))


def _secrets(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, bool]]:
    for name, value in named:
        if not (isinstance(value, str) and value and _NAME.fullmatch(name)):
            continue
        if name == "env_key" and _NAME.fullmatch(value) and value.isupper():
            yield value, False
        elif (_SECRET_NAME.search(name) and not _NOT_SECRET.search(name)) or re.search(r"://[^/:@]*:[^/@]+@", value):
            yield name, not re.search(r"^\$\w*$|\$\{|\{(env|file):|^Bearer \$", value)
