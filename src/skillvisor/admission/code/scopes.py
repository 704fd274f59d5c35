"""Names and functions, as the walker for Python and JavaScript keeps them."""

from tree_sitter import Node

from skillvisor.admission.code.effects import Site
from skillvisor.admission.code.values import Value, blend


class Scope:
    """`fields` holds the methods and attributes of all classes in a module."""

    __slots__ = ("fields", "is_class", "names", "parent")

    def __init__(self, parent: "Scope | None" = None, is_class: bool = False) -> None:
        self.parent = parent
        self.is_class = is_class
        self.names: dict[str, Value] = {}
        self.fields: dict[str, Value] = parent.fields if parent else {}

    def find(self, name: str) -> Value | None:
        scope: Scope | None = self
        while scope:
            if value := scope.names.get(name):
                return value
            scope = scope.parent
        return None

    def assign(self, name: str, value: Value, is_local: bool) -> None:
        scope: Scope | None = self
        while not is_local and scope and name not in scope.names:
            scope = scope.parent
        names = (scope or self).names
        if earlier := names.get(name):
            # Which branch runs is not known, so the name may still hold what it held.
            marks = blend((earlier, Value(marks=value.marks))).marks
            value = Value(
                value.text, marks, value.ref or earlier.ref * (len(value.text) == 1), value.items, value.target
            )
        names[name] = value


class Function:
    __slots__ = ("body", "parameters", "results", "scope", "site")

    def __init__(self, body: Node, parameters: list[tuple[str, Node, Node | None]], scope: Scope, site: Site) -> None:
        self.body = body
        self.parameters = parameters
        self.scope = scope
        self.site = site
        self.results: dict[tuple[Value, ...], Value] = {}
