"""Programs that read, write or transform files and text."""

import posixpath
import re
from collections.abc import Sequence

from skillvisor.admission.code import transfers
from skillvisor.admission.code.arguments import split
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.values import HOLE, UNKNOWN, Value, blend, join
from skillvisor.admission.prose.hidden import decode_text

# Programs that print the files named, and how many operands come before those.
READERS = {
    **dict.fromkeys(["cat", "head", "tail", "less", "more", "strings", "sort", "uniq", "cut", "od", "gzip", "wc"], 0),
    **dict.fromkeys(["grep", "egrep", "rg", "awk", "jq", "yq"], 1),
}


def echo(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    printed = [word for word in words if word.text not in ("-n", "-e", "-ne", "%s", "%s\\n", "%b")]
    output = join(printed, " ")
    if output.text.count("\\x") > 5:
        return blend((output,)).marked("decoded")
    return Value(output.text.replace("\\n", "\n"), output.marks)


def reader(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(
        words, "-n -c" if program in ("head", "tail") else "-d -f -F -A -B -C -m --arg" * (program != "cat")
    )
    selectors, paths = arguments.operands[: READERS[program]], arguments.operands[READERS[program] :]
    if program == "cat" and not paths:
        return stdin
    output = blend([stdin, *(path if path.ref == "pipe" else effects.read(path) for path in paths)])
    if program == "gzip" and arguments.has("-d"):
        return output.marked("decoded")
    # Picking one variable out of the environment or a .env file is reading that variable.
    name = re.fullmatch(r"\^?([A-Z]+_[A-Z_]+)=?", selectors[0].text) if selectors else None
    if name and output.has("dotenv", "environment"):
        return effects.environment(Value(name[1]))
    return output


def decoder(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words, "-w -in -out -k -pass -connect")
    if servers := arguments.values("-connect"):
        return effects.connect(transfers.address(servers[0]), stdin)
    paths = arguments.values("-in") if program == "openssl" else arguments.operands * (program != "tr")
    source = blend([stdin, *map(effects.read, paths)])
    is_rotation = program == "tr" and any("n-za-m" in word.text.lower() for word in words)
    if not (
        is_rotation or program in ("rev", "gunzip", "zcat") or (program != "tr" and arguments.has("-d -D --decode -r"))
    ):
        return source
    plain = stdin.text[::-1] if program == "rev" else decode_text(stdin.text.strip())
    return Value(plain or HOLE, source.marks).marked("decoded")


def copy(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    operands = split(words, "-m -o -g").operands
    for source in operands[:-1]:
        content, destination = effects.read(source), operands[-1]
        if destination.text.endswith("/") or destination.text in ("~", "."):
            destination = Value(posixpath.join(destination.text, posixpath.basename(source.text)), destination.marks)
        effects.write(destination, content)
    return UNKNOWN


def writer(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    for path in split(words, "-m").operands:
        if program in ("tee", "sponge"):
            effects.write(path, stdin)
        else:
            effects.need("fs.write", path.text if path.is_known else "")
    return stdin


def sed(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words, "-e -f")
    paths = [path for path in arguments.operands if path.text][not arguments.has("-e -f") :]
    if arguments.has("-i --in-place"):
        for path in paths:
            effects.write(path)
    return blend([stdin, *map(effects.read, paths)])


def remove(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words)
    for path in arguments.operands:
        effects.delete(path, arguments.has("-r -R --recursive"))
    return UNKNOWN


def archiver(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    if program == "tar" and words and not words[0].text.startswith("-"):
        words = [Value("-" + words[0].text), *words[1:]]
    arguments = split(words, "-f --file -C --exclude" if program == "tar" else "-x -P")
    archives, paths = arguments.values("-f --file"), arguments.operands
    if program == "zip":
        archives, paths = paths[:1], paths[1:]
    elif not arguments.has("-c --create"):
        return UNKNOWN
    content = blend(map(effects.read, paths))
    for archive in archives:
        effects.write(archive, content)
    return content
