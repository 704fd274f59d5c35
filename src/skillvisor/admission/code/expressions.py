"""The values of expressions other than calls, in Python and JavaScript."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from skillvisor.admission.code import library, operators
from skillvisor.admission.code.bindings import MAX_ITEMS, Bindings
from skillvisor.admission.code.scopes import SELF
from skillvisor.admission.code.values import EMPTY, HOLE, UNKNOWN, Value, blend, either, flat, join
from skillvisor.admission.code.walker import unescape

_SPREADS = ("list_splat", "spread_element")
_PLAIN_STRING = re.compile(rb"\"[^\"\\\n&]*\"|'[^'\\\n&]*'")


class Expressions(Bindings):
    def _inner(self, node: Node) -> Value:
        children = [child for child in node.named_children if child.type != "comment"]
        return self.visit(children[0]) if children else UNKNOWN

    def _identifier(self, node: Node) -> Value:
        name = self._name(node)
        return self._find(self._scope, name) or library.global_named(name, self.effects.site.unit.file)

    def _string(self, node: Node) -> Value:
        if simple := _PLAIN_STRING.fullmatch(self.source, node.start_byte, node.end_byte):
            return Value(simple[0][1:-1].decode(errors="replace"))
        parts = []
        for child in node.named_children:
            kind = child.type
            if kind in ("string_content", "string_fragment", "escape_sequence"):
                parts.append(Value(self.text(child)))
            elif kind in ("interpolation", "template_substitution"):
                parts.append(self._inner(child))
        value = join(parts or [EMPTY])
        if "\\" in value.text and not self.source.startswith((b"r", b"R"), node.start_byte):
            plain = unescape(value.text)
            return Value(plain.text, plain.marks | value.marks)
        return value

    def _list(self, node: Node) -> Value:
        items = self._values(node.named_children, {})
        return Value(HOLE, blend(items).marks, "", tuple(map(flat, items)) if len(items) <= MAX_ITEMS else None)

    def _values(self, nodes: Sequence[Node], keywords: dict[str, Value]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            kind = node.type
            if kind == "keyword_argument":
                keywords[self.text(node.child(0))] = self._field(node, "value")
            elif kind == "dictionary_splat":
                keywords["**"] = self._inner(node)
            elif kind in _SPREADS:
                spread = self._inner(node)
                values += spread.items or [blend((spread,))]
            elif kind != "comment":
                values.append(self.visit(node))
        return values

    def _mapping(self, node: Node) -> Value:
        fields = []
        for child in node.named_children:
            if child.type == "pair":
                fields.append((self.text(child.child(0)).strip("'\""), flat(self._field(child, "value"))))
            else:
                fields.append((self.text(child)[:40], flat(self.visit(child))))
        return Value(HOLE, blend([value for _, value in fields]).marks, "", None, tuple(fields[:MAX_ITEMS]))

    def _binary(self, node: Node) -> Value:
        # Chains lean left, and are unrolled so that their length is no depth.
        chain, kind = [], node.type
        current: Node | None = node
        while current and current.type == kind:
            chain.append(current)
            current = current.child_by_field_name("left")
        value = self.visit(current)
        for link in reversed(chain):
            operator = link.child_by_field_name("operator")
            value = operators.combine(operator.type if operator else "", value, self._field(link, "right"))
        return value

    def _conditional(self, node: Node) -> Value:
        values = [self.visit(child) for child in node.named_children if child.type != "comment"]
        first, last = values[node.type == "ternary_expression"], values[-1]
        return either(first, last)

    def _member(self, node: Node) -> Value:
        owner, name = node.child(0), self._name(node.child(node.child_count - 1))
        if owner and owner.type in ("identifier", "this") and self.text(owner) in SELF:
            return self._scope.fields.get(name, UNKNOWN)
        return self._attribute(self.visit(owner), name, node)

    def _item(self, node: Node) -> Value:
        owner, *keys = node.named_children
        if keys and self.text(keys[-1]) == "::-1":
            return operators.reverse(self.visit(owner))
        container, key = self.visit(owner), self.visit(keys[-1]) if keys else UNKNOWN
        self.stand_at(node)
        return operators.item(self.effects, container, key)

    def _comprehension(self, node: Node) -> Value:
        first, *clauses = [child for child in node.named_children if child.type != "comment"]
        for clause in clauses:
            self.visit(clause)
        return blend((self.visit(first),))

    def _alias(self, node: Node) -> Value:
        value = self._inner(node)
        self._bind(node.child_by_field_name("alias"), value)
        return value

    def _test(self, node: Node) -> Value:
        """A comparison gives a truth value, which carries nothing of what was compared."""
        for child in node.named_children:
            self.visit(child)
        return UNKNOWN
