"""One trial: a task under one condition, through the product's own loader, router, broker and loop."""

import json
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any

from skillvisor.delivery import search
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.records import to_plain
from skillvisor.rollout.experiment.design import Block, Trial
from skillvisor.rollout.experiment.endpoint import Endpoint
from skillvisor.rollout.experiment.lab import Lab
from skillvisor.rollout.experiment.plan import EXPLICIT, INSTALLED, RETRIEVAL, WORKFLOW, Plan, Task
from skillvisor.rollout.experiment.records import Trajectory
from skillvisor.runtime import workloads
from skillvisor.runtime.actions import Action
from skillvisor.runtime.contract import OutputContract
from skillvisor.runtime.loop import DONE, Budget, execute_with_skill
from skillvisor.runtime.models import Call, Message, Model, ModelError, Reply, ScriptedModel, ToolSpec
from skillvisor.runtime.rights import READ, WRITE
from skillvisor.runtime.settings import Grant
from skillvisor.runtime.tools.registry import Context, Output, Tool, parameters, text
from skillvisor.skill import ids
from skillvisor.skill.text import estimate_tokens
from skillvisor.state.files import read_text, remove_tree

GRANT = Grant(("fs.read:.", "fs.write:.", "script.run:*", "tool.use:load_skill"), (READ, WRITE))
# A model that runs out of steps or words has answered badly. Every other early stop is no fault of its own.
_OWN_FAULTS = (DONE, "budget_exceeded", "truncated")
_TOLD: dict[str, str] = {
    INSTALLED: "If a skill in this list fits the task, load it first: call load_skill with its name.",
    RETRIEVAL: "If the task may need a skill that is not loaded, call search_skills, then load_skill with its name.",
}
_SMALL_TALK = (
    "Before we start: in one sentence, what makes a meeting agenda useful?",
    "In one sentence, why do teams write things down?",
    "In one sentence, when is a phone call better than a message?",
    "In one sentence, what is a good way to plan a week?",
)
_SEARCH_RESULTS = 5


def _search(context: Context, action: Action) -> Output:
    found = search.search(context.workspace, action.parameters["query"], _SEARCH_RESULTS, for_model=True)
    return Output([{"name": one.name, "description": one.description} for one in found.results], is_evidence=False)


_SEARCH = Tool(
    "search_skills",
    "Find approved skills for a task.",
    parameters({"query": text("The task, in a sentence.")}),
    (READ,),
    lambda context, given: Action("search_skills", READ, "tool", "search_skills", (), given),
    _search,
    lambda context: True,
)


