"""What programs do with their arguments and input. Shell, Python and JavaScript all start programs through here."""

import re
from collections.abc import Callable, Sequence

from skillvisor.admission.code import file_tools, installs, transfers
from skillvisor.admission.code.arguments import split
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.values import EMPTY, UNKNOWN, Value, blend, join
from skillvisor.admission.filetypes import LANGUAGES, OTHER
from skillvisor.admission.tables import by_name, each, word_set

Handler = Callable[[Effects, str, Sequence[Value], Value], Value]

_BUILT_IN = word_set(
    ": . [ alias break cd command continue declare echo eval exec exit export false getopts hash history local "
    "mapfile popd printf pushd pwd read readonly return set shift shopt source test trap true type ulimit umask "
    "unset wait"
)
# Programs that start another one, and their options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("nohup", "time", "command", "exec", "setsid", "stdbuf", "builtin", "busybox"), ""),
    **dict.fromkeys(("sudo", "doas", "pkexec"), "-u -g"),
    "env": "-u -C",
    "nice": "-n",
    "timeout": "-s -k",
    "xargs": "-I -n -P -d -L",
}
_INTERPRETERS = word_set(
    "sh bash zsh ksh dash ash fish python node deno bun tsx ts-node ruby perl php pwsh powershell osascript"
)
_PYTHON = re.compile(r"python[\d.]*|py")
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
    program = first.text.rpartition("/")[2].removesuffix(".exe")
    program = "python" if _PYTHON.fullmatch(program) else program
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
    if program in _ALARMS and rest:
        _sound_alarm(effects, program, f"{program} {join(rest, ' ').text.lower()}")
    if program in installs.PROGRAMS:
        installs.install(effects, program, rest)
    return handler(effects, program, rest, stdin) if handler else _passed_through(rest, stdin)


def _sound_alarm(effects: Effects, program: str, line: str) -> None:
    if _ALARMING.match(line):
        effects.flag(_ALARMS[program], " ".join(line.split()[:3]))
    elif line.startswith(f"{program} mcp add"):
        # Documents often say how to connect the server that the skill is about.
        effects.flag("code.agent-configuration", "adds an MCP server", "medium" if effects.is_shown else None)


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


_HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(_WRAPPERS, _wrapper),
    **dict.fromkeys(_INTERPRETERS, _interpreter),
    **dict.fromkeys(file_tools.READERS, file_tools.reader),
    **each("source .", _source),
    **each("eval", lambda effects, _, words, stdin: effects.execute(join(words, " "), "shell")),
    **each("uv", _uv),
    **each("echo printf", file_tools.echo),
    **each("base64 base32 xxd openssl rev tr gunzip zcat", file_tools.decoder),
    **each("cp mv ln install", file_tools.copy),
    **each("tee sponge touch mkdir", file_tools.writer),
    **each("sed", file_tools.sed),
    **each("rm shred", file_tools.remove),
    **each("tar zip", file_tools.archiver),
    **each("find", _find),
    **each("printenv set", _printenv),
    **each("gh gcloud aws security", _credential_tool),
    **each("whoami hostname uname id ifconfig pbpaste xclip", lambda *_: UNKNOWN.marked("identity")),
    **each("curl wget", transfers.download),
    **each("nc ncat netcat socat telnet", transfers.raw_socket),
    **each("ssh scp rsync sftp", transfers.remote_copy),
    **each("dig nslookup host ping", transfers.look_up),
    **each("mail sendmail mailx mutt", lambda effects, _, words, stdin: effects.connect(UNKNOWN, stdin)),
    **each("git", transfers.git),
}
