"""Notes that outlive a run. A poisoned one would steer every later run, so writing them is a capability of its own."""

import json
from collections.abc import Mapping
from typing import Any

from skillvisor.runtime import actions
from skillvisor.runtime.actions import Action
from skillvisor.runtime.rights import READ, WRITE
from skillvisor.runtime.tools.registry import Context, Output, Tool, parameters, text, with_any
from skillvisor.skill.digest import digest_bytes

_KEY = {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_./-]{0,127}$", "description": "The note's name."}


def _scope(context: Context) -> str:
    """The data class is part of it, so that a confidential task's notes do not reach a hosted model."""
    workload = context.workload
    return json.dumps([workload.owner, workload.project, workload.agent_type, workload.data_class])


def _prepare_remember(context: Context, given: Mapping[str, Any]) -> Action:
    return actions.describe("remember", WRITE, [f"memory.write:{given['key']}"], given)


def _remember(context: Context, action: Action) -> Output:
    db, content = context.workspace.home.db, action.parameters["text"]
    with db.transaction():
        db.query("DELETE FROM memories WHERE scope = ? AND key = ?", _scope(context), action.resource)
        if content:
            db.query("INSERT INTO memories VALUES (?, ?, ?)", _scope(context), action.resource, json.dumps(content))
    return Output({"key": action.resource}, [(f"memory:{action.resource}", digest_bytes(content.encode()))])


def _prepare_recall(context: Context, given: Mapping[str, Any]) -> Action:
    return Action("recall", READ, "memory", given.get("key", "*"), ("tool.use:recall",), given)


def _recall(context: Context, action: Action) -> Output:
    sql = "SELECT key, content FROM memories WHERE scope = ? AND ? IN ('*', key) ORDER BY key"
    notes = {
        key: json.loads(note) for key, note in context.workspace.home.db.query(sql, _scope(context), action.resource)
    }
    value = {"text": notes.get(action.resource)} if "key" in action.parameters else {"keys": list(notes)}
    return Output(value, is_evidence=False)


REMEMBER = Tool(
    "remember",
    "Keep a note for later runs in this project. Empty text forgets it.",
    parameters({"key": _KEY, "text": text("The note.", 16 * 1024)}),
    (WRITE,),
    _prepare_remember,
    _remember,
    with_any("memory.write"),
)
RECALL = Tool(
    "recall",
    "Read a note from an earlier run, or without a key list the notes.",
    parameters({}, {"key": _KEY}),
    (READ,),
    _prepare_recall,
    _recall,
    lambda context: not context.rights.lacking("tool.use:recall"),
)
