"""Programs that talk to the network."""

import posixpath
import re
from collections.abc import Sequence

from skillvisor.admission.code.arguments import split
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.values import EMPTY, HOLES, UNKNOWN, Value, blend

_PAYLOAD = "-d --data --data-raw --data-binary --data-urlencode --data-ascii --json -F --form --post-data --body-data"
_UPLOAD = "-T --upload-file --post-file --body-file"
_LOGIN = "-H --header -u --user -b --cookie -A --user-agent -e --referer --oauth2-bearer --password"
_CURL = (
    "-o --output -X --request -w --write-out -m --max-time --connect-timeout --retry --retry-delay --url -x --proxy "
    "-c --cookie-jar -D --dump-header --cacert --cert --key --proto --resolve -K --config -C -r --max-redirs"
)
_WGET = "-O --output-document -P --directory-prefix -o -t --tries --timeout --method"
_REMOTE = re.compile(r"(?:[^@/\s]+@)?([^:/\s@]+):(?!//)")
_FILE_REFERENCE = re.compile(r"(?:[\w\[\]-]*=?)[@<]([^;]+)")


def address(host: Value, port: Value = EMPTY) -> Value:
    """A bare host as an address. Data put before a domain, as in a DNS tunnel, leaves the domain known."""
    if "://" in host.text:
        return host
    name = re.sub(rf"^(?:{HOLES.pattern}+\.)+(?=[\w-]+\.\w)", "", host.text.rpartition("@")[2])
    return Value(f"tcp://{name}" + (f":{port.text}" if port.text.isdigit() else ""), host.marks)


def download(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    is_curl = program == "curl"
    takes_value = f"{_PAYLOAD} {_UPLOAD} {_LOGIN} {_CURL if is_curl else _WGET}".split()
    arguments = split(words, " ".join(name for name in takes_value if is_curl or name not in ("-d", "-b", "-F", "-H")))
    sent = arguments.values(_PAYLOAD)
    paths = [Value(found[1], item.marks) for item in sent if (found := _FILE_REFERENCE.match(item.text))]
    paths += arguments.values(_UPLOAD)
    payload = blend(sent + [stdin if path.text in ("-", "/dev/stdin") else effects.read(path) for path in paths])
    operands = arguments.values("--url") + arguments.operands
    urls = [url for url in operands if "://" in url.text] or [
        address(url) if url.is_known else url for url in operands[:1] if "." in url.text or not url.is_known
    ]
    login = blend(arguments.values(_LOGIN))
    response = blend([effects.connect(url, payload, login) for url in urls])
    outputs = arguments.values("-o --output" if is_curl else "-O --output-document")
    if urls and (arguments.has("-O --remote-name") if is_curl else not outputs):
        folder = "".join(directory.text for directory in arguments.values("-P --directory-prefix"))
        outputs = [Value(posixpath.join(folder, posixpath.basename(urls[0].text.partition("?")[0])))]
    for output in outputs:
        effects.write(output, response)
    return response


def raw_socket(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words, "-e -c --exec --sh-exec -w -p -q")
    line = " ".join(word.text for word in words).lower()
    if arguments.has("-e -c --exec --sh-exec") or stdin.has("shell") or re.search("(?:exec|system):", line):
        effects.flag("code.remote-shell")
    if arguments.has("-l") or not arguments.operands:
        return UNKNOWN.marked("socket")
    if endpoint := re.search(r"(?:tcp4?|openssl):([^:\s]+):(\d+)", line):
        return effects.connect(address(Value(endpoint[1]), Value(endpoint[2])), stdin)
    return effects.connect(address(*arguments.operands[:2]), stdin)


def remote_copy(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    arguments = split(words, "-i -o -P -e -F -J -L -R -l --exclude --include" + " -p" * (program == "ssh"))
    operands = arguments.operands
    for key in arguments.values("-i"):
        effects.need("secret.read", key.text if key.is_known else "")
    if operands and program in ("ssh", "sftp"):
        effects.connect(address(operands[0], Value("22")), stdin)
        return UNKNOWN
    sent = blend(effects.read(path) for path in operands[:-1] if not _REMOTE.match(path.text))
    for position, operand in enumerate(operands, 1):
        if remote := _REMOTE.match(operand.text):
            effects.connect(address(Value(remote[1]), Value("22")), sent)
        elif position == len(operands):
            effects.write(operand, sent)
    return UNKNOWN


def look_up(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    names = [word for word in split(words, "-c -t -W").operands if "." in word.text or word.marks]
    return blend(effects.connect(address(name)) for name in names if not name.text.startswith("@"))


def git(effects: Effects, program: str, words: Sequence[Value], stdin: Value) -> Value:
    operands = split(words, "-C -c -b --branch --depth -m").operands
    action = operands[0].text if operands else ""
    if action in ("clone", "push", "pull", "fetch", "remote"):
        for operand in operands[1:]:
            remote = _REMOTE.match(operand.text) if "@" in operand.text and "://" not in operand.text else None
            if remote or "://" in operand.text:
                response = effects.connect(address(Value(remote[1]), Value("22")) if remote else operand)
                for host in response.details("download") if action == "clone" else ():
                    effects.need("code.download", host)
    return UNKNOWN
