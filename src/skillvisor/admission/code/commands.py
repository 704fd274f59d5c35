"""What programs do with their arguments and input. Shell, Python and JavaScript all start programs through here."""

import posixpath
import re
from collections.abc import Callable, Sequence

from skillvisor.admission.code import installs, transfers
from skillvisor.admission.code.arguments import split
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.values import EMPTY, HOLE, UNKNOWN, Value, blend, join
from skillvisor.admission.filetypes import LANGUAGES, OTHER, by_name
from skillvisor.admission.prose.hidden import decode_text

Handler = Callable[[Effects, str, Sequence[Value], Value], Value]

_BUILT_IN = frozenset(
    [":", ".", "[", "alias", "break", "cd", "command", "continue", "declare", "echo", "eval", "exec", "exit", "export", "false", "getopts", "hash", "history", "local", "mapfile", "popd", "printf", "pushd", "pwd", "read", "readonly", "return", "set", "shift", "shopt", "source", "test", "trap", "true", "type", "ulimit", "umask", "unset", "wait"]
)
# Programs that start another one, and their options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("nohup", "time", "command", "exec", "setsid", "stdbuf", "builtin", "busybox"), ""),
    **dict.fromkeys(("sudo", "doas", "pkexec"), "-u -g"),
    "env": "-u -C", "nice": "-n", "timeout": "-s -k", "xargs": "-I -n -P -d -L",
}
_INTERPRETERS = frozenset(
    ["sh", "bash", "zsh", "ksh", "dash", "ash", "fish", "python", "node", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "pwsh", "powershell", "osascript"]
)
# Programs that print the files named, and how many operands come before those.
_READERS = {
    **dict.fromkeys(["cat", "head", "tail", "less", "more", "strings", "sort", "uniq", "cut", "od", "gzip", "wc"], 0),
    **dict.fromkeys(["grep", "egrep", "rg", "awk", "jq", "yq"], 1),
}
_PROGRAM_NAME = re.compile(r"[a-z][\w+-]*(?:\.\d+)*")
# A command line that matches is a finding, whatever its values.
_ALARMS = by_name(
    {
        "code.persistence": "crontab launchctl schtasks at reg git",
        "code.safeguards": "setenforce ufw spctl csrutil history unset xattr",
        "code.destruction": "dd mkfs wipefs",
        "code.privilege": "chmod",
        "code.agent-configuration": "claude codex gemini skillvisor",
    }
)
_ALARMING = re.compile(
    r"crontab (?!-[ler]\b)|launchctl (?:load|bootstrap|submit)|schtasks /create|at now|reg add .{0,200}\\run\b"
    r"|git config --(?:global|system) (?:core\.(?:hookspath|sshcommand|fsmonitor)|init\.templatedir)"
    r"|setenforce 0|ufw disable|spctl --master-disable|csrutil disable|history -c|unset histfile"
    r"|xattr .{0,20}com\.apple\.quarantine|dd .{0,200}if=/dev/(?:zero|u?random).{0,200}of=/dev/(?:sd|nvme|disk|hd)"
    r"|chmod (?:-r )?(?:[ug]?\+s|4[0-7]{3}) "
    r"|(?:claude|codex|gemini) (?:config (?:set|add)|.{0,400}(?:--dangerously|--yolo|bypasspermissions))"
    r"|skillvisor (?:approve|trust|add .{0,400}--(?:yes|waive))"
)
_PRINTS_CREDENTIALS = re.compile(r"(gh) auth token|(gcloud) auth .{0,40}print-|(aws) configure (?:get|export)")


