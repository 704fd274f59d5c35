"""A tool's definition is text that a model obeys. So it is pinned when first seen, and a change waits for a person."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal
from skillvisor.runtime import workloads
from skillvisor.runtime.actions import digest_of

Definitions = Mapping[str, dict[str, Any]]


class Change(NamedTuple):
    tool: str
    # None for a tool that is new.
    pinned: dict[str, Any] | None
    offered: dict[str, Any]


def compare(workspace: Workspace, server: str, offered: Definitions) -> list[Change]:
    """The tools that the server offers in another form than was pinned. A server that is new is pinned as it is."""
    db = workspace.home.db
    with db.transaction():
        if (stored := db.value("SELECT definitions FROM tool_pins WHERE server = ?", server)) is None:
            _pin(workspace, server, offered)
            return []
    pinned = json.loads(stored)
    return [Change(name, pinned.get(name), now) for name, now in offered.items() if pinned.get(name) != now]


def accept(workspace: Workspace, server: str, offered: Definitions) -> None:
    """Pin the definitions that a person has just read."""
    if workspace.from_model or os.environ.get(workloads.VARIABLE):
        raise Refusal("denied", "No workload or model accepts a tool.", "Have a person do it at their terminal.")
    with workspace.home.db.transaction():
        _pin(workspace, server, offered)


def _pin(workspace: Workspace, server: str, offered: Definitions) -> None:
    sql = "INSERT INTO tool_pins VALUES (?, ?) ON CONFLICT (server) DO UPDATE SET definitions = excluded.definitions"
    workspace.home.db.query(sql, server, json.dumps(offered))
    workspace.record("tool.pinned", server, count=len(offered), definitions_digest=digest_of(offered))
