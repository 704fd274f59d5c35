"""How each agent names its events and wants to be answered.

Claude Code's `allow` would skip its own question to the user, so no objection is said with silence.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

Answer = dict[str, Any]
START, PROMPT, TOOL, DONE = "start", "prompt", "tool", "done"
# How long an agent is told to wait for the hook.
SECONDS = 30


class Dialect(NamedTuple):
    name: str
    events: Mapping[str, str]
    # The most bytes of added context that reach the model whole.
    context_limit: int
    can_ask: bool = False
    can_rewrite: bool = False
    # It takes up a native skill by reading SKILL.md, having no tool for that.
    reads_skills: bool = False
    # Characters that it alters in added context.
    garbles: str = ""

    def no_objection(self, stage: str) -> Answer:
        if self.name != "cursor":
            return {}
        # Cursor counts silence as a failure, and has no other word for having no objection.
        return {"permission": "allow"} if stage == TOOL else {"continue": True} if stage == PROMPT else {}

    def deny(self, stage: str, reason: str) -> Answer:
        if stage in (START, DONE):
            return self.tell(stage, "", reason)
        if self.name == "cursor":
            denial = {"permission": "deny", "agent_message": reason} if stage == TOOL else {"continue": False}
            return denial | {"user_message": reason}
        if self.name == "gemini" or stage == PROMPT:
            return {"decision": "deny" if self.name == "gemini" else "block", "reason": reason}
        return self._specific(stage, permissionDecision="deny", permissionDecisionReason=reason)

    def ask(self, reason: str, arguments: Mapping[str, Any] | None) -> Answer:
        changed = {"updatedInput": arguments} if arguments else {}
        return self._specific(TOOL, permissionDecision="ask", permissionDecisionReason=reason, **changed)

    def rewrite(self, arguments: Mapping[str, Any]) -> Answer:
        return self._specific(TOOL, **{"tool_input" if self.name == "gemini" else "updatedInput": arguments})

    def tell(self, stage: str, context: str, notice: str) -> Answer:
        """`context` is for the model and `notice` for the user."""
        if self.name == "cursor":
            return self.no_objection(stage) | ({"additional_context": context} if context else {})
        answer = self._specific(stage, additionalContext=context) if context else {}
        return answer | ({"systemMessage": notice} if notice else {})

    def _specific(self, stage: str, **fields: object) -> Answer:
        return {"hookSpecificOutput": {"hookEventName": self.events[stage], **fields}}


_CLAUDE_EVENTS = {START: "SessionStart", PROMPT: "UserPromptSubmit", TOOL: "PreToolUse"}
_DIALECTS = (
    Dialect("claude-code", _CLAUDE_EVENTS | {DONE: "PostToolUse"}, 9_900, can_ask=True, can_rewrite=True),
    # Codex rewrites only along with an `allow`.
    Dialect("codex", _CLAUDE_EVENTS, 9_500, reads_skills=True),
    Dialect(
        "gemini", {START: "SessionStart", PROMPT: "BeforeAgent", TOOL: "BeforeTool"}, 100_000, False, True, False, "<>"
    ),
    Dialect(
        "cursor", {START: "sessionStart", PROMPT: "beforeSubmitPrompt", TOOL: "preToolUse"}, 9_900, reads_skills=True
    ),
)
DIALECTS = {dialect.name: dialect for dialect in _DIALECTS}
