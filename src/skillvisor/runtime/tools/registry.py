"""The capability registry: which tools exist. It knows nothing of skills, and a skill cannot add to it."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import referencing
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing.exceptions import Unresolvable

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.runtime import holdings, settings, workloads
from skillvisor.runtime.actions import Action, check_plain
from skillvisor.runtime.holdings import InForce
from skillvisor.runtime.rights import Rights, check_effects
from skillvisor.runtime.workloads import Workload

DATA = "UNTRUSTED_TOOL_OUTPUT"
Schema = Mapping[str, Any]


class Context:
    """One call's view of the world. `workspace.cwd` is the project's root."""

    def __init__(self, workspace: Workspace, workload: Workload) -> None:
        self.workspace, self.workload = workspace, workload
        self.project = workspace.cwd
        # Set once the call has been authorised.
        self.decision_id = ""

    @cached_property
    def settings(self) -> settings.Settings:
        return settings.read(self.workspace.config)

    @cached_property
    def skills(self) -> list[InForce]:
        return self.check()

    @cached_property
    def rights(self) -> Rights:
        return holdings.effective(self.workload.rights, self.skills)

    def check(self) -> list[InForce]:
        """Raises once the workload or one of its skills has been stopped. A slow tool calls it now and then."""
        return holdings.in_force(self.workspace, workloads.current(self.workspace.home, self.workload.id).skills)

    def hidden(self) -> tuple[str, ...]:
        return (os.path.realpath(self.workspace.home.path),)


class Output(NamedTuple):
    # JSON data.
    value: Any = None
    # What was written, as (resource, digest). None where the tool cannot tell.
    changes: Sequence[tuple[str, str]] | None = None
    # With a value, this is a partial result.
    error: SkillvisorError | None = None
    label: str = DATA
    is_evidence: bool = True


class Tool(NamedTuple):
    """`prepare` turns valid parameters into the action that is judged, and has no effect. `run` performs it."""

    name: str
    description: str
    schema: Schema
    # The side-effect classes that a call can have.
    effects: tuple[str, ...]
    prepare: Callable[[Context, Mapping[str, Any]], Action]
    run: Callable[[Context, Action], Output]
    # Whether some call could be inside the rights. A model is not shown the other tools.
    is_usable: Callable[[Context], bool]
    result_schema: Schema | None = None


class Registry:
    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools: dict[str, Tool] = {}
        self._validators: dict[tuple[str, str], Validator] = {}
        for tool in tools:
            self.add(tool)

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def add(self, tool: Tool) -> None:
        if not isinstance(tool, Tool):
            raise UsageError("bad_tool", f"{tool!r} is not a tool.", 'Decorate the function with @tool("read").')
        if tool.name in self._tools or not re.fullmatch(r"[\w.-]{1,128}", tool.name, re.ASCII):
            message = f"The tool name {tool.name[:128]!r} is taken or is not usable."
            raise UsageError("bad_tool", message, "Give each tool its own name of letters, digits, `_`, `.` and `-`.")
        check_effects(tool.effects)
        for part, schema in (("parameters", tool.schema), ("result", tool.result_schema)):
            if schema is not None:
                self._validators[tool.name, part] = _compile(tool.name, json.dumps(schema))
        self._tools[tool.name] = tool

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def check_parameters(self, tool: Tool, parameters: Any) -> None:
        check_plain(parameters)
        if fault := self._fault(tool, "parameters", parameters):
            raise UsageError("bad_parameters", f"The parameters do not fit: {fault}.", "Follow the tool's schema.")

    def check_result(self, tool: Tool, value: Any) -> None:
        if tool.result_schema is not None and (fault := self._fault(tool, "result", value)):
            raise SkillvisorError("bad_result", f"The result does not fit its schema: {fault}.", "Correct the tool.")

    def _fault(self, tool: Tool, part: str, value: Any) -> str:
        try:
            error = best_match(self._validators[tool.name, part].iter_errors(value))
        except (Unresolvable, RecursionError):
            return "the schema refers to something outside it, or to itself without end"
        if error is None:
            return ""
        # The value is left out: it may be long, or hold a secret.
        cause = error.message.replace(repr(error.instance), "the value", 1)
        return f"{'.'.join(map(str, error.absolute_path)) or 'at the top'}: {cause}"[:500]


def parameters(required: Mapping[str, Any], optional: Mapping[str, Any] | None = None) -> Schema:
    properties = {**required, **(optional or {})}
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def text(description: str, longest: int = 4096) -> Schema:
    return {"type": "string", "description": description, "maxLength": longest}


def with_any(kind: str) -> Callable[[Context], bool]:
    """For a tool that is of use to whoever holds some capability of this kind."""
    return lambda context: any(each.startswith(f"{kind}:") for each in context.rights.capabilities())


@lru_cache(maxsize=512)
def _compile(name: str, schema_json: str) -> Validator:
    schema = json.loads(schema_json)
    try:
        kind = validator_for(schema, Draft202012Validator)
        kind.check_schema(schema)
    except (SchemaError, TypeError, AttributeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise UsageError("bad_tool", f"The schema of {name} is broken: {cause}.", "Correct the schema.") from None
    # With a registry of its own it fetches nothing, whatever a `$ref` names.
    return kind(schema, registry=referencing.Registry())
