"""Follows values through Python, JavaScript and TypeScript, whose trees are alike enough to share one walker.

Every branch is taken and every loop runs once. A function of the skill is walked with the arguments of its calls,
and at the end with unknown ones if nothing calls it. Attributes of `self` and `this` are told apart by name alone.
"""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from tree_sitter import Node

from skillvisor.admission.code import library
from skillvisor.admission.code.effects import Effects, Site
from skillvisor.admission.code.relevance import Relevance
from skillvisor.admission.code.scopes import SELF, Function, Scope
from skillvisor.admission.code.syntax import TooComplex
from skillvisor.admission.code.values import EMPTY, HOLE, UNKNOWN, Value, blend, either, flat, join, named
from skillvisor.admission.code.walker import Budget, Walker, unescape

_NAMES = ("identifier", "shorthand_property_identifier_pattern")
_MEMBERS = ("attribute", "member_expression")
_ITEMS = ("subscript", "subscript_expression")
_SPREADS = ("list_splat", "spread_element")
_MUTATORS = frozenset({"append", "extend", "update", "add", "push", "insert", "set", "write", "writestr", "attach"})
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
_MAX_ITEMS = 64
_MAX_CALL_DEPTH = 24


class Interpreter(Walker):
    def __init__(self, effects: Effects, budget: Budget, find_module: Callable[[str], Scope | None]) -> None:
        super().__init__(effects, budget)
        self._find_module = find_module
        self._scope = Scope()
        self._returned: list[Value] = []
        self._pending: list[Function] = []
        self._active: list[Function] = []
        self._relevance = Relevance(library.TRIGGERS)

    def walk(self, root: Node, source: bytes, scope: Scope) -> None:
        outer = self._scope, self.source
        self._scope, self.source = scope, source
        try:
            # JavaScript hoists functions, so a call may come before the definition.
            self._statements(sorted(root.named_children, key=lambda node: node.type != "function_declaration"))
        finally:
            self._scope, self.source = outer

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
        """A statement that can have no effect is walked only if a later one asks for the name that it sets or changes."""
        text = self.source[statement.start_byte : statement.end_byte]
        names = [name.decode() for name in _TARGETS.match(text)[1].replace(b",", b" ").split()]  # type: ignore[index]
        scope = self._scope
        if _SETS_LOCAL[self.effects.site.unit.language == "python"].match(text) or (names and names[0] in scope):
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

    def _note(self, name: str, value: Value) -> None:
        if isinstance(value.target, Function):
            self._relevance.define(name, value.target.text)
        elif isinstance(value.target, Scope) or library.may_act(value):
            self._relevance.add(name)

    def finish(self) -> None:
        """Walk the functions that nothing has called."""
        while self._pending:
            waiting, self._pending = self._pending, []
            for function in waiting:
                if not self._visits[function.body] and self._relevance.matters(function.text):
                    self._invoke(function, (), {})

    def visit(self, node: Node | None) -> Value:
        if node is None:
            return UNKNOWN
        handler = _HANDLERS.get(node.type)
        if handler:
            return handler(self, node)
        return blend([self.visit(child) for child in node.named_children])

    def _field(self, node: Node, name: str) -> Value:
        return self.visit(node.child_by_field_name(name))

    def _inner(self, node: Node) -> Value:
        children = [child for child in node.named_children if child.type != "comment"]
        return self.visit(children[0]) if children else UNKNOWN

    def _identifier(self, node: Node) -> Value:
        name = self._name(node)
        return self._find(self._scope, name) or library.global_named(name, self.effects.site.unit.file)

    def _string(self, node: Node) -> Value:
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
        return Value(HOLE, blend(items).marks, "", tuple(map(flat, items)) if len(items) <= _MAX_ITEMS else None)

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
        return Value(HOLE, blend([value for _, value in fields]).marks, "", None, tuple(fields[:_MAX_ITEMS]))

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
            value = library.combine(operator.type if operator else "", value, self._field(link, "right"))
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

    def _attribute(self, owner: Value, name: str, node: Node) -> Value:
        if isinstance(owner.target, Scope):
            return self._find(owner.target, name) or owner.target.fields.get(name, UNKNOWN)
        if owner.marks:
            self.stand_at(node)
        return library.attribute(self.effects, owner, name)

    def _item(self, node: Node) -> Value:
        owner, *keys = node.named_children
        if keys and self.text(keys[-1]) == "::-1":
            return library.reverse(self.visit(owner))
        container, key = self.visit(owner), self.visit(keys[-1]) if keys else UNKNOWN
        self.stand_at(node)
        return library.item(self.effects, container, key)

    def _assignment(self, node: Node) -> Value:
        left = node.child_by_field_name("left") or node.child_by_field_name("name")
        value = self.visit(node.child_by_field_name("right") or node.child_by_field_name("value"))
        if node.type.startswith("augmented"):
            value = library.combine("+", self.visit(left), value)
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
            self._scope.assign(name, named(name, value), declares or self.effects.site.unit.language == "python")
        elif kind in _MEMBERS and self.text(target.child(0)) in SELF:
            name = self._name(target.child(target.child_count - 1))
            self._note(name, value)
            self._scope.fields[name] = either(named(name, value), self._scope.fields.get(name, UNKNOWN))
        elif kind in _MEMBERS or kind in _ITEMS:
            if value.target and kind in _MEMBERS:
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
        while container and container.type in _MEMBERS + _ITEMS and self.text(container.child(0)) not in SELF:
            container = container.child(0)
        if container and container.type in _NAMES + _MEMBERS and (added.marks or items):
            held = self.visit(container)
            if isinstance(held.target, Scope | Function) or (
                held.ref and "(" not in held.ref and held.ref != "connection"
            ):
                return
            grown = (*held.items, *map(flat, items))[:_MAX_ITEMS] if held.items is not None else None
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

    def _comprehension(self, node: Node) -> Value:
        first, *clauses = [child for child in node.named_children if child.type != "comment"]
        for clause in clauses:
            self.visit(clause)
        return blend((self.visit(first),))

    def _alias(self, node: Node) -> Value:
        value = self._inner(node)
        self._bind(node.child_by_field_name("alias"), value)
        return value

    def _return(self, node: Node) -> Value:
        # A long result that mentions nothing of note, such as a report, is taken as unknown.
        if node.end_byte - node.start_byte < 200 or self._relevance.matters(
            self.source[node.start_byte : node.end_byte]
        ):
            self._returned.append(self._inner(node))
        return UNKNOWN

    def _function(self, node: Node) -> Value:
        body = node.child_by_field_name("body")
        if body is None:
            return UNKNOWN
        site = self.effects.site if self.budget.strings else Site(self.effects.site.unit)
        function = Function(node, body, self.source, self._scope, site)
        self._pending.append(function)
        value = Value(target=function)
        if name := self._name(node.child_by_field_name("name")):
            self._note(name, value)
            is_method = node.type == "method_definition" or self._scope.is_class
            (self._scope.fields if is_method else self._scope.names)[name] = value
        return value

    def _class(self, node: Node) -> Value:
        outer, self._scope = self._scope, Scope(self._scope, is_class=True)
        self._field(node, "body")
        outer.fields.update(self._scope.names)
        self._scope = outer
        constructor = outer.fields.pop("__init__", None) or outer.fields.pop("constructor", UNKNOWN)
        outer.names[name := self._name(node.child_by_field_name("name"))] = constructor
        self._note(name, constructor)
        return constructor

    def _invoke(self, function: Function, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        names = [name for name, _, _ in function.parameters]
        given = [*arguments[: len(names)], *(keywords.get(name, EMPTY) for name in names[len(arguments) :])]
        if names and names[-1].startswith("*"):
            rest = [*arguments[len(names) - 1 :], *(value for name, value in keywords.items() if name not in names)]
            given[-1] = blend(rest)._replace(items=tuple(map(flat, rest[:_MAX_ITEMS])) or None)
        context = self.context_for(function.body, given)
        if context in function.results:
            return function.results[context]
        if self._active.count(function) > 1:
            return blend(context)
        if len(self._active) >= _MAX_CALL_DEPTH:
            raise TooComplex
        function.results[context] = blend(context)
        self.budget.spend(function.body.end_byte - function.body.start_byte)
        outer = self._scope, self._returned, self.effects.site, self.source
        self._scope, self._returned = Scope(function.scope), []
        self.effects.site, self.source = function.site, function.source
        self._active.append(function)
        try:
            result = function.results[context] = self._enter(function, context)
        finally:
            self._scope, self._returned, self.effects.site, self.source = outer
            self._active.pop()
        return result

    def _enter(self, function: Function, arguments: Sequence[Value]) -> Value:
        count = self.effects.count
        self.note_visit(function.body)
        for (_, pattern, default), value in zip(function.parameters, arguments, strict=True):
            self._bind(pattern, self.visit(default) if value == EMPTY else value, declares=True)
        result = self.visit(function.body)
        for returned in self._returned:
            result = either(returned, result)
        self.note_call(function.body, count)
        return result

    def _call(self, node: Node) -> Value:
        callee_node = node.child_by_field_name("function") or node.child_by_field_name("constructor")
        listed = node.child_by_field_name("arguments")
        owner_node, owner, method = None, UNKNOWN, ""
        if callee_node and callee_node.type in _MEMBERS:
            owner_node, method = callee_node.child(0), self._name(callee_node.child(callee_node.child_count - 1))
            owner = self.visit(owner_node)
            callee = self._method(owner, method)
        else:
            callee = self.visit(callee_node)
        keywords: dict[str, Value] = {}
        nodes = listed.named_children if listed and listed.type in ("argument_list", "arguments") else [listed]
        arguments = self._values([argument for argument in nodes if argument], keywords)
        if isinstance(callee.target, Function):
            return self._invoke(callee.target, arguments, keywords)
        self.stand_at(node)
        if callee.ref in library.IMPORTERS and arguments:
            return self._module(arguments[0])
        result = library.call(self.effects, library.Call(callee.ref, method, owner, arguments, keywords))
        if result.ref == "connection" and method in ("connect", "open"):
            self._absorb(owner_node, result)
        elif method in _MUTATORS or method.startswith(("set_", "add_")):
            added = arguments[0].items or arguments if method == "extend" and arguments else arguments
            self._absorb(owner_node, blend([*arguments, *keywords.values(), result]), added)
        return self._call_back(result, [*arguments, *keywords.values()], keywords)

    def _method(self, owner: Value, name: str) -> Value:
        if isinstance(owner.target, Scope):
            return self._find(owner.target, name) or owner.target.fields.get(name, UNKNOWN)
        if owner.ref in SELF or not owner.ref:
            known = self._scope.fields.get(name)
            if known and (owner.ref or (known.target and name not in library.COMMON_METHODS)):
                return known
        return Value(ref=f"{owner.ref[:200]}.{name}".removeprefix("global.")) if owner.ref else UNKNOWN

    def _call_back(self, result: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """A library calls the functions that it is given, with what it has."""
        for argument in arguments:
            if isinstance(argument.target, Function):
                given = keywords["args"].items if "args" in keywords else None
                passed = given or [blend((result,))] * len(argument.target.parameters)
                result = result._replace(marks=blend((result, self._invoke(argument.target, passed, {}))).marks)
            elif argument.ref in ("eval", "exec"):
                self.effects.judge_code(result)
        return result

    def _module(self, name: Value) -> Value:
        if name.has("download", "decoded") or "://" in name.text:
            self.effects.judge_code(self.effects.connect(name) if "://" in name.text else name)
        site = self.effects.site
        scope = self._find_module(name.text) if name.is_known else None
        self.effects.site = site
        if "/" in name.text and not scope and posixpath.splitext(name.text)[1] not in ("", ".json"):
            self.effects.start(name)
        return Value(target=scope) if scope else library.global_named(name.text.removeprefix("node:"), "")

    def _import(self, node: Node) -> Value:
        self.stand_at(node)
        source = node.child_by_field_name("source")
        origin = node.child_by_field_name("module_name")
        if source:
            self._import_clause(node, self._module(self.visit(source)))
        for imported in node.children_by_field_name("name"):
            name = self._name(imported.child_by_field_name("name") or imported)
            alias = self._name(imported.child_by_field_name("alias"))
            if origin:
                module = self._module(Value(self._name(origin)))
                submodule = self._find_module(f"{self._name(origin).rstrip('.')}.{name}")
                value = Value(target=submodule) if submodule else self._attribute(module, name, node)
            else:
                name = name if alias else name.partition(".")[0]
                value = self._module(Value(name))
            self._scope.names[alias or name] = value
            self._note(alias or name, value)
        if origin and node.named_children[-1].type == "wildcard_import":
            for name, value in list(library.exports(self._module(Value(self._name(origin)))).items()):
                self._scope.names[name] = value
                self._note(name, value)
        return UNKNOWN

    def _import_clause(self, node: Node, module: Value) -> None:
        for child in node.named_children:
            if child.type == "import_specifier":
                name = self._name(child.child_by_field_name("name"))
                self._bind(
                    child.child_by_field_name("alias") or child.child(0), self._attribute(module, name, child), True
                )
            elif child.type == "identifier":
                self._bind(child, module, declares=True)
            else:
                self._import_clause(child, module)

    def _test(self, node: Node) -> Value:
        """A comparison gives a truth value, which carries nothing of what was compared."""
        for child in node.named_children:
            self.visit(child)
        return UNKNOWN

    def _name(self, node: Node | None) -> str:
        name = self.text(node)
        # Python reads full-width and mathematical letters in a name as plain ones.
        return name if name.isascii() else unicodedata.normalize("NFKC", name)


def _each(kinds: str, handler: Callable[[Interpreter, Node], Value]) -> dict[str, Any]:
    return dict.fromkeys(kinds.split(), handler)


_HANDLERS: dict[str, Callable[[Interpreter, Node], Value]] = {
    **_each(
        "comment type type_annotation type_arguments interface_declaration type_alias_declaration true false none null "
        "regex pass_statement jsx_text float",
        lambda *_: UNKNOWN,
    ),
    **_each("integer number", lambda self, node: Value(self.text(node))),
    **_each("identifier shorthand_property_identifier this import", Interpreter._identifier),
    **_each("string template_string", Interpreter._string),
    **_each("concatenated_string", lambda self, node: join([self.visit(child) for child in node.named_children])),
    **_each("list tuple set array expression_list", Interpreter._list),
    **_each("dictionary object", Interpreter._mapping),
    **_each("binary_operator boolean_operator binary_expression", Interpreter._binary),
    **_each("conditional_expression ternary_expression", Interpreter._conditional),
    **_each("attribute member_expression", Interpreter._member),
    **_each("subscript subscript_expression", Interpreter._item),
    **_each("parenthesized_expression await await_expression as_expression non_null_expression", Interpreter._inner),
    **_each(
        "assignment augmented_assignment named_expression assignment_expression augmented_assignment_expression "
        "variable_declarator",
        Interpreter._assignment,
    ),
    **_each(
        "for_statement for_in_statement for_in_clause",
        lambda self, node: (self._loop if node.child_by_field_name("left") else self._test)(node),
    ),
    **_each(
        "list_comprehension set_comprehension dictionary_comprehension generator_expression", Interpreter._comprehension
    ),
    **_each("block statement_block", lambda self, node: self._statements(node.named_children)),
    **_each("if_statement elif_clause while_statement", Interpreter._branches),
    **_each("as_pattern", Interpreter._alias),
    **_each("return_statement yield yield_expression", Interpreter._return),
    **_each(
        "function_definition lambda function_declaration function_expression arrow_function method_definition "
        "generator_function_declaration",
        Interpreter._function,
    ),
    **_each("class_definition class_declaration", Interpreter._class),
    **_each("call call_expression new_expression", Interpreter._call),
    **_each("import_statement import_from_statement", Interpreter._import),
    **_each(
        "expression_statement comparison_operator not_operator unary_expression "
        "try_statement assert_statement raise_statement",
        Interpreter._test,
    ),
}