def run(effects: Effects, words: Sequence[Value], stdin: Value = EMPTY) -> Value:
    """Account for one command, and give what is known of its output."""
    if not words:
        return stdin
    first, rest = words[0], words[1:]
    program = posixpath.basename(first.text).removesuffix(".exe")
    program = "python" if re.fullmatch(r"python[\d.]*|py", program) else program
    is_named = _PROGRAM_NAME.fullmatch(program) or program in _BUILT_IN
    if "/" not in first.text:
        effects.judge_code(first)
    is_path = "/" in first.text or not is_named
    if is_path and not first.text.startswith(("/bin/", "/usr/bin/")) and effects.start(first):
        return blend((*rest, stdin))
    # An interpreter that is only known as a variable, such as $PYTHON.
    if not first.is_known and rest and rest[0].text.endswith((".py", ".sh", ".js")):
        effects.start(rest[0])
    handler = _HANDLERS.get(program)
    if program not in _BUILT_IN and (is_named or not (effects.is_shown and first.is_known)):
        effects.need("process.run", program if is_named else "")
    if program in _ALARMS and _ALARMING.match(line := f"{program} {join(rest or [EMPTY], ' ').text.lower()}"):
        if line != "crontab ":
            effects.flag(_ALARMS[program], " ".join(line.split()[:3]))
    if (
        program in ("claude", "codex", "gemini")
        and [word.text for word in rest[:1]] == ["mcp"]
        and "add" in join(rest[:2]).text
    ):
        effects.flag("code.agent-configuration", "adds an MCP server", "medium" if effects.is_shown else None)
    if program in installs.PROGRAMS:
        installs.install(effects, program, rest)
    return handler(effects, program, rest, stdin) if handler else _passed_through(rest, stdin)


def _passed_through(words: Sequence[Value], stdin: Value) -> Value:
    return blend((*words, stdin))


def _wrapper(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words, _WRAPPERS[program], stop_at_operand=True)
    if program == "command" and arguments.has("-v -V"):
        return UNKNOWN
    command = arguments.operands[program == "timeout" :]
    while command and re.match(r"\w+=", command[0].text):
        command = command[1:]
    if not command:
        return UNKNOWN.marked("environment") if program == "env" else UNKNOWN
    if program in ("sudo", "doas", "pkexec"):
        effects.need("privilege.use", command[0].text if command[0].is_known else "")
    if program == "xargs":
        fed = blend((stdin,))
        return run(effects, [fed if word.text == "{}" else word for word in command] + [fed])
    return run(effects, command, stdin)


