"""Follows values through Python, JavaScript and TypeScript, whose trees are alike enough to share one walker.

Every branch is taken and every loop runs once. A function of the skill is walked with the arguments of its calls,
and at the end with unknown ones if nothing calls it. Attributes of `self` and `this` are told apart by name alone.
"""

import posixpath
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from tree_sitter import Node

from skillvisor.admission.code import library
from skillvisor.admission.code.bindings import MAX_ITEMS, MEMBERS
from skillvisor.admission.code.calls import Call
from skillvisor.admission.code.effects import Effects, Site
from skillvisor.admission.code.expressions import Expressions
from skillvisor.admission.code.scopes import SELF, Function, Scope
from skillvisor.admission.code.syntax import TooComplex
from skillvisor.admission.code.values import EMPTY, UNKNOWN, Value, blend, either, flat, join
from skillvisor.admission.code.walker import Budget
from skillvisor.admission.tables import each

_MUTATORS = frozenset({"append", "extend", "update", "add", "push", "insert", "set", "write", "writestr", "attach"})
_MAX_CALL_DEPTH = 24


class Interpreter(Expressions):
    def __init__(self, effects: Effects, budget: Budget, find_module: Callable[[str], Scope | None]) -> None:
        super().__init__(effects, budget)
        self._find_module = find_module
        self._returned: list[Value] = []
        self._pending: list[Function] = []
        self._active: list[Function] = []

    def walk(self, root: Node, source: bytes, scope: Scope) -> None:
        outer = self._scope, self.source
        self._scope, self.source = scope, source
        try:
            # JavaScript hoists functions, so a call may come before the definition.
            self._statements(sorted(root.named_children, key=lambda node: node.type != "function_declaration"))
        finally:
            self._scope, self.source = outer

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

    def _class_field(self, node: Node) -> Value:
        name = self._name(node.child_by_field_name("name") or node.child_by_field_name("property"))
        value = self._scope.fields[name] = self._field(node, "value")
        self._note(name, value)
        return UNKNOWN

    def _class(self, node: Node) -> Value:
        outer, self._scope = self._scope, Scope(self._scope, is_class=True)
        self._field(node, "body")
        for name in list(self._scope.put_off):
            self._find(self._scope, name)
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
            given[-1] = replace(blend(rest), items=tuple(map(flat, rest[:MAX_ITEMS])) or None)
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
        if callee_node and callee_node.type in MEMBERS:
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
        result = library.call(self.effects, Call(callee.ref, method, owner, arguments, keywords))
        if result.ref == "connection" and method in ("connect", "open"):
            self._absorb(owner_node, result)
        elif method in _MUTATORS or (method == "read" and arguments) or method.startswith(("set_", "add_")):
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
                result = replace(result, marks=blend((result, self._invoke(argument.target, passed, {}))).marks)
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


_HANDLERS: dict[str, Callable[[Interpreter, Node], Value]] = {
    **each(
        "comment type type_annotation type_arguments interface_declaration type_alias_declaration true false none null "
        "regex pass_statement jsx_text float",
        lambda *_: UNKNOWN,
    ),
    **each("integer number", lambda self, node: Value(self.text(node))),
    **each("identifier shorthand_property_identifier this import", Interpreter._identifier),
    **each("string template_string", Interpreter._string),
    **each("concatenated_string", lambda self, node: join([self.visit(child) for child in node.named_children])),
    **each("list tuple set array expression_list", Interpreter._list),
    **each("dictionary object", Interpreter._mapping),
    **each("binary_operator boolean_operator binary_expression", Interpreter._binary),
    **each("conditional_expression ternary_expression", Interpreter._conditional),
    **each("attribute member_expression", Interpreter._member),
    **each("subscript subscript_expression", Interpreter._item),
    **each("parenthesized_expression await await_expression as_expression non_null_expression", Interpreter._inner),
    **each(
        "assignment augmented_assignment named_expression assignment_expression augmented_assignment_expression "
        "variable_declarator",
        Interpreter._assignment,
    ),
    **each(
        "for_statement for_in_statement for_in_clause",
        lambda self, node: (self._loop if node.child_by_field_name("left") else self._test)(node),
    ),
    **each(
        "list_comprehension set_comprehension dictionary_comprehension generator_expression", Interpreter._comprehension
    ),
    **each("block statement_block", lambda self, node: self._statements(node.named_children)),
    **each("if_statement elif_clause while_statement", Interpreter._branches),
    **each("global_statement nonlocal_statement", Interpreter._share),
    **each("public_field_definition field_definition", Interpreter._class_field),
    **each("sequence_expression", lambda self, node: [self.visit(child) for child in node.named_children][-1]),
    **each("as_pattern", Interpreter._alias),
    **each("return_statement yield yield_expression", Interpreter._return),
    **each(
        "function_definition lambda function_declaration function_expression arrow_function method_definition "
        "generator_function_declaration",
        Interpreter._function,
    ),
    **each("class_definition class_declaration", Interpreter._class),
    **each("call call_expression new_expression", Interpreter._call),
    **each("import_statement import_from_statement", Interpreter._import),
    **each(
        "expression_statement comparison_operator not_operator unary_expression "
        "try_statement assert_statement raise_statement",
        Interpreter._test,
    ),
}
