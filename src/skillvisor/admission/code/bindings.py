"""Statements and the names that they set, in Python and JavaScript."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence

from tree_sitter import Node

from skillvisor.admission.code import library, operators
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.relevance import Relevance
from skillvisor.admission.code.scopes import SELF, Function, Scope
from skillvisor.admission.code.values import UNKNOWN, Value, blend, either, flat, named
from skillvisor.admission.code.walker import Budget, Walker

_NAMES = ("identifier", "shorthand_property_identifier_pattern")
MEMBERS = ("attribute", "member_expression")
_ITEMS = ("subscript", "subscript_expression")
_SIMPLE_STATEMENTS = frozenset(
    {"expression_statement", "lexical_declaration", "variable_declaration", "raise_statement"}
)
_BRANCHES = frozenset(
    {"block", "statement_block", "elif_clause", "else_clause", "if_statement", "expression_statement"}
)
_TARGETS = re.compile(rb"(?:const |let |var )?([\w$]*(?:, [\w$]+)*)")
# In JavaScript, then in Python.
_SETS_LOCAL = (re.compile(rb"(?:const|let|var) [\w$]+ *[=:]"), re.compile(rb"\w+(?:, \w+)* *[:=]"))
_PLAIN_CALL = re.compile(rb"print\(|console\.|[\"']")
MAX_ITEMS = 64


class Bindings(Walker, ABC):
    def __init__(self, effects: Effects, budget: Budget) -> None:
        super().__init__(effects, budget)
        self._scope = Scope()
        self._relevance = Relevance(library.TRIGGERS)

    @abstractmethod
    def visit(self, node: Node | None) -> Value: ...

    @abstractmethod
    def _call_back(self, result: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value: ...

    def _statements(self, statements: Sequence[Node]) -> Value:
        source, matters = self.source, self._relevance.matters
        for statement in statements:
            kind = statement.type
            if kind == "comment":
                continue
            if kind not in _SIMPLE_STATEMENTS or matters(source[statement.start_byte : statement.end_byte]):
                self.visit(statement)
            elif kind != "raise_statement":
                self._put_off(statement)
        return UNKNOWN

    def _put_off(self, statement: Node) -> None:
        """A statement that can have no effect is walked only if a later one asks for a name that it changes."""
        text = self.source[statement.start_byte : statement.end_byte]
        names = [name.decode() for name in _TARGETS.match(text)[1].replace(b",", b" ").split()]  # type: ignore[index]
        scope = self._scope
        if (_SETS_LOCAL[self.effects.site.unit.language == "python"].match(text) and not scope.shared) or (
            names and names[0] in scope
        ):
            if b"=>" not in text and b"lambda" not in text:
                waiting = [statement]
                for name in names:
                    scope.put_off.setdefault(name, []).append((waiting, self.source))
                return
        elif _PLAIN_CALL.match(text) or (names and (found := self._find(scope, names[0])) is not None and found.ref):
            return
        self.visit(statement)

    def _find(self, scope: Scope, name: str) -> Value | None:
        owner: Scope | None = scope
        while owner:
            if name in owner.put_off:
                outer = self._scope, self.source
                for waiting, self.source in owner.put_off.pop(name):
                    self._scope = owner
                    self.visit(waiting.pop() if waiting else None)
                self._scope, self.source = outer
            if value := owner.names.get(name):
                return value
            owner = owner.parent
        return None

    def _branches(self, node: Node) -> Value:
        for child in node.named_children:
            if child.type in _BRANCHES or self._relevance.matters(self.source[child.start_byte : child.end_byte]):
                self.visit(child)
        return UNKNOWN

    def _is_local(self, name: str) -> bool:
        return self.effects.site.unit.language == "python" and name not in self._scope.shared

    def _share(self, node: Node) -> Value:
        self._scope.shared |= {self._name(name) for name in node.named_children}
        return UNKNOWN

    def _note(self, name: str, value: Value) -> None:
        if isinstance(value.target, Function):
            self._relevance.define(name, value.target.text)
        elif isinstance(value.target, Scope) or library.may_act(value):
            self._relevance.add(name)

    def _field(self, node: Node, name: str) -> Value:
        return self.visit(node.child_by_field_name(name))

    def _attribute(self, owner: Value, name: str, node: Node) -> Value:
        if isinstance(owner.target, Scope):
            return self._find(owner.target, name) or owner.target.fields.get(name, UNKNOWN)
        if owner.marks:
            self.stand_at(node)
        return operators.attribute(self.effects, owner, name)

    def _assignment(self, node: Node) -> Value:
        left = node.child_by_field_name("left") or node.child_by_field_name("name")
        value = self.visit(node.child_by_field_name("right") or node.child_by_field_name("value"))
        if node.type.startswith("augmented"):
            value = operators.combine("+", self.visit(left), value)
        self._bind(left, value, declares=node.type == "variable_declarator")
        return value

    def _bind(self, target: Node | None, value: Value, declares: bool = False) -> None:
        if target is None:
            return
        kind = target.type
        if kind in _NAMES:
            name = self._name(target)
            if name in self._scope.put_off:
                self._find(self._scope, name)
            self._note(name, value)
            self._scope.assign(name, named(name, value), declares or self._is_local(name))
        elif kind in MEMBERS and self.text(target.child(0)) in SELF:
            name = self._name(target.child(target.child_count - 1))
            self._note(name, value)
            self._scope.fields[name] = either(named(name, value), self._scope.fields.get(name, UNKNOWN))
        elif kind in MEMBERS or kind in _ITEMS:
            if value.target and kind in MEMBERS:
                self._scope.fields[name := self._name(target.child(target.child_count - 1))] = value
                self._note(name, value)
            if isinstance(value.target, Function) and (source := self.visit(target.child(0))).marks:
                self._call_back(source, [value], {})
            self._absorb(target.child(0), blend((value,)))
        elif kind == "object_pattern":
            for part in target.named_children:
                key = part.child(0) if part.named_child_count else part
                member = self._attribute(value, self._name(key), part)
                self._bind(part.child_by_field_name("value") or key, member, declares)
        else:
            parts = target.named_children
            items = value.items if value.items and len(value.items) == len(parts) else None
            for position, part in enumerate(parts):
                whole = value if len(parts) == 1 else blend((value,))
                self._bind(part, items[position] if items else whole, declares)

    def _absorb(self, container: Node | None, added: Value, items: Sequence[Value] = ()) -> None:
        """Something was put into `container`, so whatever holds that now carries its marks."""
        while container and container.type in MEMBERS + _ITEMS and self.text(container.child(0)) not in SELF:
            container = container.child(0)
        if container and container.type in _NAMES + MEMBERS and (added.marks or items):
            held = self.visit(container)
            if isinstance(held.target, Scope | Function) or (
                held.ref and "(" not in held.ref and held.ref != "connection"
            ):
                return
            grown = (*held.items, *map(flat, items))[:MAX_ITEMS] if held.items is not None else None
            changed = Value(held.text, blend((held, added)).marks, held.ref, grown)
            self._note(
                self._name(container.child(container.child_count - 1) if container.child_count else container), changed
            )
            if container.type in _NAMES:
                self._scope.assign(self._name(container), changed, False)
            elif self.text(container.child(0)) in SELF:
                self._scope.fields[self._name(container.child(container.child_count - 1))] = changed

    def _loop(self, node: Node) -> Value:
        self._bind(node.child_by_field_name("left"), blend((self._field(node, "right"),)), declares=True)
        self._field(node, "body")
        return self._field(node, "alternative")

    def _name(self, node: Node | None) -> str:
        name = self.text(node)
        # Python reads full-width and mathematical letters in a name as plain ones.
        return name if name.isascii() else unicodedata.normalize("NFKC", name)