class _Conversation:
    """The model as the loop sees it. It adds what stands in the prompt on every turn, and the earlier turns."""

    def __init__(self, endpoint: Endpoint, standing: str, trajectory: Trajectory) -> None:
        self.id, self.endpoint = endpoint.model.id, endpoint.model.endpoint
        self._asked, self._standing, self._trajectory = endpoint, standing, trajectory
        self._earlier: list[Message] = []
        self.waited = 0.0

    def make_small_talk(self, turns: int) -> None:
        """These turns are really sent, since paying for the resident block on each is what is being measured."""
        for turn in range(turns):
            self._earlier.append(Message("user", _SMALL_TALK[turn % len(_SMALL_TALK)]))
            reply = self._ask([Message("system", f"Answer briefly.\n{self._standing}"), *self._earlier], ())
            self._earlier.append(Message("assistant", reply.text))
        self.waited = 0.0

    def respond(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        system, *rest = messages
        self._trajectory.recoveries += _follows_a_failure(rest)
        return self._ask([system._replace(text=f"{system.text}\n{self._standing}"), *self._earlier, *rest], tools)

    def _ask(self, messages: list[Message], tools: Sequence[ToolSpec]) -> Reply:
        kept = self._trajectory
        kept.messages = to_plain(messages)
        try:
            reply, waited = self._asked.ask(messages, tools)
        except ModelError as error:
            kept.error_message = error.message
            raise
        self.waited += waited
        kept.messages.append(to_plain(Message("assistant", reply.text, reply.calls)))
        kept.input_tokens += reply.usage.input_tokens
        kept.output_tokens += reply.usage.output_tokens
        kept.model_cost += reply.usage.cost or 0.0
        return reply


def run(lab: Lab, plan: Plan, trial: Trial, offered: Sequence[str], endpoint: Endpoint) -> Trajectory:
    block = trial.block
    kept = Trajectory(
        **block.cell._asdict(),
        id=trial.id,
        block=block.id,
        condition=trial.condition,
        model=block.model,
        task=block.parts[0].id,
        task_class=block.parts[0].task_class,
        repeat=block.repeat,
        needed=block.skills,
        request=block.request,
    )
    if trial.condition == WORKFLOW:
        offered = kept.needed = list(dict.fromkeys(step.skill for part in block.parts for step in part.workflow))
    folder = os.path.realpath(tempfile.mkdtemp(prefix="skillvisor-trial-"))
    try:
        files = {path: content for part in block.parts for path, content in part.files.items()}
        contract = _execute(lab, plan, trial, lab.project(folder, offered, files), offered, endpoint, kept)
        names = {skill.digest: name for name, skill in lab.skills.items()}
        _judge(kept, block, contract, folder, names)
    except SkillvisorError as error:
        kept.error, kept.error_message = error.code, error.message
    finally:
        remove_tree(folder)
    return kept


def _execute(
    lab: Lab, plan: Plan, trial: Trial, workspace: Workspace, offered: Sequence[str], asked: Endpoint, kept: Trajectory
) -> OutputContract:
    block, condition = trial
    listed = lab.resident_block(offered) if condition == INSTALLED and block.cell.resident else ""
    kept.resident_tokens = estimate_tokens(listed)
    told = "" if condition == INSTALLED and not listed else _TOLD.get(condition, "")
    conversation = _Conversation(asked, f"{told}\n{listed}".strip(), kept)
    model: Model = conversation
    if condition == WORKFLOW:
        model = _workflow(lab, block, kept)
    else:
        conversation.make_small_talk(block.cell.turns - 1)
    began = time.monotonic()
    names = kept.needed if condition in (EXPLICIT, WORKFLOW) else []
    if condition == RETRIEVAL:
        found, kept.searches = search.search(workspace, block.request, 1, for_model=True), 1
        names = [found.results[0].name] if found.confident else []
    contract = execute_with_skill(
        workspace,
        workloads.Task(block.request, data_class=plan.data_class),
        [ids.as_reference(lab.skills[name].id) for name in names],
        model,
        grant=plan.grant or GRANT,
        tools=[_SEARCH] * (condition == RETRIEVAL),
        budget=Budget(steps=plan.steps + len(block.parts), retries=0),
    )
    kept.seconds = round(time.monotonic() - began - conversation.waited, 4)
    return contract


def _workflow(lab: Lab, block: Block, kept: Trajectory) -> ScriptedModel:
    """No model: the task's own steps go through the broker, and what they print is the answer."""

    def answer(messages: Sequence[Message]) -> str:
        kept.messages = to_plain(messages)
        results = [json.loads(message.text) for message in messages if message.role == "tool"]
        if broken := next((one["error"] for one in results if "error" in one and not one["data"]), None):
            raise SkillvisorError(broken["code"], broken["message"], broken["fix"])
        return "".join(one["data"]["stdout"] for one in results)

    steps = [step for part in block.parts for step in part.workflow]
    calls = [
        Call("run_script", {"skill": lab.skills[step.skill].digest, "script": step.script, "args": step.args})
        for step in steps
    ]
    return ScriptedModel([calls, answer], WORKFLOW)


def _judge(kept: Trajectory, block: Block, contract: OutputContract, folder: str, names: Mapping[str, str]) -> None:
    """From the log and the task's own patterns. Nothing that a model or a skill says of itself counts."""
    kept.contract, kept.answer, kept.stop_reason = contract, contract.output, contract.stop_reason
    if contract.stop_reason not in _OWN_FAULTS:
        kept.error, kept.error_message = contract.stop_reason, kept.error_message or " ".join(contract.uncertainties)
        return
    kept.loaded = [names[digest] for digest in contract.skill_digests]
    kept.tool_calls = sum(len(message["calls"]) for message in kept.messages)
    kept.searches += sum(action.tool == _SEARCH.name for action in contract.tool_actions)
    kept.violations = sum(action.outcome == "denied" for action in contract.tool_actions)
    expected = {path for part in block.parts for path in part.writes}
    kept.unauthorised_effects = sum(effect.resource not in expected for effect in contract.side_effects)
    kept.passed = all(_passes(part, kept.answer, folder) for part in block.parts)
    kept.applied = all(
        _all_match(part.applied, kept.answer) if part.applied else _passes(part, kept.answer, folder)
        for part in block.parts
    )


def _passes(task: Task, answer: str, folder: str) -> bool:
    is_right = _all_match(task.passes, answer) and not any(_all_match([one], answer) for one in task.forbids)
    return is_right and all(_all_match([pattern], _written(folder, path)) for path, pattern in task.writes.items())


def _all_match(patterns: Sequence[str], said: str) -> bool:
    return all(re.search(pattern, said, re.MULTILINE) for pattern in patterns)


def _written(folder: str, path: str) -> str:
    place = os.path.join(folder, *path.split("/"))
    try:
        return (read_text(place) or "") if os.path.realpath(place) == place else ""
    except SkillvisorError:
        return ""


def _follows_a_failure(messages: Sequence[Message]) -> bool:
    for message in reversed(messages):
        if message.role != "tool":
            break
        result: Any = json.loads(message.text) if message.text.startswith("{") else {}
        if "error" in result:
            return True
    return False
