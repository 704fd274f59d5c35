"""A model behind the Chat Completions API: OpenAI, llama.cpp, Ollama, vLLM and many more."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

import httpx2
import msgspec
from msgspec import Meta, Struct

from skillvisor.errors import UsageError
from skillvisor.policy.addresses import is_loopback
from skillvisor.runtime.models import Call, Message, ModelError, RateLimited, Reply, ToolSpec, Usage
from skillvisor.sandbox.leaks import Redactor
from skillvisor.skill.text import one_line

_Count = Annotated[int, Meta(ge=0)]
_MILLION = 1_000_000


class _Function(Struct):
    name: str
    arguments: Any = "{}"


class _ToolCall(Struct):
    function: _Function
    id: str | None = None


class _Said(Struct):
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    message: _Said
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: _Count = 0
    completion_tokens: _Count = 0


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Usage | None = None


class OpenAICompatible:
    """`prices` are those of a million input and output tokens. `options`, such as `temperature`, go in each request."""

    def __init__(
        self,
        model: str,
        base_url: str,
        *,
        api_key: str = "",
        prices: tuple[float, float] | None = None,
        options: Mapping[str, Any] | None = None,
        timeout: float = 300,
    ) -> None:
        try:
            url = httpx2.URL(base_url)
        except httpx2.InvalidURL:
            url = httpx2.URL()
        self._is_local = is_loopback(url.host)
        if url.userinfo or not url.host or url.scheme not in ("https", *["http"] * self._is_local):
            raise UsageError(
                "bad_url",
                "A model's URL must be https://, or http:// on loopback, and hold no password.",
                "Write it like http://127.0.0.1:8080/v1, and give a key as `api_key`.",
            )
        self.id, self.endpoint = model, base_url.rstrip("/")
        self._key, self._prices, self._options, self._timeout = api_key.strip(), prices, options or {}, timeout

    def respond(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        body = {**self._options, "model": self.id, "messages": [_message(message) for message in messages]}
        if tools:
            body["tools"] = [_tool(tool) for tool in tools]
        try:
            response = self._client.post(f"{self.endpoint}/chat/completions", content=json.dumps(body))
            if response.status_code != 200:
                raise self._failure(response)
            completion = msgspec.json.decode(response.content, type=_Completion)
        except httpx2.HTTPError as error:
            message = f"{self.endpoint} does not answer: {self._quote(str(error) or type(error).__name__)}."
            raise ModelError("model_unreachable", message, "Check that the model is being served there.") from None
        except msgspec.DecodeError as error:
            message = f"{self.endpoint} did not answer with a chat completion: {error}."
            raise ModelError("model_failed", message, "Check the URL; it usually ends in /v1.") from None
        choice = completion.choices[0]
        calls = tuple(_call(each) for each in choice.message.tool_calls or ())
        return Reply(choice.message.content or "", calls, self._usage(completion), choice.finish_reason == "length")

    def close(self) -> None:
        self._client.close()

    @cached_property
    def _client(self) -> httpx2.Client:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        # A proxy from the environment would carry data for a local model off the machine.
        return httpx2.Client(headers=headers, timeout=self._timeout, trust_env=not self._is_local)

    def _usage(self, completion: _Completion) -> Usage:
        if completion.usage is None:
            return Usage()
        read, written = completion.usage.prompt_tokens, completion.usage.completion_tokens
        cost = (read * self._prices[0] + written * self._prices[1]) / _MILLION if self._prices else None
        return Usage(read, written, cost)

    def _failure(self, response: httpx2.Response) -> ModelError:
        message = f"{self.endpoint} answered {response.status_code}: {self._quote(response.text)}"
        if response.status_code != 429:
            return ModelError("model_failed", message, "Check the model's name, the URL and the key.")
        limited = RateLimited("rate_limited", message, "Try again later.")
        wait = response.headers.get("retry-after", "")
        limited.retry_after = float(wait) if wait.isdecimal() else None
        return limited

    def _quote(self, text: str) -> str:
        return one_line(Redactor([self._key]).whole(text.encode()).decode())[:300]


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.call_id:
        sent["tool_call_id"] = message.call_id
    if message.calls:
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
            }
            for call in message.calls
        ]
    return sent


def _tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _call(given: _ToolCall) -> Call:
    arguments = given.function.arguments
    try:
        arguments = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        # Left as text: the broker then tells the model that it is not an object, and the model can try again.
        arguments = given.function.arguments
    return Call(given.function.name, arguments, given.id or "")
