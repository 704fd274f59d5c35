"""All that somebody who builds an agent needs, under one import."""

from skillvisor.runtime import handoff
from skillvisor.runtime.approvals import ActionRequest
from skillvisor.runtime.contract import OutputContract
from skillvisor.runtime.loop import Budget, execute_with_skill
from skillvisor.runtime.models import (
    IN_PROCESS,
    Call,
    Message,
    Model,
    ModelError,
    RateLimited,
    Reply,
    ScriptedModel,
    ToolSpec,
    Usage,
)
from skillvisor.runtime.openai_compatible import OpenAICompatible
from skillvisor.runtime.settings import Grant
from skillvisor.runtime.tools.functions import tool
from skillvisor.runtime.tools.registry import Context
from skillvisor.runtime.workloads import Agent, Task

__all__ = [
    "IN_PROCESS",
    "ActionRequest",
    "Agent",
    "Budget",
    "Call",
    "Context",
    "Grant",
    "Message",
    "Model",
    "ModelError",
    "OpenAICompatible",
    "OutputContract",
    "RateLimited",
    "Reply",
    "ScriptedModel",
    "Task",
    "ToolSpec",
    "Usage",
    "execute_with_skill",
    "handoff",
    "tool",
]
