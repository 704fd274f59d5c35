import json
import time

import pytest

from skillvisor.delivery.workspace import Workspace
from skillvisor.runtime import workloads
from skillvisor.runtime.broker import Broker
from skillvisor.runtime.kit import Grant, ScriptedModel, Task, execute_with_skill
from skillvisor.runtime.tools import builtin
from skillvisor.state.home import Home
from tests.machines import skill_md, write_files
from tests.runtime.provider import listening

EVERYTHING = ("read", "write", "publish", "approve")


class Desk:
    """A machine with a clock that the test moves, and short ways to approve a skill and to run an agent."""

    def __init__(self, machine):
        self.machine, self.project, self.ahead = machine, machine.cwd, 0
        self.system = machine.root / "etc"
        self.home = Home(machine.home, clock=lambda: time.time() + self.ahead, system_folder=str(self.system))

    def workspace(self, **options):
        return Workspace(self.home, self.project, **options)

    def configure(self, text):
        self.machine.configure({"config.toml": text})

    def policy(self, text):
        self.machine.configure({"policy.cedar": text})

    def skill(self, *capabilities, name="helper", files=None, body="Help the user."):
        folder = write_files(self.machine.atskills / name, {"SKILL.md": skill_md(name, body), **(files or {})})
        self.machine.add(folder, *(f"--allow={each}" for each in capabilities), *self.machine.waivers(folder))
        return name

    def workload(self, *capabilities, effects=EVERYTHING, task=Task(), **limits):  # noqa: B008
        return workloads.issue(self.workspace(), task, Grant(capabilities, effects, **limits))

    def broker(self, *capabilities, tools=(), **options):
        return Broker(self.workspace(), self.workload(*capabilities, **options), (*builtin.TOOLS, *tools))

    def run(self, steps, skill=(), task="Do it.", **options):
        """The contract, and what the model was told of each call."""
        model = self.model = ScriptedModel(steps)
        contract = execute_with_skill(self.workspace(), task, skill, model, **options)
        said = [message.text for message in model.seen if message.role == "tool"]
        return contract, [json.loads(text) if text.startswith("{") else text for text in said]

    def log(self):
        return self.machine.cli("log", "--json").out


class Listener:
    """Records what reaches it, and echoes the request's Authorization header."""

    def __init__(self):
        self.requests = []
        self.reply = lambda request: (200, {"saw": request.headers.get("Authorization")})

    def answer(self, request):
        self.requests.append(request)
        return self.reply(request)

    @property
    def host(self):
        return self.url.removeprefix("http://")


@pytest.fixture
def desk(machine):
    made = Desk(machine)
    yield made
    made.home.close()


@pytest.fixture
def api():
    made = Listener()
    with listening(made.answer) as made.url:
        yield made


@pytest.fixture
def stranger():
    made = Listener()
    with listening(made.answer) as made.url:
        yield made
