"""Follows values through a shell script."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from tree_sitter import Node

from skillvisor.admission.code import commands
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.transfers import address
from skillvisor.admission.code.values import EMPTY, HOLE, UNKNOWN, Value, blend, either, join, named
from skillvisor.admission.code.walker import Budget, Walker, unescape

_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)/(.+)")
_LINE_BREAK = re.compile(rb"(?<!\\)\n")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")


class Shell(Walker):
    def __init__(self, effects: Effects, budget: Budget) -> None:
        super().__init__(effects, budget)
        self.variables: dict[str, Value] = {}
        # What the holes stand for in a command that another language put together.
        self.holes = UNKNOWN
        self._functions: dict[str, Node] = {}
        self._calls: dict[tuple[Node, tuple[Value, ...], Value], Value] = {}
        self._aliases: dict[str, list[Value]] = {}
        self._descriptors: dict[str, Value] = {}
        self._called: set[Node] = set()
        self._arguments: Sequence[Value] = ()

    def walk(self, root: Node, source: bytes) -> Value:
        self.source = source
        output = self.visit(root, EMPTY)
        while uncalled := [body for body in self._functions.values() if body not in self._called]:
            for body in uncalled:
                self._call(body, (), EMPTY)
        self._functions.clear()
        return output

    def visit(self, node: Node, stdin: Value = EMPTY) -> Value:
        handler = _HANDLERS.get(node.type)
        if handler:
            return handler(self, node, stdin)
        outputs = [self.visit(child, stdin) for child in node.named_children]
        return join([output for output in outputs if output.text] or [EMPTY], "\n")

    def _literal(self, text: str) -> Value:
        return Value(text) if text.isascii() else Value(text, self.holes.marks)

    def _word(self, node: Node, stdin: Value) -> Value:
        text = self.text(node)
        return self._literal(re.sub(r"\\(.)", r"\1", text) if "\\" in text else text)

    def _string(self, node: Node, stdin: Value) -> Value:
        """A quoted string or a here-document: the source, with each expansion replaced by its value."""
        source, origin = self.source[node.start_byte : node.end_byte], node.start_byte
        is_quoted = node.type == "string"
        parts, position = [], int(is_quoted)
        for child in node.named_children:
            if not child.type.endswith("_content"):
                # The grammar counts the spaces before an expansion as part of it.
                inner = self.source[child.start_byte : child.end_byte]
                start = child.start_byte - origin + len(inner) - len(inner.lstrip())
                parts += [self._literal(source[position:start].decode(errors="replace")), self.visit(child, stdin)]
                position = child.end_byte - origin
        parts.append(self._literal(source[position : len(source) - is_quoted].decode(errors="replace")))
        value = join([part for part in parts if part.text] or [EMPTY])
        return replace(value, text=re.sub(r'\\([$"`])', r"\1", value.text)) if "\\" in value.text else value

    def _expansion(self, node: Node, stdin: Value) -> Value:
        children = node.named_children
        if not children:
            return UNKNOWN
        name = self.text(children[0]).partition("[")[0]
        if name in ("@", "*"):
            value = replace(blend(self._arguments), items=tuple(self._arguments) or None)
        elif name.isdigit():
            value = (
                self._arguments[int(name) - 1] if len(name) < 4 and 0 < int(name) <= len(self._arguments) else UNKNOWN
            )
        elif name in self.variables:
            value = self.variables[name]
        elif name == "IFS":
            value = Value(" ")
        else:
            self.stand_at(node)
            value = named(name, self.effects.environment(Value(name)) if name.isupper() else UNKNOWN)
        if node.child_count <= 3:
            return value
        others = [self.visit(child) for child in children[1:]]
        is_default = self.text(node.child(2)) in (":-", ":=", "-")
        return either(value, join(others)) if is_default and others else blend((value, *others))

    def _substitution(self, node: Node, stdin: Value) -> Value:
        outputs = [
            self._input(child) if child.type == "file_redirect" else self.visit(child, stdin)
            for child in node.named_children
        ]
        output = join(outputs or [EMPTY], "\n")
        return Value(output.text.strip() or HOLE, output.marks, "pipe" * (node.type == "process_substitution"))

    def _assignment(self, node: Node, stdin: Value) -> Value:
        name, right = self.text(node.child_by_field_name("name")).partition("[")[0], node.child_by_field_name("value")
        value = self.visit(right) if right else EMPTY
        earlier = self.variables.get(name)
        if earlier and self.text(node.child(1)) == "+=":
            value = replace(blend((earlier, value)), items=((earlier.items or ()) + (value.items or ()))[:200] or None)
        elif earlier and self.effects.site.unit.origin == "script":
            # Which branch runs is not known, so the variable may still hold what it held.
            value = replace(value, marks=blend((earlier, Value(HOLE, value.marks))).marks)
        self.variables[name] = named(name, value if value.text else UNKNOWN)
        return EMPTY

    def _array(self, node: Node, stdin: Value) -> Value:
        items = tuple(map(self.visit, node.named_children))
        return replace(blend(items), items=items)

    def _for(self, node: Node, stdin: Value) -> Value:
        name = self.text(node.child_by_field_name("variable"))
        self.variables[name] = named(name, blend(map(self.visit, node.children_by_field_name("value"))))
        body = node.child_by_field_name("body")
        return self.visit(body, stdin) if body else EMPTY

    def _define(self, node: Node, stdin: Value) -> Value:
        name, body = self.text(node.child_by_field_name("name")), node.child_by_field_name("body")
        if (replaced := self._functions.get(name)) and replaced not in self._called:
            self._call(replaced, (), EMPTY)
        if body:
            self._functions[name] = body
        return EMPTY

    def _call(self, body: Node, arguments: Sequence[Value], stdin: Value) -> Value:
        key = body, self.context_for(body, arguments), blend((stdin,))
        if key not in self._calls:
            self._called.add(body)
            self.note_visit(body)
            self._calls[key] = UNKNOWN
            outer, self._arguments = self._arguments, key[1]
            count = self.effects.count
            self.budget.spend(body.end_byte - body.start_byte)
            self._calls[key] = self.visit(body, key[2])
            self.note_call(body, count)
            self._arguments = outer
        return self._calls[key]

    def _pipeline(self, node: Node, stdin: Value) -> Value:
        for stage in node.named_children:
            if stage.type != "comment":
                stdin = self.visit(stage, stdin)
        return stdin

    def _command(self, node: Node, stdin: Value, trailing: Sequence[Node] = ()) -> Value:
        """`trailing` holds the words after a redirection, which the grammar gives to the redirection."""
        words: list[Value] = []
        first, end = node, node.start_byte
        for child in [*node.named_children, *trailing]:
            # After some pipelines the grammar runs the next line into this command.
            if words and _LINE_BREAK.search(self.source, end, child.start_byte):
                self._run(first, words, stdin)
                words, first, stdin = [], child, EMPTY
            kind, end = child.type, child.end_byte
            if kind in _REDIRECTS:
                stdin = either(stdin, self._input(child))
            elif kind == "variable_assignment":
                self.visit(child)
            else:
                word = self.visit(child.child(0) or child if kind == "command_name" else child)
                words += word.items or (word,)
        return self._run(first, words, stdin) if words else EMPTY

    def _run(self, node: Node, words: list[Value], stdin: Value) -> Value:
        self.stand_at(node)
        words = self._aliases.get(words[0].text, words[:1]) + words[1:]
        name = words[0].text
        if name == "alias":
            for alias, _, meaning in (word.text.partition("=") for word in words[1:]):
                self._aliases[alias] = [Value(part) for part in meaning.split()] or [UNKNOWN]
        if name in self._functions:
            return self._call(self._functions[name], words[1:], stdin)
        if name in ("read", "mapfile", "readarray"):
            self.variables.update((word.text, named(word.text, blend((stdin,)))) for word in words[1:])
        elif " " in name.strip() and self.source.startswith(b"$", node.start_byte):
            return self.effects.execute(join(words, " "), "shell")
        return commands.run(self.effects, words, stdin)

    def _input(self, redirect: Node) -> Value:
        """What a redirection feeds to its command."""
        if redirect.type == "herestring_redirect":
            return self.visit(redirect)
        if redirect.type == "heredoc_redirect":
            body = next((child for child in redirect.named_children if child.type == "heredoc_body"), None)
            return self._string(body, EMPTY) if body else EMPTY
        destination = redirect.child_by_field_name("destination")
        if not destination or self._is_output(redirect):
            return EMPTY
        path = self.visit(destination)
        self.stand_at(redirect)
        return path if path.ref == "pipe" else self._socket(path, EMPTY) or self.effects.read(path)

    def _is_output(self, redirect: Node) -> bool:
        return b">" in self.source[redirect.start_byte : redirect.start_byte + 2]

    def _socket(self, path: Value, sent: Value) -> Value | None:
        endpoint = _SOCKET.match(path.text)
        if endpoint and sent.has("shell"):
            self.effects.flag("code.remote-shell")
        return self.effects.connect(address(Value(endpoint[1]), Value(endpoint[2])), sent) if endpoint else None

    def _redirected(self, node: Node, stdin: Value) -> Value:
        redirects = [child for child in node.named_children if child.type in _REDIRECTS]
        # The grammar hangs whatever follows a here-document's marker under it.
        following = [child for one in redirects if one.type == "heredoc_redirect" for child in one.named_children]
        redirects += [child for child in following if child.type == "file_redirect"]
        last, stdin = self._up_to_last(node.child_by_field_name("body"), stdin)
        if last is None and self.effects.is_shown:
            # In a document, a line that starts with `>` is a quotation.
            redirects = [redirect for redirect in redirects if not self._is_output(redirect)]
        stdin = next((fed for fed in map(self._input, reversed(redirects)) if fed != EMPTY), stdin)
        words = [
            word
            for redirect in redirects
            for word in redirect.children_by_field_name("destination")[1:]
            if word.type != "number"
        ]
        if last and last.type == "command":
            output = self._command(last, stdin, words)
        else:
            output = self.visit(last, stdin) if last else EMPTY
        for redirect in filter(self._is_output, redirects):
            output = self._output(node, redirect, output)
        for child in following:
            if not child.type.startswith("heredoc_") and child.type != "file_redirect":
                output = self.visit(child, output)
        return output

    def _up_to_last(self, body: Node | None, stdin: Value) -> tuple[Node | None, Value]:
        """A redirection belongs to the last command of a list or pipeline. Walk the others, and give it its input."""
        while body and body.type in ("list", "pipeline"):
            is_pipeline = body.type == "pipeline"
            *earlier, body = body.named_children
            for statement in earlier:
                output = self.visit(statement, stdin)
                stdin = output if is_pipeline else stdin
        return body, stdin

    def _output(self, statement: Node, redirect: Node, output: Value) -> Value:
        destination = redirect.child_by_field_name("destination")
        if not destination or (destination.type == "number" and self.text(destination) not in self._descriptors):
            return output
        path = self._descriptors.get(self.text(destination)) or self.visit(destination, output)
        if (descriptor := self.text(redirect.child_by_field_name("descriptor"))) > "2":
            self._descriptors[descriptor] = path
        self.stand_at(statement)
        if path.ref != "pipe" and not self._socket(path, output):
            self.effects.write(path, output)
        return output if self.source.startswith(b"2", redirect.start_byte) or output.has("shell") else EMPTY


_HANDLERS: dict[str, Callable[[Shell, Node, Value], Value]] = {
    "comment": lambda *_: EMPTY,
    "word": Shell._word,
    "number": Shell._word,
    "raw_string": lambda self, node, _: self._literal(self.text(node)[1:-1]),
    "ansi_c_string": lambda self, node, _: unescape(self.text(node)[2:-1]),
    "string": Shell._string,
    "concatenation": lambda self, node, _: join([self.visit(child) for child in node.named_children] or [UNKNOWN]),
    "simple_expansion": Shell._expansion,
    "expansion": Shell._expansion,
    "arithmetic_expansion": lambda self, node, _: blend(map(self.visit, node.named_children)),
    "test_command": lambda self, node, _: [*map(self.visit, node.named_children), EMPTY][-1],
    "command_substitution": Shell._substitution,
    "process_substitution": Shell._substitution,
    "variable_assignment": Shell._assignment,
    "array": Shell._array,
    "for_statement": Shell._for,
    "function_definition": Shell._define,
    "pipeline": Shell._pipeline,
    "command": Shell._command,
    "unset_command": lambda self, node, _: commands.run(
        self.effects, [Value(word) for word in self.text(node).split()]
    ),
    "redirected_statement": Shell._redirected,
}
