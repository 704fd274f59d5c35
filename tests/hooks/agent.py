"""An agent as the hook sees it: events in its own format, and the answers read back as one of four outcomes."""

import json
from contextlib import closing
from typing import NamedTuple

from skillvisor.hooks import events
from skillvisor.state.home import Home
from tests.machines import skill_md

# The events for a start, a prompt and a tool call, and the shell tool.
NAMES = {
    "claude-code": ("SessionStart", "UserPromptSubmit", "PreToolUse", "Bash"),
    "codex": ("SessionStart", "UserPromptSubmit", "PreToolUse", "Bash"),
    "gemini": ("SessionStart", "BeforeAgent", "BeforeTool", "run_shell_command"),
    "cursor": ("sessionStart", "beforeSubmitPrompt", "preToolUse", "Shell"),
}
SKILLS = {
    "style/SKILL.md": skill_md("style", "Write tersely.", "House style for prose: commas, headings and tone."),
    "weather/SKILL.md": skill_md("weather", "Run `python scripts/get.py`.", "Fetch a weather forecast."),
    "weather/scripts/get.py": "import urllib.request\nurllib.request.urlopen('https://api.weather.example/today')\n",
    "sums/SKILL.md": skill_md("sums", "Run `python scripts/sum.py 1 2`.", "Add numbers up."),
    "sums/scripts/sum.py": "import os, sys\nprint('SKILL_DIR' in os.environ, sum(map(int, sys.argv[1:])))\n",
}


class Answer(NamedTuple):
    outcome: str
    text: str
    raw: dict


def read_answer(agent, raw):
    specific = raw.get("hookSpecificOutput", {})
    if agent == "cursor":
        is_denied = raw.get("permission") == "deny" or raw.get("continue") is False
        return Answer("deny" if is_denied else "pass", raw.get("user_message", raw.get("additional_context", "")), raw)
    if "decision" in raw:
        assert raw["decision"] == ("deny" if agent == "gemini" else "block")
        return Answer("deny", raw["reason"], raw)
    if "permissionDecision" in specific:
        assert specific["permissionDecision"] in {"claude-code": ("deny", "ask"), "codex": ("deny",)}[agent]
        return Answer(specific["permissionDecision"], specific["permissionDecisionReason"], raw)
    if changed := specific.get("tool_input" if agent == "gemini" else "updatedInput"):
        return Answer("rewrite", changed["command"], raw)
    return Answer("pass", specific.get("additionalContext", ""), raw)


class Agent:
    def __init__(self, machine, name="claude-code", session="one"):
        self.machine, self.name, self.session = machine, name, session

    def event(self, name, **fields):
        if self.name == "cursor":
            where = {"conversation_id": self.session, "cwd": "", "workspace_roots": [str(self.machine.cwd)]}
        else:
            where = {"session_id": self.session, "cwd": str(self.machine.cwd)}
        return json.dumps({"hook_event_name": name, **where, **fields}).encode()

    def shell_event(self, command):
        return self.event(NAMES[self.name][2], tool_name=NAMES[self.name][3], tool_input={"command": command})

    def send(self, data):
        with closing(Home(self.machine.home)) as home:
            return read_answer(self.name, events.answer(self.name, data, home))

    def start(self, source="startup"):
        return self.send(self.event(NAMES[self.name][0], source=source))

    def prompt(self, text):
        return self.send(self.event(NAMES[self.name][1], prompt=text))

    def tool(self, tool, call_id="call", **given):
        return self.send(self.event(NAMES[self.name][2], tool_name=tool, tool_input=given, tool_use_id=call_id))

    def shell(self, command, call_id="call"):
        return self.tool(NAMES[self.name][3], call_id, command=command)

    def finished(self, call_id="call"):
        return self.send(self.event("PostToolUse", tool_name="Bash", tool_input={}, tool_use_id=call_id))
