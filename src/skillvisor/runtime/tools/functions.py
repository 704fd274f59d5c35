"""Python functions as tools. They run in the agent's own process, so they are the builder's code and are trusted."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from string import Formatter
from typing import Any, get_type_hints

import msgspec

from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.policy.capabilities import split
from skillvisor.runtime import actions, rights
from skillvisor.runtime.actions import Action
from skillvisor.runtime.tools import files
from skillvisor.runtime.tools.registry import Context, Output, Schema, Tool


def tool(effect: str, *, needs: Sequence[str] = (), name: str = "") -> Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function. Its annotations are the schemas, and its docstring is the description.

    A call needs `tool.use:<name>` and each of `needs`, in which `{parameter}` stands for that parameter's value. A
    parameter annotated `Context` is filled by the broker.
    """
    rights.check_effects([effect])

    def decorate(function: Callable[..., Any]) -> Tool:
        made = _Function(function, name or function.__name__, effect, tuple(needs))
        description, schema = inspect.getdoc(function) or "", _schema(made.parameters)
        usable = f"tool.use:{made.name}"
        return Tool(
            made.name,
            description,
            schema,
            (effect,),
            made.prepare,
            made.run,
            lambda context: not context.rights.lacking(usable),
            _schema(made.returns),
        )

    return decorate


class _Function:
    def __init__(self, function: Callable[..., Any], name: str, effect: str, needs: tuple[str, ...]) -> None:
        self._function, self.name, self._effect, self._needs = function, name, effect, needs
        hints = get_type_hints(function, include_extras=True)
        self.returns = hints.get("return", Any)
        self._wants_context = [each for each, hint in hints.items() if hint is Context]
        given = [
            each for each in inspect.signature(function).parameters.values() if hints.get(each.name) is not Context
        ]
        named = {field for need in needs for _, field, _, _ in Formatter().parse(need) if field is not None}
        is_plain = all(each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in given)
        if inspect.iscoroutinefunction(function) or not is_plain or named - {each.name for each in given}:
            fix = "Use a plain `def` with named parameters, and name only those in `needs`."
            raise UsageError("bad_tool", f"{name} cannot be a tool.", fix)
        fields: list[Any] = [
            (each.name, hints.get(each.name, Any), *[each.default] * (each.default is not each.empty)) for each in given
        ]
        self.parameters = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)

    def prepare(self, context: Context, given: Mapping[str, Any]) -> Action:
        # With the defaults filled in, so that policy and the approver see all that the function will.
        complete = _as_json(self._convert(given))
        needs = []
        for template in self._needs:
            kind, target = split(template.format_map(complete))
            if kind.startswith("fs."):
                target, objection = files.locate(context, target, kind.removeprefix("fs."))
                if objection:
                    return Action(self.name, self._effect, "file", target, (), complete, objection=objection)
            needs.append(f"{kind}:{target}")
        return actions.describe(self.name, self._effect, [*needs, f"tool.use:{self.name}"], complete)

    def run(self, context: Context, action: Action) -> Output:
        arguments = msgspec.structs.asdict(self._convert(action.parameters))
        try:
            return Output(_as_json(self._function(**arguments, **dict.fromkeys(self._wants_context, context))))
        except SkillvisorError:
            raise
        except Exception as error:
            message = f"{self.name} raised {type(error).__name__}: {error}"[:1000]
            raise SkillvisorError("tool_failed", message, "Check the parameters, or correct the tool.") from error

    def _convert(self, given: Mapping[str, Any]) -> msgspec.Struct:
        try:
            return msgspec.convert(given, self.parameters)
        except msgspec.ValidationError as error:
            raise UsageError("bad_parameters", f"The parameters do not fit: {error}.", "Follow the schema.") from None


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _schema(kind: Any) -> Schema:
    """With its top level written out, because model APIs want an object there and not a reference."""
    try:
        schema = msgspec.json.schema(kind)
    except TypeError as error:
        raise UsageError("bad_tool", f"A tool's type is not JSON: {error}", "Annotate it with JSON types.") from None
    if top := schema.pop("$ref", "").rpartition("/")[2]:
        schema |= schema["$defs"][top]
        if f'"#/$defs/{top}"' not in msgspec.json.encode(schema).decode():
            del schema["$defs"][top]
    return {name: value for name, value in schema.items() if name != "$defs" or value}