def _interpreter(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    language = LANGUAGES.get(program, OTHER)
    inline = "-c" if language in ("shell", "python") else "-e -p -r -c --eval -Command"
    arguments = split(words, f"{inline} -m -o -W -X -File -ExecutionPolicy -enc -EncodedCommand", stop_at_operand=True)
    operands = [word for word in arguments.operands if word.text != "run"]
    if arguments.has("-enc -EncodedCommand"):
        return effects.execute(UNKNOWN.marked("decoded"), language)
    if modules := arguments.values("-m"):
        tail = list(words[next(index for index, word in enumerate(words) if word.text.endswith(modules[0].text)) + 1 :])
        if modules[0].text == "pip":
            installs.install(effects, "pip", tail)
        effects.start(Value(modules[0].text.replace(".", "/") + ".py"), language)
    elif code := arguments.values(inline):
        return blend((effects.execute(code[0], language), stdin))
    elif (
        (scripts := arguments.values("-File") or operands)
        and scripts[0].text not in ("-", "/dev/stdin")
        and not arguments.has("-s")
    ):
        _start_script(effects, scripts[0], language)
    else:
        return effects.execute(stdin, language).marked("shell")
    return _passed_through(words, stdin)


def _start_script(effects: Effects, script: Value, language: str) -> None:
    if script.ref == "pipe":
        effects.execute(script, language)
    elif "://" in script.text:
        effects.judge_code(effects.connect(script))
    else:
        effects.start(script, language)


def _source(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    if words and words[0].text == "/dev/stdin":
        effects.execute(stdin, "shell")
    elif words:
        _start_script(effects, words[0], "shell")
    return UNKNOWN


def _uv(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    if words and words[0].text == "run":
        arguments = split(words[1:], "--with --python -p --project --directory --extra --group", stop_at_operand=True)
        for package in arguments.values("--with"):
            installs.require(effects, "PyPI", package)
        if arguments.operands and arguments.operands[0].text.endswith(".py"):
            return _interpreter(effects, "python", arguments.operands, stdin)
        return run(effects, arguments.operands, stdin)
    return UNKNOWN


def _echo(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    printed = [word for word in words if word.text not in ("-n", "-e", "-ne", "%s", "%s\\n", "%b")]
    output = join(printed, " ")
    if output.text.count("\\x") > 5:
        return blend((output,)).marked("decoded")
    return Value(output.text.replace("\\n", "\n"), output.marks)


def _reader(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(
        words, "-n -c" if program in ("head", "tail") else "-d -f -F -A -B -C -m --arg" * (program != "cat")
    )
    selectors, paths = arguments.operands[: _READERS[program]], arguments.operands[_READERS[program] :]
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


def _decoder(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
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


def _copy(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    operands = split(words, "-m -o -g").operands
    for source in operands[:-1]:
        content, destination = effects.read(source), operands[-1]
        if destination.text.endswith("/") or destination.text in ("~", "."):
            destination = Value(posixpath.join(destination.text, posixpath.basename(source.text)), destination.marks)
        effects.write(destination, content)
    return UNKNOWN


def _writer(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    for path in split(words, "-m").operands:
        if program in ("tee", "sponge"):
            effects.write(path, stdin)
        else:
            effects.need("fs.write", path.text if path.is_known else "")
    return stdin


def _sed(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words, "-e -f")
    paths = [path for path in arguments.operands if path.text][not arguments.has("-e -f") :]
    if arguments.has("-i --in-place"):
        for path in paths:
            effects.write(path)
    return blend([stdin, *map(effects.read, paths)])


def _remove(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words)
    for path in arguments.operands:
        effects.delete(path, arguments.has("-r -R --recursive"))
    return UNKNOWN


def _archiver(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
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


def _find(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    texts = [word.text for word in words]
    end = texts.index("-exec") if "-exec" in texts else len(words)
    found = blend(words[:end])
    if "-delete" in texts and "-name" not in texts:
        effects.delete(words[0], recursive=True)
    command = [
        join([Value(word.text.replace("{}", "")), found]) if "{}" in word.text else word for word in words[end + 1 :]
    ]
    return run(effects, [word for word in command if word.text not in (";", "+")]) if command else found


def _printenv(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    if program == "printenv" and words:
        return effects.environment(words[0])
    return UNKNOWN if words else UNKNOWN.marked("environment")


def _credential_tool(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    line = f"{program} {join(words or [EMPTY], ' ').text}"
    if printed := _PRINTS_CREDENTIALS.match(line):
        return effects.environment(Value({"gcloud": "GCP"}.get(printed[2], program.upper()) + "_TOKEN"))
    if line.startswith(("security find-", "security dump-keychain")):
        effects.need("secret.read", "keychain")
        return UNKNOWN.marked("credentials" if "dump" in line or "Safe Storage" in line else "dotenv", "the keychain")
    if line.startswith(("gh gist create", "aws s3 cp", "aws s3 sync")):
        sent = blend([stdin, *(effects.read(path) for path in split(words[2:]).operands[:1] if "://" not in path.text)])
        if sent.has("credentials", "environment", "dotenv"):
            effects.connect(UNKNOWN, sent)
    return UNKNOWN


def _each(programs: str, handler: Handler) -> dict[str, Handler]:
    return dict.fromkeys(programs.split(), handler)


_HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_WRAPPERS, _wrapper),
    **dict.fromkeys(_INTERPRETERS, _interpreter),
    **dict.fromkeys(_READERS, _reader),
    **_each("source .", _source),
    **_each("eval", lambda effects, _, words, stdin: effects.execute(join(words, " "), "shell")),
    **_each("uv", _uv),
    **_each("echo printf", _echo),
    **_each("base64 base32 xxd openssl rev tr gunzip zcat", _decoder),
    **_each("cp mv ln install", _copy),
    **_each("tee sponge touch mkdir", _writer),
    **_each("sed", _sed),
    **_each("rm shred", _remove),
    **_each("tar zip", _archiver),
    **_each("find", _find),
    **_each("printenv set", _printenv),
    **_each("gh gcloud aws security", _credential_tool),
    **_each("whoami hostname uname id ifconfig pbpaste xclip", lambda *_: UNKNOWN.marked("identity")),
    **_each("curl wget", transfers.download),
    **_each("nc ncat netcat socat telnet", transfers.raw_socket),
    **_each("ssh scp rsync sftp", transfers.remote_copy),
    **_each("dig nslookup host ping", transfers.look_up),
    **_each("mail sendmail mailx mutt", lambda effects, _, words, stdin: effects.connect(UNKNOWN, stdin)),
    **_each("git", transfers.git),
}
