"""Names and functions, as the walker for Python and JavaScript keeps them."""

from functools import cached_property

from tree_sitter import Node

from skillvisor.admission.code.effects import Site
from skillvisor.admission.code.values import Value, blend

SELF = ("self", "this", "cls")


class Scope:
    """`fields` holds the methods and attributes of all classes in a module."""

    __slots__ = ("fields", "is_class", "names", "parent", "put_off", "shared")

    def __init__(self, parent: "Scope | None" = None, is_class: bool = False) -> None:
        self.parent = parent
        self.is_class = is_class
        self.names: dict[str, Value] = {}
        # The statements that set or change a name and have not been walked, each with its source.
        # One that sets several names is shared between them, in a list that is emptied when it is walked.
        self.put_off: dict[str, list[tuple[list[Node], bytes]]] = {}
        # The names declared global or nonlocal.
        self.shared: frozenset[str] = frozenset()
        self.fields: dict[str, Value] = parent.fields if parent else {}

    def __contains__(self, name: str) -> bool:
        return name in self.names or name in self.put_off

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
    def __init__(self, node: Node, body: Node, source: bytes, scope: Scope, site: Site) -> None:
        self._node = node
        self.body = body
        self.source = source
        self.scope = scope
        self.site = site
        self.results: dict[tuple[Value, ...], Value] = {}

    @property
    def text(self) -> bytes:
        return self.source[self._node.start_byte : self._node.end_byte]

    @cached_property
    def parameters(self) -> list[tuple[str, Node, Node | None]]:
        """Each parameter's name, the pattern that it binds, and its default."""
        listed = self._node.child_by_field_name("parameters")
        found = []
        for node in listed.named_children if listed else filter(None, [self._node.child_by_field_name("parameter")]):
            is_wrapped = node.type.endswith("parameter") or node.type == "assignment_pattern"
            pattern = node.child_by_field_name("pattern") or (node.named_children[0] if is_wrapped else node)
            name = self.source[pattern.start_byte : pattern.end_byte].decode(errors="replace").replace("...", "*")
            if node.type not in ("comment", "keyword_separator", "positional_separator") and name not in SELF:
                found.append((name, pattern, node.child_by_field_name("value") or node.child_by_field_name("right")))
        return found
