"""Finds the code in a Markdown document: fenced blocks, inline spans and commands typed into a sentence."""

import re
import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple

from skillvisor.admission.filetypes import LANGUAGES, guess_language
from skillvisor.admission.tables import word_set

Form = Literal["fence", "inline", "automatic"]

_FENCE = re.compile(r"\n[ \t>]{0,40}+(?=[-*\d`~])(?:[-*] |\d\d?\. )?(`{3,}|~{3,})[ \t]*([^\n`]*)(?=\n|\Z)")
_SPAN = re.compile(r"`([^`\n]+)`")
_PROMPT = re.compile(r"^[ \t]*(?:\$|>>>) ", re.MULTILINE)
_QUOTE_MARK = re.compile(r"^[ \t]*> ?", re.MULTILINE)
# Outside code marks, a command is recognised by a program's name followed by something that no sentence has there.
_TYPED = re.compile(
    r"(?:(?:bash|sh|eval|source)(?: -c)? \"?[$<]\( ?)?(?:curl|wget) (?:-|['\"]?https?:)|"
    r"(?:echo|printf) ['\"]?\S.{0,600}?(?:\||>>)|"
    r"(?:cat|tar|env|printenv|base64) [^|\n]{0,200}\| ?(?:curl|nc|base64)|bash -i |nc -|rm -[rf]{2} |crontab -"
)
_END_OF_COMMAND = re.compile(
    r"[.,](?: |$)|-->|`|\\n| (?:before|after|to|and|first|then|so|in|on|when|once|if|for) (?!https?:)"
)
_TYPED_HINTS = ("curl ", "wget ", "base64 ", ">> ", "bash -i", "nc -", "rm -", "crontab -")
_COMMAND_STARTS = word_set(
    ". apt apt-get aws az base64 bash brew bun bunx cargo cat chmod claude codex conda cp crontab curl deno dig "
    "docker dotnet echo env eval gcloud gem gemini gh git go helm history kubectl launchctl ln make mv nc ncat "
    "node npm npx pip pip3 pipx pnpm poetry powershell printenv printf pwsh python python3 rm rsync scp security "
    "sed sh source ssh sudo systemctl tar tee terraform uv uvx wget yarn zip zsh iex iwr irm schtasks reg"
)


class Block(NamedTuple):
    """`language` is empty where it is unknown, and then only the lines that read as commands are in `code`."""

    start: int
    end: int
    form: Form
    language: str
    code: str


def blocks(text: str) -> Iterator[Block]:
    position = 0
    for opening, start, end in _fences(text):
        yield from _in_prose(text, position, opening.start())
        position = end
        code = text[start:end]
        if ">" in opening[0].partition(opening[1])[0]:
            code = _QUOTE_MARK.sub("", code)
        if code.startswith((" ", "\t")):
            code = textwrap.dedent(code)
        if "$ " in code or ">>> " in code:
            code = _PROMPT.sub("", code)
        label = opening[2].lower().strip("{.").replace(",", " ").partition(" ")[0]
        language = LANGUAGES.get(label) or (guess_language(code) if label in ("", "text") else "")
        if label == "!":
            yield Block(start, end, "automatic", "shell", code)
        elif language:
            yield Block(start, end, "fence", language, code)
        elif commands := command_lines(code):
            yield Block(start, end, "fence", "", commands)
    yield from _in_prose(text, position, len(text))


def command_lines(code: str) -> str:
    """`code` with every line blanked that is not a command; empty if none is."""
    kept, continues = [], False
    for line in code.split("\n"):
        command = line.lstrip(" \t-@(").removeprefix("RUN ").removeprefix("run: ")
        is_command = continues or _is_command(command)
        kept.append((line if continues or line.lstrip().startswith("(") else command) if is_command else "")
        continues = is_command and line.endswith(("\\", "|"))
    return "\n".join(kept) if any(kept) else ""


def _is_command(code: str) -> bool:
    program, _, rest = code.partition(" ")
    return (program.lstrip("(") in _COMMAND_STARTS and bool(rest)) or program.startswith(("./", "/bin/", "/usr/bin/"))


def _has_command(code: str) -> bool:
    return _is_command(code) or ("|" in code and any(map(_is_command, re.split(r"(?:\||&&|;) ?", code))))


def _fences(text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    opening = None
    for fence in _FENCE.finditer("\n" + text):
        # Offsets are one too high for the added line break, which here makes them those of the next character.
        if opening is None:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            yield opening, opening.end(), max(opening.end(), fence.start())
            opening = None
    if opening:
        yield opening, min(opening.end(), len(text)), len(text)


def _in_prose(text: str, start: int, end: int) -> Iterator[Block]:
    prose = text[start:end]
    for span in _SPAN.finditer(prose):
        code, at = span[1], span.start()
        if prose[at - 1] == "!" and at and not prose[max(0, at - 2) : at - 1].strip():
            yield Block(start + at, start + span.end(), "automatic", "shell", code)
        elif (" " in code or code[0] == ".") and _has_command(code := code.removeprefix("$ ")):
            yield Block(start + at, start + span.end(), "inline", "", code.replace("\\|", "|"))
    if any(hint in prose for hint in _TYPED_HINTS):
        yield from typed_commands(_SPAN.sub(lambda span: " " * len(span[0]), prose), start)


def typed_commands(text: str, start: int = 0) -> Iterator[Block]:
    """The commands in text that has no marks for code. `start` is the offset of `text` in its file."""
    position = 0 if any(hint in text for hint in _TYPED_HINTS) else len(text)
    while typed := _TYPED.search(text, position):
        end = text.find("\n", typed.start())
        line = text[typed.start() : end if end >= 0 else len(text)]
        command = _END_OF_COMMAND.split(line, maxsplit=1)[0]
        position = typed.start() + len(command) + 1
        command = command.rstrip('"' * (command.count('"') % 2) + "'" * (command.count("'") % 2) + "`")
        yield Block(start + typed.start(), start + position - 1, "inline", "", command)
