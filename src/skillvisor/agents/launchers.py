"""Slash commands, in each agent's own format. A launcher only asks for the skill, so SKILL.md is never rewritten."""

import json
import os
from shlex import quote

from skillvisor.skill.digest import SKILL_FILE

_CODEX_POLICY = b"policy:\n  allow_implicit_invocation: false\n"


def launcher(agent: str, folder: str, name: str, reference: str) -> tuple[str, dict[str, bytes]]:
    """The path and files of the command `name`. It holds none of the skill's own text, which agents would expand."""
    summary = f"Use the skill {name}, through Skillvisor"
    request = (
        f"Load the skill {reference} with the tool `load_skill`, or else by running"
        f" `skillvisor load {quote(reference)}`, and follow it. If it is refused, stop and give the reason.\n"
    )
    if agent == "gemini":
        prompt = json.dumps(request + "\n{{args}}", ensure_ascii=False)
        return os.path.join(folder, f"{name}.toml"), {"": f'description = "{summary}"\nprompt = {prompt}\n'.encode()}
    fields = f"description: {summary}\n" + "disable-model-invocation: true\n" * (agent != "opencode")
    if agent in ("claude-code", "opencode"):
        return os.path.join(folder, f"{name}.md"), {"": f"---\n{fields}---\n{request}\n$ARGUMENTS\n".encode()}
    text = f'---\nname: "{name}"\n{fields}---\n{request}'
    return os.path.join(folder, name), {SKILL_FILE: text.encode(), "agents/openai.yaml": _CODEX_POLICY}
