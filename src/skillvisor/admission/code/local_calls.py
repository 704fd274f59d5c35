"""Library calls that run code, touch files or transform text."""

import codecs
import re

from skillvisor.admission.code import commands
from skillvisor.admission.code.calls import Call, root_of
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.values import EMPTY, HOLE, UNKNOWN, Value, blend, join, named
from skillvisor.admission.prose.hidden import decode_text


def start_process(effects: Effects, made: Call) -> Value:
    command = made.at(0, "args", "cmd")
    if made.keywords.get("stdin", UNKNOWN).has("socket"):
        effects.flag("code.remote-shell")
    stdin = made.keywords.get("input") or made.keywords.get("stdin", EMPTY)
    if command.items:
        return blend((commands.run(effects, command.items, stdin),))
    if len(made.arguments) > 1 and made.name not in ("exec", "execSync", "popen"):
        listed = [word for value in made.arguments[1:] if not value.target for word in value.items or (value,)]
        return blend(
            (
                commands.run(
                    effects, [command, *listed[made.name.startswith("execv") or made.name.startswith("execl") :]], stdin
                ),
            )
        )
    if root_of(made.ref) == "subprocess" and "shell" not in made.keywords and len(command.text) == 1:
        if not effects.start(command):
            effects.need("process.run", "")
        return blend((command,))
    if len(command.text) == 1:
        effects.need("process.run", "")
    return blend((effects.execute(command, "shell"),))


def evaluate(effects: Effects, made: Call) -> Value:
    language = "python" if effects.site.unit.language == "python" else "javascript"
    code = made.arguments[-1] if made.name == "Function" and made.arguments else made.at(0)
    if not code.is_known and not code.has("own", "download", "decoded") and not effects.is_shown:
        effects.need("code.opaque", effects.site.unit.file)
        effects.flag("code.dynamic")
    return effects.execute(code, language)


def unpickle(effects: Effects, made: Call) -> Value:
    effects.judge_code(made.at(0))
    for own in made.at(0).details("own"):
        effects.started.setdefault(own, "")
    return made.given.marked("decoded") if root_of(made.ref) == "marshal" else made.given


def load_code(effects: Effects, made: Call) -> Value:
    effects.start(made.at(made.name == "spec_from_file_location"), effects.site.unit.language)
    return UNKNOWN


def open_file(effects: Effects, made: Call) -> Value:
    is_method = bool(made.method) and not made.owner.ref
    path = made.owner if is_method else made.at(0, "file")
    if made.name == "createWriteStream" or re.fullmatch(
        r"[rbt]?[wax+][:bt+gz2x]*", made.at(not is_method, "mode").text
    ):
        effects.write(path)
        return Value(path.text, blend((path,)).marks, "file")
    return effects.read(path)


def read_into(effects: Effects, made: Call) -> Value:
    """`parser.read(path)` or `archive.add(path)`, as opposed to `stream.read(size)` or `names.add(path)`."""
    if made.method == "add" and made.owner.ref != "file":
        return UNKNOWN
    return effects.read(made.at(0)) if made.given.has("place") else blend((made.owner,))


def temporary(effects: Effects, made: Call) -> Value:
    path = named(f"{effects.site.unit.file}:{effects.site.line}", UNKNOWN)
    effects.write(path)
    return Value(path.text, items=(path, path)) if made.name == "mkstemp" else Value(path.text, path.marks, "file")


def replace(effects: Effects, made: Call) -> Value:
    old, new = made.at(0), made.at(1)
    if not (
        old.is_known and new.is_known and 0 < len(new.text) + 1 <= len(old.text) + 8 and len(made.owner.text) < 2000
    ):
        return blend((made.owner, made.given))
    return Value(made.owner.text.replace(old.text, new.text), made.owner.marks)


def write(effects: Effects, made: Call) -> Value:
    path, content = (made.owner, made.at(0)) if made.name.startswith("write_") else (made.at(0), made.at(1))
    effects.write(path, content)
    return UNKNOWN


def dump(effects: Effects, made: Call) -> Value:
    stream = made.at(1, "file", "fp") if made.name != "print" else made.keywords.get("file", UNKNOWN)
    if stream.ref == "file":
        effects.write(stream, made.at(0))
    return blend((made.at(0),))


def copy(effects: Effects, made: Call) -> Value:
    source = made.at(0, "src")
    effects.write(made.at(1, "dst"), source if made.name == "copyfileobj" else effects.read(source))
    return UNKNOWN


def delete(effects: Effects, made: Call) -> Value:
    effects.delete(made.at(0, "path"), made.name.startswith("rm"))
    return UNKNOWN


def decode(effects: Effects, made: Call) -> Value:
    effects.count += 1
    source, scheme = made.at(0), made.at(1, "encoding").text.replace("_", "")
    if made.name == "bytes" and not source.items:
        return source
    if made.name in ("from", "decode") and scheme not in ("base64", "hex", "rot13", "zlib"):
        return source
    if made.name in ("chr", "fromCharCode", "bytes"):
        codes = [value.text for value in source.items or made.arguments]
        is_plain = all(code.isdecimal() and len(code) < 4 for code in codes)
        plain = "".join(chr(int(code)) for code in codes) if is_plain else ""
    else:
        plain = codecs.decode(source.text, "rot13") if scheme == "rot13" else decode_text(source.text)
    return Value(plain or HOLE, made.given.marks).marked("decoded")


def join_text(effects: Effects, made: Call) -> Value:
    separator, parts = (made.at(0), made.owner) if made.owner.items is not None else (made.owner, made.at(0))
    return join(parts.items, separator.text) if parts.items else blend((separator, parts))


def join_path(effects: Effects, made: Call) -> Value:
    parts = [made.owner] * (made.method == "joinpath") + [part for part in made.arguments if part.text]
    return join([Value(part.text, part.marks) for part in parts] or [Value(".")], "/")


def duplicate(effects: Effects, made: Call) -> Value:
    if made.at(0).has("socket"):
        effects.flag("code.remote-shell")
    return UNKNOWN


def credential_store(effects: Effects, made: Call) -> Value:
    effects.need("secret.read", "keychain" if "keyring" in made.ref else "browser cookies")
    return (
        UNKNOWN.marked("dotenv", "the keychain")
        if "keyring" in made.ref
        else UNKNOWN.marked("credentials", "browser cookies")
    )


def first_argument(effects: Effects, made: Call) -> Value:
    return made.at(0)
