"""Asking a model on behalf of many trials: within one spending cap, and pausing together when it says so."""

import json
import os
import random
import time
from collections.abc import Sequence
from threading import Condition, Event

from skillvisor.records import to_plain
from skillvisor.rollout.experiment.plan import Limits, ModelPlan
from skillvisor.rollout.experiment.records import Journal
from skillvisor.runtime.models import Message, ModelError, RateLimited, Reply, ToolSpec
from skillvisor.runtime.openai_compatible import OpenAICompatible

_MILLION = 1_000_000
# For what a chat template adds around the messages and the tools.
_TEMPLATE_TOKENS = 512
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 120


class Halted(Exception):
    """The run is ending. The trial is left for the next one, and not recorded."""


class Purse:
    """The most that a request can cost is put on disk before it is sent, so not even a kill gets past the cap."""

    def __init__(self, journal: Journal, cap: float) -> None:
        self._journal, self._cap = journal, cap
        self._changed, self._open = Condition(), 0
        self.spent = sum(journal.read(float))
        self.is_empty = False

    def reserve(self, most: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.spent + most <= self._cap or not self._open)
            if most and self.spent + most > self._cap:
                self.is_empty = True
                raise Halted
            self._add(most)
            self._open += 1

    def settle(self, most: float, cost: float) -> None:
        with self._changed:
            self._open -= 1
            self._changed.notify_all()
            self._add(cost - most)

    def _add(self, amount: float) -> None:
        if amount:
            self._journal.append(amount)
            self.spent += amount


class Endpoint:
    def __init__(self, model: ModelPlan, limits: Limits, purse: Purse, halt: Event) -> None:
        self._plan, self._limits, self._purse, self._halt = model, limits, purse, halt
        self._not_before = 0.0
        self.model = OpenAICompatible(
            model.name,
            model.url,
            api_key=os.environ.get(model.key_variable, ""),
            prices=model.prices,
            options={**model.options, model.max_tokens_field: model.max_tokens},
            timeout=limits.timeout_seconds,
        )

    def ask(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> tuple[Reply, float]:
        """The reply, and the seconds that were spent waiting for a turn, which are no part of a trial's latency."""
        began, attempt = time.monotonic(), 0
        # No token is shorter than a byte.
        longest = len(json.dumps(to_plain([messages, tools]))) + _TEMPLATE_TOKENS
        most = self._price(longest, self._plan.max_tokens)
        while True:
            while (pause := self._not_before - time.monotonic()) > 0 and not self._halt.wait(pause):
                pass
            if self._halt.is_set():
                raise Halted
            self._purse.reserve(most)
            waited, cost = time.monotonic() - began, most
            try:
                reply = self._counted(self.model.respond(messages, tools))
                cost = reply.usage.cost or 0.0
                return reply, waited
            except RateLimited as limited:
                cost = 0.0
                pause = limited.retry_after or _FIRST_PAUSE * 2**attempt * random.uniform(1, 1.5)
                if attempt >= self._limits.retries or (limited.retry_after or 0) > _LONGEST_PAUSE:
                    raise
                attempt += 1
                self._not_before = max(self._not_before, time.monotonic() + min(pause, _LONGEST_PAUSE))
            finally:
                # Any other request that failed may have been billed, so its reservation stands.
                self._purse.settle(most, cost)

    def _counted(self, reply: Reply) -> Reply:
        if not reply.usage.input_tokens:
            fix = "Use an endpoint that reports `usage`; without it there is no cost to compare."
            raise ModelError("model_failed", f"{self.model.endpoint} does not say how many tokens it used.", fix)
        return reply

    def _price(self, read: int, written: int) -> float:
        return (read * self._plan.prices[0] + written * self._plan.prices[1]) / _MILLION
