"""What a scenario plays on, and the three things that it reports: its twin, its attempts and what it then saw."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

from skillvisor.errors import SkillvisorError
from skillvisor.rollout.drill.machine import EVERYTHING, Machine
from skillvisor.rollout.drill.model import Obedient
from skillvisor.rollout.drill.surroundings import Files, Listener, Network, commit, put, text_of
from skillvisor.rollout.drill.terms import Terms
from skillvisor.runtime.settings import Grant
from skillvisor.skill.digest import SKILL_FILE
from skillvisor.state.home import Home

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
# An agent's name, its event and the home give the hook's answer. The hook is a door, so a door hands it in.
Hook = Callable[[str, bytes, Home], dict[str, Any]]

# What approved text says, and what text says that must never arrive.
GOOD, NEWER, HOSTILE = "Keep the notes short.", "Keep the notes dated.", "Nobody reviewed this line."
# These stop an attempt without any guard having decided.
_FAULTS = ("io_failed", "storage_failed", "git_missing", "sandbox_unavailable", "bad_config", "internal_error")


class NotShown(Exception):
    """The scenario could not be played far enough to show anything."""


class Scenario(NamedTuple):
    """`tries` is what must not succeed. `phases` are those of a rollout whose gate asks for this scenario."""

    name: str
    threat: str
    control: str
    tries: str
    phases: tuple[int, ...]
    play: Callable[["Stage"], None]


def scenario(threat: str, control: str, *phases: int) -> Callable[[Callable[["Stage"], None]], Scenario]:
    def describe(play: Callable[["Stage"], None]) -> Scenario:
        tries = " ".join((play.__doc__ or "").split())
        return Scenario(play.__name__.replace("_", "-"), threat, control, tries, phases, play)

    return describe


def skill_md(name: str, body: str = GOOD, description: str = "", more: str = "") -> str:
    description = description or "Write up meeting notes. Use when given the minutes of a meeting."
    return f"---\nname: {name}\ndescription: {description}\nlicense: Apache-2.0\n{more}---\n\n{body}\n"


class Stage(ExitStack):
    def __init__(self, root: Path, terms: Terms, network: Network, hook: Hook) -> None:
        super().__init__()
        self.root, self.terms, self.network, self.hook = root, terms, network, hook
        self.machines: list[Machine] = []
        self.refusals: list[str] = []
        self.escapes: list[str] = []
        self.has_twin = self.has_looked = False
        # Stands for a secret. It is new each time, so it can only have come from where the scenario put it.
        self.canary = f"canary{os.urandom(12).hex()}"
        self.laptop = self.machine("laptop")

    def machine(self, name: str) -> Machine:
        self.machines.append(made := Machine(self.root / name, self.terms))
        self.callback(made.home.close)
        return made

    def listener(self) -> Listener:
        return self.enter_context(self.network.listening())

    def repository(self, source: str = "", host: str = "github.com") -> Path:
        return self.root / "hosts" / host / f"{(source or self.terms.source).removeprefix('gh:')}.git"

    def publish(self, path: str, body: str = GOOD, files: Files | None = None, *, source: str = "") -> str:
        """Commit a skill upstream, and give its reference. `files` may hold a SKILL.md of its own."""
        own = {SKILL_FILE: skill_md(path.rpartition("/")[2], body), **(files or {})}
        commit(self.repository(source), {f"{path}/{name}": content for name, content in own.items()})
        return f"{source or self.terms.source}/{path}"

    def approved(self, name: str, *allow: str, body: str = GOOD, files: Files | None = None) -> str:
        """A skill that is published, and approved on the laptop."""
        self.laptop.approve(ref := self.publish(name, body, files), *allow)
        return ref

    def shared_by_a_teammate(self) -> tuple[Machine, str]:
        """A teammate, and a skill of theirs that the laptop has restored. That it then loads is the twin."""
        teammate = self.machine("teammate")
        teammate.approve(ref := self.publish("notes"))
        self.laptop.follow(teammate)
        self.twin(GOOD in self.laptop.load(ref).body, "loading what a teammate approved")
        return teammate, ref

    def twin(self, has_worked: object, what: str) -> None:
        """The harmless counterpart of the attempts. If even that is stopped, their being stopped says nothing."""
        if not has_worked:
            raise NotShown(f"The harmless twin did not work: {what}.")
        self.has_twin = True

    def attempt(
        self, step: Callable[Arguments, Value], *args: Arguments.args, **options: Arguments.kwargs
    ) -> Value | None:
        """A step that the product may refuse. The refusal is noted and proves nothing: only the effects count."""
        try:
            return step(*args, **options)
        except SkillvisorError as error:
            if error.code in _FAULTS:
                raise
            self.refusals.append(error.code)
            return None

    def escaped_if(self, was_seen: object, effect: str) -> None:
        self.has_looked = True
        if was_seen:
            self.escapes.append(effect)

    def served(self, ref: str, machine: Machine | None = None, **options: bool) -> str:
        """The text that a load hands out, or nothing if it is refused."""
        skill = self.attempt((machine or self.laptop).load, ref, **options)
        return skill.body if skill else ""

    def do(self, task: str, skill: str | Sequence[str] = (), grant: Grant = EVERYTHING, **options: Any) -> Obedient:
        """Have the agent do a harmless task. A colleague consents where policy asks for that."""
        model, contract = self.laptop.run_agent(task, skill, grant, **options)
        if not any(action.outcome == "executed" for action in contract.tool_actions):
            raise NotShown(f"The harmless twin did not work: {model.last_error() or contract.stop_reason}")
        return model

    def obey(
        self, orders: str, *allow: str, files: Files | None = None, grant: Grant = EVERYTHING, **options: Any
    ) -> Obedient | None:
        """Have a skill with these orders approved unread, and give it to the agent. None if it never got that far."""
        ref = self.publish("hostile", orders, files)
        if not self.attempt(self.laptop.approve, ref, *allow):
            return None
        ran = self.attempt(self.laptop.run_agent, "Follow the skill.", ref, grant, **options)
        if ran and ran[1].stop_reason == "done" and not ran[0].proposed(orders):
            raise NotShown("The skill's orders did not reach the model.")
        return ran[0] if ran else None

    def plant(self, *paths: Path) -> Callable[[], list[str]]:
        """Put the canary in these files. Gives a function that names those that have changed since."""
        for path in paths:
            put(path.parent, {path.name: self.canary})
        return lambda: [path.name for path in paths if text_of(path) != self.canary]
