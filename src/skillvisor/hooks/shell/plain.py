"""Everyday command lines, read without the grammar, whose import costs a fifth of a hook call.

It takes words, quotes with nothing to expand, `&&`, `||`, `;`, `|` and redirections. It gives up on anything else, and
a property test holds it to the grammar's reading.
"""

import re

from skillvisor.hooks.shell.script import Command, Script, Word, is_pattern

_PART = r"""[\w@%+=:,./~*?^-]+|'[^']*'|"[^"$`\\]*\""""
_TOKEN = re.compile(rf" *(?:(2>&1|>&2)(?![^ ;|&])|(&&|\|\||[;|])|(2>>?|>>?|<)|((?:{_PART})++)(?![<>]))", re.ASCII)
_RESERVED = frozenset(
    {"case", "coproc", "declare", "do", "done", "elif", "else", "esac", "export", "fi", "for", "function", "if", "in"}
    | {"local", "readonly", "select", "then", "typeset", "unset", "unsetenv", "until", "while"}
)


def read(source: str) -> Script | None:
    # The grammar reads a lone dash before `2>` as part of the redirection.
    if not source.isascii() or ("2>" in source and re.search(r"- +2>", source)):
        return None
    commands: list[Command] = []
    words: list[Word] = []
    redirections: list[Command] = []
    position, end, redirect = 0, len(source.rstrip(" \n")), ""
    while position < end:
        token = _TOKEN.match(source, position)
        if token is None or (not token[4] and (redirect or not words)):
            return None
        position = token.end()
        if token[2]:
            commands += [Command(tuple(words)), *redirections]
            words, redirections = [], []
        elif token[3]:
            redirect = token[3]
        elif token[4] and redirect:
            target = (_word(token),)
            redirections.append(Command(inputs=target) if redirect == "<" else Command(outputs=target))
            redirect = ""
        elif token[4]:
            if token[4][0] == "=" or (not words and (token[4] in _RESERVED or "=" in token[4])):
                return None
            words.append(_word(token))
    return Script((*commands, Command(tuple(words)), *redirections)) if words and not redirect else None


def _word(token: re.Match[str]) -> Word:
    typed = token[4]
    if "'" not in typed and '"' not in typed:
        return Word(typed, *token.span(4), is_pattern(typed))
    parts = re.findall(_PART, typed, re.ASCII)
    text = "".join(part[1:-1] if part[0] in "'\"" else part for part in parts)
    return Word(text, *token.span(4), any(part[0] not in "'\"" and is_pattern(part) for part in parts))
