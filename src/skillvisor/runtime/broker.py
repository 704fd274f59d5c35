"""The enforcement point: validate, authorise, execute, validate, record. No tool is reached in another way."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from skillvisor.audit.log import append
from skillvisor.delivery.load import LoadedSkill
from skillvisor.delivery.project import find_project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.records import to_plain
from skillvisor.runtime import decisions, equipment, holdings, workloads
from skillvisor.runtime.actions import Action
from skillvisor.runtime.rights import READ
from skillvisor.runtime.tools import secrets
from skillvisor.runtime.tools.registry import DATA, Context, Output, Registry, Tool
from skillvisor.runtime.workloads import Workload
from skillvisor.skill.digest import digest_bytes
from skillvisor.state.config import Config

_UNRECORDED = ("log_unwritable", "storage_failed")


class ToolResult(NamedTuple):
    """`label` says what `value` is to a model: data, never instructions."""

    tool: str
    label: str = DATA
    value: Any = None
    error: SkillvisorError | None = None
    decision_id: str = ""
    # Set when the call waits for a person.
    approval_id: str = ""

    def for_model(self) -> str:
        """As JSON, which nothing in `value` can break out of."""
        outcome = {"data": self.value} | ({"error": to_plain(self.error)} if self.error else {})
        return json.dumps({"label": self.label, "tool": self.tool, **outcome}, ensure_ascii=False)


class Authorised(NamedTuple):
    tool: Tool
    context: Context
    action: Action


class Broker:
    """The tools of one workload. Configuration and policy are read afresh for each call.

    `credentials` names further keys that must be kept out of calls and results.
    """

    def __init__(
        self, workspace: Workspace, workload: Workload, tools: Iterable[Tool], credentials: Iterable[str] = ()
    ) -> None:
        self.workload, self.registry = workload, Registry(tools)
        self._workspace, self._project = workspace, equipment.project_of(workspace)
        self._kept = self._fresh()
        self.secrets = secrets.Secrets(secrets.available(workspace, workload.rights, credentials))

    def context(self) -> Context:
        """The workspace, and all that was worked out from it, is kept for as long as its files say the same."""
        kept = self._kept
        try:
            config = kept.home.config(kept.project.folder if kept.project else None)
            is_same = _layers(config) == _layers(kept.config) and config.policy() == kept.policy
        except SkillvisorError:
            # Whoever uses the new one meets the same fault, and refuses.
            is_same = False
        if not is_same or (kept.project is None and not kept.is_global and find_project(kept.cwd)):
            self._kept = self._fresh()
        return Context(self._kept, self.workload)

    def load(self, ref: str, *, untrusted: bool = False) -> LoadedSkill:
        return holdings.take(self._workspace, self.workload, ref, untrusted=untrusted)

    def usable(self) -> list[Tool]:
        """Raises if the workload or one of its skills has been stopped."""
        context = self.context()
        held = set(context.rights.effects)
        return [tool for tool in self.registry if held.intersection(tool.effects) and tool.is_usable(context)]

    def call(self, name: str, parameters: Any) -> ToolResult:
        """A refusal or a tool's failure is in the result. Only what cannot be recorded is raised."""
        call = self.authorise(name, parameters)
        if isinstance(call, ToolResult):
            return call
        try:
            output = call.tool.run(call.context, call.action)
        except (SkillvisorError, OSError) as error:
            output = Output(error=_ours(error))
        except BaseException:
            self.conclude(call, Output(error=SkillvisorError("interrupted", "The call was interrupted.", "")))
            raise
        return self.conclude(call, output)

    def authorise(self, name: str, parameters: Any) -> Authorised | ToolResult:
        """The first half of `call`, for a caller that runs the tool itself and then calls `conclude`."""
        context, tool = self.context(), self.registry.get(name)
        workspace = context.workspace
        try:
            if tool is None:
                raise UsageError("unknown_tool", "There is no such tool.", "Call one of the tools that were offered.")
            self.registry.check_parameters(tool, parameters)
            action = self.secrets.screen(tool.prepare(context, parameters))
            self.trace(workspace, "tool", [name, parameters])
            verdict = decisions.authorise(workspace, self.workload.id, action)
        except (SkillvisorError, OSError) as error:
            return self.reject(context, name if tool else "", _ours(error))
        if not verdict.allowed:
            waiting = verdict.approval_id if verdict.code == decisions.APPROVAL_REQUIRED else ""
            return ToolResult(name, error=verdict.refusal(), decision_id=verdict.id, approval_id=waiting)
        context.decision_id = verdict.id
        return Authorised(tool, context, action)

    def reject(self, context: Context, name: str, error: SkillvisorError) -> ToolResult:
        """Record a call that never became an action."""
        if error.code in _UNRECORDED:
            raise error
        workspace = context.workspace
        append(workspace.home, workloads.event(workspace, self.workload, "action.rejected", name, code=error.code))
        return ToolResult(name, error=self._redacted(error))

    def conclude(self, call: Authorised, output: Output) -> ToolResult:
        tool, context, action = call
        value, error = self.secrets.redact(output.value), output.error
        encoded = encode_result(value)
        try:
            if len(encoded) > (most := context.settings.result_bytes):
                message = f"The result is larger than {most:,} bytes."
                raise SkillvisorError("limit_exceeded", message, "Ask for less, or raise `result_bytes` in [runtime].")
            if not error:
                self.registry.check_result(tool, value)
        except SkillvisorError as fault:
            value, error, encoded = None, fault, b"null"
        facts: dict[str, Any] = {"decision_id": context.decision_id, "tool": tool.name}
        facts |= {"result_digest": digest_bytes(encoded), "result_bytes": len(encoded)}
        facts |= {"code": error.code} if error else {"is_evidence": output.is_evidence and action.effect == READ}
        if output.changes is not None:
            facts["changes"] = list(output.changes)
        kind, workspace = "action.failed" if error else "action.executed", context.workspace
        held = workloads.find(workspace.home, self.workload.id).skills
        digest = held[0].digest if held else ""
        append(workspace.home, workloads.event(workspace, self.workload, kind, tool.name, digest, **facts))
        if error and error.code in _UNRECORDED:
            raise error
        return ToolResult(tool.name, output.label, value, error and self._redacted(error), context.decision_id)

    def trace(self, workspace: Workspace, kind: str, content: Any) -> None:
        """Keep a prompt or a call apart from the log, if the operator has asked for that."""
        config = workspace.config
        if "log" in config.user.tables or "log" in config.system.tables:
            from skillvisor.audit import traces

            text = json.dumps(self.secrets.redact(content))
            traces.keep(workspace.home, config, kind, self.workload.id, workspace.actor, text)

    def _fresh(self) -> Workspace:
        first = self._workspace
        return Workspace(first.home, self._project, is_global=first.is_global, actor=first.actor, door=first.door)

    def _redacted(self, error: SkillvisorError) -> SkillvisorError:
        return type(error)(error.code, self.secrets.redact(error.message), self.secrets.redact(error.fix))


def encode_result(value: Any) -> bytes:
    """The bytes of which the log holds the digest."""
    return json.dumps(value, sort_keys=True).encode()


def _layers(config: Config) -> tuple[object, ...]:
    return config.system, config.user, config.project


def _ours(error: SkillvisorError | OSError) -> SkillvisorError:
    return error if isinstance(error, SkillvisorError) else SkillvisorError.from_os(error)
