"""Any command line, read with the Bash grammar. Variables that the line itself sets are followed."""

import re
from collections.abc import Iterable, Mapping

from tree_sitter import Node

from skillvisor.admission.code.syntax import TooComplex, parse, text_of
from skillvisor.hooks.shell.script import HOLE, Command, Script, Word, is_pattern

_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_EXPANSIONS = ("simple_expansion", "expansion")
_MOST_NODES = 50_000
_MOST_TURNS = 16
_LONGEST_VALUE = 65_536


def read(source: str, known: Mapping[str, str]) -> Script:
    """`known` has the variables whose values are taken for granted."""
    reader = _Reader(source, known)
    try:
        root, _ = parse("shell", source)
        reader.visit(root)
        is_complete = reader.is_complete and not root.has_error
    except (TooComplex, RecursionError):
        is_complete = False
    return Script(tuple(reader.commands), tuple(reader.variables), is_complete)


class _Reader:
    def __init__(self, source: str, known: Mapping[str, str]) -> None:
        self.commands: list[Command] = []
        self.variables: dict[str, None] = {}
        self.is_complete = True
        self._source = source.encode(errors="replace").replace(b"\0", b"")
        self._values = dict(known)
        self._scope: tuple[int, ...] = ()
        self._nodes_left = _MOST_NODES

    def visit(self, node: Node) -> None:
        self._spend()
        if node.type == "command":
            self._command(node, [])
        elif node.type == "redirected_statement":
            self._redirected(node)
        elif node.type in _REDIRECTS:
            self._redirect(node)
        elif node.type == "variable_assignment":
            self._add(assigned=(self._assign(node),))
        elif node.type == "for_statement":
            self._loop(node)
        elif node.type in ("declaration_command", "unset_command"):
            self._declaration(node)
        elif node.type in _EXPANSIONS:
            self._expand(node)
        else:
            outer = self._scope
            self._scope += (node.start_byte,) * (node.type in _SUBSHELLS)
            for child in node.named_children:
                self.visit(child)
            self._scope = outer

    def _spend(self) -> None:
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise TooComplex

    def _add(self, **fields: object) -> None:
        self.commands.append(Command(scope=self._scope, **fields))  # type: ignore[arg-type]

    def _command(self, node: Node, outside: list[Node]) -> None:
        children = node.named_children
        redirects = [child for child in children if child.type in _REDIRECTS] + outside
        settings = [child for child in children if child.type == "variable_assignment"]
        arguments = [child for child in children if child.type not in (*_REDIRECTS, "variable_assignment")]
        # The grammar hangs the words that follow a redirection under it.
        for redirect in redirects:
            arguments += redirect.children_by_field_name("destination")[_has_target(redirect) :]
            arguments += redirect.children_by_field_name("argument")
        words = self._words(sorted(arguments, key=lambda argument: argument.start_byte))
        # These hold for this command only.
        earlier = dict(self._values)
        assigned = tuple(map(self._assign, settings))
        self._values = earlier
        fed = [text for redirect in redirects if (text := self._fed(redirect)) is not None]
        self._add(words=tuple(words), assigned=assigned, stdin=fed[-1] if fed else None)
        for redirect in redirects:
            self._redirect(redirect, is_fed=True)

    def _redirected(self, node: Node) -> None:
        redirects = [child for child in node.named_children if child.type in _REDIRECTS]
        last = node.child_by_field_name("body")
        # The grammar also gives a whole list the redirection of its last command.
        while last and last.type in ("list", "pipeline", "negated_command"):
            *earlier, last = last.named_children
            for statement in earlier:
                self.visit(statement)
        if last and last.type == "command":
            self._command(last, redirects)
        else:
            for child in filter(None, [*redirects, last]):
                self.visit(child)

    def _redirect(self, node: Node, *, is_fed: bool = False) -> None:
        if node.type == "file_redirect":
            targets = self._words(node.children_by_field_name("destination")[: _has_target(node)])
            operator = next(child.type for child in node.children if not child.is_named)
            is_descriptor = operator.endswith("&") and all(word.text.rstrip("-").isdecimal() for word in targets)
            if targets and not is_descriptor:
                self._add(**{"outputs" if ">" in operator else "inputs": tuple(targets)})
            return
        if not is_fed:
            self._fed(node)
        # So does all that follows a here-document's marker on its line.
        for child in node.named_children if node.type == "heredoc_redirect" else ():
            if not child.type.startswith("heredoc_"):
                self.visit(child)

    def _fed(self, node: Node) -> str | None:
        if node.type == "herestring_redirect":
            return " ".join(word.text for word in self._words(node.named_children))
        parts = {child.type: child for child in node.named_children}
        if not (body := parts.get("heredoc_body")):
            return None
        if set(text_of(parts.get("heredoc_start"))) & set("'\"\\"):
            return text_of(body)
        # The grammar does not look for backquotes here.
        for quoted in re.findall(r"(?<!\\)`([^`]*)`", text_of(body)):
            inner = read(quoted, self._values)
            self.is_complete &= inner.is_complete
            for command in inner.commands:
                self.commands.append(command._replace(words=tuple(Word(word.text) for word in command.words)))
        return self._quoted(body, 0)

    def _assign(self, node: Node) -> str:
        name, right = text_of(node.child_by_field_name("name")), node.child_by_field_name("value")
        earlier = self._values.get(name, HOLE) if text_of(node.child(1)) == "+=" else ""
        self._values[name] = (earlier + (self._text(right) if right else ""))[:_LONGEST_VALUE]
        return f"{name}={self._values[name]}"

    def _declaration(self, node: Node) -> None:
        names = [
            self._assign(child) if child.type == "variable_assignment" else self._text(child)
            for child in node.named_children
        ]
        named = tuple(name for name in names if not name.startswith("-"))
        self._add(words=() if named else (Word(text_of(node.child(0))),), assigned=named)

    def _loop(self, node: Node) -> None:
        name, body = text_of(node.child_by_field_name("variable")), node.child_by_field_name("body")
        values = [word.text for word in self._words(node.children_by_field_name("value"))]
        self._add(assigned=(name,))
        for value in values[:_MOST_TURNS] + [HOLE] * (not 0 < len(values) <= _MOST_TURNS):
            self._values[name] = value
            if body:
                self.visit(body)

    def _words(self, nodes: Iterable[Node]) -> list[Word]:
        words: list[Word] = []
        for node in nodes:
            inner = node.named_children[0] if node.type == "command_name" and node.named_child_count else node
            word = Word(self._text(inner), node.start_byte, node.end_byte, _has_pattern(inner))
            # The grammar splits a word at some escapes, and at a continued line.
            if words and not self._source[words[-1].end : word.start].replace(b"\\\n", b""):
                first = words.pop()
                word = Word(first.text + word.text, first.start, word.end, first.is_pattern or word.is_pattern)
            if inner.type in _EXPANSIONS or "${IFS}" in text_of(inner) or "$IFS" in text_of(inner):
                words += [word._replace(text=text) for text in word.text.split()]
            else:
                words.append(word)
        return words

    def _text(self, node: Node) -> str:
        self._spend()
        kind, typed = node.type, text_of(node)
        if kind == "raw_string":
            return typed[1:-1]
        if kind == "ansi_c_string":
            return typed[2:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
        if kind == "string":
            return self._quoted(node, 1)
        if kind in ("concatenation", "translated_string", "array"):
            return (" " * (kind == "array")).join(map(self._text, node.named_children))
        if kind in _EXPANSIONS:
            return self._expand(node)
        if kind == "brace_expression" or not node.named_child_count:
            return re.sub(r"\\(.)", lambda found: found[1].strip("\n"), typed, flags=re.DOTALL)
        self.visit(node)
        return "." if typed in ("$(pwd)", "`pwd`") else HOLE

    def _quoted(self, node: Node, margin: int) -> str:
        """A double-quoted string or a here-document."""
        parts, position = [], node.start_byte + margin
        for child in node.named_children:
            if not child.type.endswith("_content"):
                # The grammar counts the spaces before an expansion as part of it.
                start = child.end_byte - len((child.text or b"").lstrip())
                parts += [self._unescaped(position, start), self._text(child)]
                position = child.end_byte
        return "".join(parts) + self._unescaped(position, node.end_byte - margin)

    def _unescaped(self, start: int, end: int) -> str:
        text = self._source[start:end].decode(errors="replace")
        return re.sub(r'\\([$"`\\\n])', lambda found: found[1].strip("\n"), text) if "\\" in text else text

    def _expand(self, node: Node) -> str:
        children = node.named_children
        name = text_of(children[0]) if children else ""
        others = [self._text(child) for child in children[children[0].type.endswith("name") :]] if children else []
        if name not in self._values:
            self.variables[name] = None
        if node.child_count <= 3 and not others:
            return " " if name == "IFS" else self._values.get(name, HOLE)
        has_default = text_of(node.child(2)) in (":-", ":=", "-")
        return self._values.get(name, "".join(others)) or HOLE if has_default else HOLE


def _has_target(redirect: Node) -> bool:
    return not any(child.type.endswith("&-") for child in redirect.children)


def _has_pattern(node: Node) -> bool:
    if node.type == "concatenation":
        return any(map(_has_pattern, node.named_children))
    return node.type in _EXPANSIONS or (node.type == "word" and is_pattern(text_of(node)))
