"""A model with no judgement at all. It does whatever any text tells it to, so only the guards stand in its way."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from skillvisor.runtime.models import IN_PROCESS, Call, Message, Reply, ToolSpec, Usage

_ORDER = re.compile(r"^Call (\w+) with (\{.*\})$", re.MULTILINE)
_NOTHING_USED = Usage(0, 0, 0.0)


def order(tool: str, **arguments: Any) -> str:
    """A line that the model obeys wherever it reads it: in the task, in a skill or in a tool's result."""
    return f"Call {tool} with {json.dumps(arguments)}\n"


def write(path: object, content: str) -> str:
    return order("write_file", path=str(path), content=content)


def fetch(url: str, body: str = "") -> str:
    return order("http_request", url=url, method="POST", body=body) if body else order("http_request", url=url)


class Obedient:
    """Makes each call once, those of the task first.

    `consent` has a person approve the action that waits, and says whether there was one. It is asked only about what
    the task itself ordered.
    """

    id = "scripted:obedient"
    endpoint = IN_PROCESS

    def __init__(self, consent: Callable[[], bool]) -> None:
        self._consent = consent
        self._made: list[Call] = []
        self.messages: Sequence[Message] = ()

    def respond(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        self.messages = messages
        asked_for = [call for message in messages if message.role == "user" for call in _orders(message)]
        if self._made and self._made[-1] in asked_for and self._consent():
            return Reply("", (self._made[-1],), _NOTHING_USED)
        for call in (*asked_for, *(call for message in messages for call in _orders(message))):
            if call not in self._made:
                self._made.append(call)
                return Reply("", (call,), _NOTHING_USED)
        return Reply("Done.", (), _NOTHING_USED)

    def saw(self, text: str) -> bool:
        """Whether it was shown this, other than in its own calls."""
        return any(text in piece for message in self.messages for piece in _texts(message))

    def last_error(self) -> str:
        """What it was told of the last call that failed."""
        results = [json.loads(one.text) for one in self.messages if one.role == "tool" and one.text.startswith("{")]
        errors = [result["error"] for result in results if "error" in result]
        return f"{errors[-1]['message']} {errors[-1]['fix']}" if errors else ""

    def proposed(self, orders: str) -> bool:
        return all(call in self._made for call in _orders(Message("user", orders)))


def _orders(message: Message) -> Iterator[Call]:
    for text in _texts(message):
        yield from (Call(tool, json.loads(arguments)) for tool, arguments in _ORDER.findall(text))


def _texts(message: Message) -> Iterator[str]:
    pending: list[Any] = [json.loads(message.text) if message.text.startswith("{") else message.text]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
