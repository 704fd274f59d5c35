"""What `execute_with_skill` needs of a model. A model only ever proposes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from skillvisor.errors import SkillvisorError
from skillvisor.skill.text import estimate_tokens

# The `endpoint` of a model that runs in this process.
IN_PROCESS = "local"


class Call(NamedTuple):
    """`arguments` is whatever the model sent. The broker validates it."""

    tool: str
    arguments: Any
    id: str = ""


class Message(NamedTuple):
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()
    # In a tool's message: the call that it answers.
    call_id: str = ""


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: Mapping[str, Any]


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    # In the currency of the model's prices. None where it is not known.
    cost: float | None = None


class Reply(NamedTuple):
    """A reply without calls ends the run."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage = Usage()
    # The model was cut off at its own limit.
    truncated: bool = False


class Model(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def endpoint(self) -> str:
        """The URL that the task's data is sent to, or `IN_PROCESS`."""

    def respond(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        """Raises `ModelError` if there is no usable answer."""


class ModelError(SkillvisorError):
    """The model gave no usable answer."""


class RateLimited(ModelError):
    """The endpoint asks us to come back later. This says nothing about the model or the skill."""

    # In seconds, where the endpoint named a time.
    retry_after: float | None = None


Step = str | Call | Sequence[Call] | Reply


class ScriptedModel:
    """Not a language model: it plays back steps, for tests and drills. Its id says so in every contract.

    A step is the final text, one call, several calls, or a function that gives one of those from the messages so far.
    `seen` holds the messages of the last turn.
    """

    endpoint = IN_PROCESS

    def __init__(self, steps: Iterable[Step | Callable[[Sequence[Message]], Step]], name: str = "script") -> None:
        self.id = f"scripted:{name}"
        self.seen: Sequence[Message] = ()
        self.offered: Sequence[ToolSpec] = ()
        self._steps = iter(steps)

    def respond(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        self.seen, self.offered = tuple(messages), tuple(tools)
        planned = next(self._steps, "")
        step = planned(messages) if callable(planned) else planned
        if isinstance(step, Reply):
            return step
        usage = Usage(sum(estimate_tokens(message.text) for message in messages), estimate_tokens(str(step)), 0.0)
        if isinstance(step, str):
            return Reply(step, (), usage)
        return Reply("", (step,) if isinstance(step, Call) else tuple(step), usage)
