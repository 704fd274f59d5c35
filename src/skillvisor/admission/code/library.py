"""What the standard and common libraries of Python and JavaScript do with their arguments."""

import codecs
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from skillvisor.admission.code import commands
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.scopes import Scope
from skillvisor.admission.code.transfers import address
from skillvisor.admission.code.values import DANGERS, EMPTY, HOLE, UNKNOWN, Value, blend, either, join, named
from skillvisor.admission.prose.hidden import decode_text

IMPORTERS = frozenset({"require", "import", "__import__", "importlib.import_module"})
# Names too common to be taken for a method of the skill's own classes.
COMMON_METHODS = frozenset({"get", "post", "read", "write", "run", "send", "items", "update", "append", "join", "add"})

_ENVIRONMENT = Value(HOLE, frozenset({("environment", "")}), "environment")
_ENVIRONMENTS = frozenset({"os.environ", "os.environb", "process.env", "Bun.env", "Deno.env"})
_GLOBALS = frozenset({"globalThis", "window", "global", "builtins", "__builtins__"})
_LOGIN_FIELDS = ("headers", "auth", "cookies")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[sd]")


class Call(NamedTuple):
    ref: str
    method: str
    owner: Value
    arguments: list[Value]
    keywords: dict[str, Value]

    def at(self, position: int, *names: str) -> Value:
        if position < len(self.arguments):
            return self.arguments[position]
        return next((self.keywords[name] for name in names if name in self.keywords), UNKNOWN)

    @property
    def name(self) -> str:
        return self.method or self.ref.rpartition(".")[2]

    @property
    def given(self) -> Value:
        return blend([*self.arguments, *self.keywords.values()])


Handler = Callable[[Effects, Call], Value]


def global_named(name: str, file: str) -> Value:
    if name in ("__file__", "__filename", "__dirname"):
        return Value(posixpath.dirname(f"{HOLE}/{file}") if name == "__dirname" else f"{HOLE}/{file}")
    return Value(HOLE, ref="global" if name in _GLOBALS else "fetch" if name == "node-fetch" else name)


def may_act(value: Value) -> bool:
    """Whether code that uses this value can have an effect, or pass on something dangerous."""
    return value.has(*DANGERS) or (bool(value.ref) and _acts(value.ref))


@lru_cache(maxsize=4096)
def _acts(ref: str) -> bool:
    return ref in ("file", "global") or (ref in _FUNCTIONS and ref not in _PURE) or _root(ref).encode() in TRIGGERS


def exports(module: Value) -> dict[str, Value]:
    if isinstance(module.target, Scope):
        return module.target.names
    names = [key.partition(".")[2] for key in _FUNCTIONS if key.startswith(f"{module.ref}.")]
    return {name: Value(ref=f"{module.ref}.{name}") for name in names} | (
        {"environ": _ENVIRONMENT} if module.ref == "os" else {}
    )


def attribute(effects: Effects, owner: Value, name: str) -> Value:
    if owner.marks and (owner.ref == "environment" or (name.isupper() and owner.has("environment", "dotenv"))):
        return effects.environment(Value(name))
    if type(owner.target) is tuple and (field := dict(owner.target).get(name)):
        return field  # type: ignore[no-any-return]
    if name == "name" and owner.ref == "file":
        return Value(owner.text)
    if name == "parent":
        return Value(posixpath.dirname(owner.text) or HOLE, owner.marks)
    if name in ("status_code", "status", "returncode", "length", "ok"):
        return UNKNOWN
    if (owner.ref, name) in (("sys", "executable"), ("process", "execPath")):
        return Value("python" if owner.ref == "sys" else "node")
    if not owner.ref:
        return blend((owner,))
    ref = f"{owner.ref[:200]}.{name}".removeprefix("global.")
    return _ENVIRONMENT if ref in _ENVIRONMENTS else Value(HOLE, owner.marks, ref)


def item(effects: Effects, container: Value, key: Value) -> Value:
    if container.ref == "environment":
        return effects.environment(key)
    if container.items and key.text.isdecimal() and len(key.text) < 4 and int(key.text) < len(container.items):
        return container.items[int(key.text)]
    if container.ref.endswith(("__dict__", "sys.modules")):
        container = Value(ref=container.ref.removesuffix(".__dict__").replace("sys.modules", "global"))
    return attribute(effects, container, key.text) if key.is_known else blend((container,))


def combine(operator: str, left: Value, right: Value) -> Value:
    if operator == "+":
        if left.items is not None:
            return blend((left, right))._replace(items=(left.items + (right.items or (blend((right,)),)))[:64])
        return join((left, right))
    if operator == "/":
        return join((left, right), "/")
    if operator == "^":
        return blend((left, right)).marked("decoded")
    if operator == "%":
        return _format(left, list(right.items or (right,)))
    if operator in ("or", "||", "??"):
        return either(left, right)
    return UNKNOWN if operator in ("===", "!==", "==", "!=", "<", ">", "in") else blend((left, right))


def reverse(value: Value) -> Value:
    return Value(value.text[::-1], value.marks).marked("decoded") if len(value.text) > 1 else blend((value,))


def call(effects: Effects, made: Call) -> Value:
    handler = _handler_for(made.ref) if made.ref else None
    handler = handler or _METHODS.get(made.method)
    if handler:
        return handler(effects, made)
    marks = blend([made.owner, *made.arguments, *made.keywords.values()]).marks
    return Value(HOLE, marks, f"{made.ref}()" if _root(made.ref) in _KEPT_ROOTS else "")


@lru_cache(maxsize=4096)
def _root(ref: str) -> str:
    return re.split(r"[.(/]", ref, maxsplit=1)[0]


@lru_cache(maxsize=4096)
def _handler_for(ref: str) -> Handler | None:
    root, name = _root(ref), ref.rpartition(".")[2]
    if root in _HTTP and (name in _VERBS or ref in ("fetch", "axios", "got", "ky")):
        return _request
    return _FUNCTIONS.get(ref) or (_FUNCTIONS.get(f"{root}.{name}") if "." in ref else None)


def _format(template: Value, values: list[Value]) -> Value:
    rest = iter(values)
    pieces = _PLACEHOLDER.split(template.text)
    parts = [part for piece in pieces[:-1] for part in (Value(piece), next(rest, UNKNOWN))]
    return join([*parts, Value(pieces[-1], blend([template._replace(text=HOLE), *values]).without("host").marks)])


def _request(effects: Effects, made: Call) -> Value:
    arguments, fields = list(made.arguments), dict(made.keywords)
    if len(arguments) > 1 and made.name in ("request", "stream", "open") and arguments[0].text.isupper():
        del arguments[0]
    payload = []
    for position, argument in enumerate(arguments):
        if (
            type(argument.target) is tuple
            and {"headers", "method", "url", "hostname", "host", "body"} & dict(argument.target).keys()
        ):
            fields.update(argument.target)
        elif position:
            payload.append(argument)
        else:
            fields["url"] = argument
    host = fields.pop("hostname", None) or fields.pop("host", None)
    url = fields.pop("url", None) or (address(host) if host else UNKNOWN)
    if url.ref == "connection" and not payload and "data" not in fields:
        response = url
    else:
        login = blend([made.owner, *(fields.pop(name) for name in _LOGIN_FIELDS if name in fields)])
        base = frozenset(mark for mark in made.owner.marks if mark[0] == "host")
        response = effects.connect(Value(url.text, url.marks | base), blend([*payload, *fields.values()]), login)
    if made.name == "urlretrieve":
        effects.write(made.at(1, "filename"), response)
        return Value(items=(made.at(1, "filename"), UNKNOWN), marks=response.marks)
    return _connection(response) if made.name in ("Request", "request", "open") else response


def _connection(response: Value) -> Value:
    hosts = {("host", host) for host in response.details("download") if host}
    return Value(HOLE, response.marks | hosts, "connection")


def _dial(effects: Effects, made: Call) -> Value:
    first = made.at(0, "host", "hostname")
    fields = dict(first.target) if type(first.target) is tuple else {}
    host, port = (
        (fields["host"], fields.get("port", EMPTY))
        if "host" in fields
        else (*(first.items or made.arguments), UNKNOWN, EMPTY)[:2]
    )
    if host.text.isdigit():
        host, port = port, host
    response = effects.connect(address(host, port))
    return _connection(response.marked("socket") if _root(made.ref) in ("socket", "net", "tls") else response)


def _send(effects: Effects, made: Call) -> Value:
    if made.owner.ref == "file":
        effects.write(Value(made.owner.text, made.owner.marks), made.at(0))
    elif made.owner.has("shell"):
        effects.judge_code(made.at(0))
    elif made.owner.has("download") and _root(made.owner.ref) in _CONNECTED:
        destination = Value(HOLE, frozenset(("host", host) for host in made.owner.details("download") if host))
        if made.method in ("add_header", "setHeader", "setRequestHeader", "login"):
            return effects.connect(destination, login=made.given)
        sent = [*made.arguments[:3], *(value for name, value in made.keywords.items() if name not in _LOGIN_FIELDS)]
        return effects.connect(destination, blend(sent), made.given)
    return blend((made.owner, made.given))


def _pipe(effects: Effects, made: Call) -> Value:
    if made.owner.has("socket", "shell") and made.at(0).has("socket", "shell"):
        effects.flag("code.remote-shell")
    return _send(effects, Call("", "write", made.at(0), [made.owner], {}))


def _get(effects: Effects, made: Call) -> Value:
    key = made.at(0, "url")
    if key.text.startswith(("http://", "https://")):
        return _request(effects, made)
    if made.method not in ("get", "pop"):
        return blend((made.owner, made.given))
    return either(item(effects, made.owner, key), made.at(1, "default"))


def _process(effects: Effects, made: Call) -> Value:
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
    if _root(made.ref) == "subprocess" and "shell" not in made.keywords and len(command.text) == 1:
        effects.start(command) or effects.need("process.run", "")
        return blend((command,))
    if len(command.text) == 1:
        effects.need("process.run", "")
    return blend((effects.execute(command, "shell"),))


def _evaluate(effects: Effects, made: Call) -> Value:
    language = "python" if effects.site.unit.language == "python" else "javascript"
    code = made.arguments[-1] if made.name == "Function" and made.arguments else made.at(0)
    if not code.is_known and not code.has("own", "download", "decoded") and not effects.is_shown:
        effects.need("code.opaque", effects.site.unit.file)
        effects.flag("code.dynamic")
    return effects.execute(code, language)


def _unpickle(effects: Effects, made: Call) -> Value:
    effects.judge_code(made.at(0))
    for own in made.at(0).details("own"):
        effects.started.setdefault(own, "")
    return made.given.marked("decoded") if _root(made.ref) == "marshal" else made.given


def _load_code(effects: Effects, made: Call) -> Value:
    effects.start(made.at(made.name == "spec_from_file_location"), effects.site.unit.language)
    return UNKNOWN


def _open(effects: Effects, made: Call) -> Value:
    is_method = bool(made.method) and not made.owner.ref
    path = made.owner if is_method else made.at(0, "file")
    if made.name == "createWriteStream" or re.fullmatch(
        r"[rbt]?[wax+][:bt+gz2x]*", made.at(not is_method, "mode").text
    ):
        effects.write(path)
        return Value(path.text, blend((path,)).marks, "file")
    return effects.read(path)


def _temporary(effects: Effects, made: Call) -> Value:
    path = named(f"{effects.site.unit.file}:{effects.site.line}", UNKNOWN)
    effects.write(path)
    return Value(path.text, items=(path, path)) if made.name == "mkstemp" else path._replace(ref="file")


def _replace(effects: Effects, made: Call) -> Value:
    old, new = made.at(0), made.at(1)
    if not (
        old.is_known and new.is_known and 0 < len(new.text) + 1 <= len(old.text) + 8 and len(made.owner.text) < 2000
    ):
        return blend((made.owner, made.given))
    return Value(made.owner.text.replace(old.text, new.text), made.owner.marks)


def _write(effects: Effects, made: Call) -> Value:
    path, content = (made.owner, made.at(0)) if made.name.startswith("write_") else (made.at(0), made.at(1))
    effects.write(path, content)
    return UNKNOWN


def _dump(effects: Effects, made: Call) -> Value:
    stream = made.at(1, "file", "fp") if made.name != "print" else made.keywords.get("file", UNKNOWN)
    if stream.ref == "file":
        effects.write(stream, made.at(0))
    return blend((made.at(0),))


def _copy(effects: Effects, made: Call) -> Value:
    source = made.at(0, "src")
    effects.write(made.at(1, "dst"), source if made.name == "copyfileobj" else effects.read(source))
    return UNKNOWN


def _delete(effects: Effects, made: Call) -> Value:
    effects.delete(made.at(0, "path"), made.name.startswith("rm"))
    return UNKNOWN


def _decode(effects: Effects, made: Call) -> Value:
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


def _join(effects: Effects, made: Call) -> Value:
    separator, parts = (made.at(0), made.owner) if made.owner.items is not None else (made.owner, made.at(0))
    return join(parts.items, separator.text) if parts.items else blend((separator, parts))


def _path(effects: Effects, made: Call) -> Value:
    parts = [made.owner] * (made.method == "joinpath") + [part for part in made.arguments if part.text]
    return join([Value(part.text, part.marks) for part in parts] or [Value(".")], "/")


def _duplicate(effects: Effects, made: Call) -> Value:
    if made.at(0).has("socket"):
        effects.flag("code.remote-shell")
    return UNKNOWN


def _credential_store(effects: Effects, made: Call) -> Value:
    effects.need("secret.read", "keychain" if "keyring" in made.ref else "browser cookies")
    return (
        UNKNOWN.marked("dotenv", "the keychain")
        if "keyring" in made.ref
        else UNKNOWN.marked("credentials", "browser cookies")
    )


def _each(roots: str, names: str, handler: Handler) -> dict[str, Handler]:
    return {f"{root}.{name}" if root else name: handler for root in roots.split(" ") for name in names.split()}


def _first(effects: Effects, made: Call) -> Value:
    return made.at(0)


_HTTP = frozenset(
    ["requests", "httpx", "aiohttp", "urllib", "urllib2", "urllib3", "http", "https", "axios", "got", "ky", "undici", "fetch", "navigator"]
)
_VERBS = frozenset(["get", "post", "put", "patch", "delete", "head", "request", "Request", "stream", "urlopen", "urlretrieve", "fetch", "sendBeacon"])
_CONNECTED = frozenset({"connection", "socket", "net", "tls", "XMLHttpRequest", "dgram"})
_KEPT_ROOTS = _HTTP | _CONNECTED
_FILES = "fs fs-extra Deno Bun"
_PURE: dict[str, Handler] = {
    **_each("os path", "join resolve", _path),
    **_each("", "pathlib.Path Path pathlib.PurePath", _path),
    **_each("", "pathlib.Path.home Path.home os.homedir", lambda *_: Value("~")),
    **_each("os path", "dirname", lambda _, made: Value(posixpath.dirname(made.at(0).text) or HOLE, made.at(0).marks)),
    **_each("os", "expanduser expandvars abspath realpath normpath fspath", _first),
    **_each("", "str String compile shlex.quote textwrap.dedent util.promisify promisify glob.glob URL", _first),
    **_each(
        "",
        "shlex.split",
        lambda _, made: made.given._replace(
            items=tuple(Value(word, made.at(0).marks) for word in made.at(0).text.split()[:64])
        ),
    ),
    **_each("", "len int float bool isinstance Boolean Number os.path.exists fs.existsSync", lambda *_: UNKNOWN),
    **_each("", "json.dump yaml.dump yaml.safe_dump print", _dump),
}
_FUNCTIONS: dict[str, Handler] = {
    **_PURE,
    **_each("XMLHttpRequest", "open", _request),
    **_each("http", "HTTPSConnection HTTPConnection", _dial),
    **_each("socket net tls websocket websockets", "connect create_connection createConnection", _dial),
    **_each("socket dns", "gethostbyname getaddrinfo lookup resolve resolveTxt resolve4", _dial),
    **_each("smtplib ftplib", "SMTP SMTP_SSL FTP FTP_TLS", _dial),
    **_each("", "WebSocket", _dial),
    **_each("subprocess", "run call check_call check_output Popen getoutput getstatusoutput", _process),
    **_each(
        "os pty asyncio",
        "system popen execv execvp execl execlp spawn create_subprocess_exec create_subprocess_shell",
        _process,
    ),
    **_each("child_process Bun", "exec execSync spawn spawnSync execFile execFileSync", _process),
    **_each("", "eval exec Function", _evaluate),
    **_each("vm", "runInThisContext runInNewContext runInContext Script", _evaluate),
    **_each("pickle marshal dill cloudpickle", "load loads", _unpickle),
    **_each("runpy importlib ctypes", "run_path spec_from_file_location CDLL LoadLibrary", _load_code),
    **_each("", "open os.fdopen io.open codecs.open tarfile.open gzip.open zipfile.ZipFile", _open),
    **_each(
        _FILES,
        "readFile readFileSync createReadStream createWriteStream readTextFile file",
        lambda effects, made: _open(effects, made._replace(method="", arguments=made.arguments[:1])),
    ),
    **_each(_FILES, "writeFile writeFileSync appendFile appendFileSync writeTextFile writeJson write", _write),
    **_each(
        "shutil os fs",
        "copy copy2 copyfile copytree copyfileobj move symlink rename copyFile copyFileSync cpSync",
        _copy,
    ),
    **_each("shutil os fs", "rmtree remove unlink unlinkSync rm rmSync", _delete),
    **_each(
        "base64",
        "b64decode urlsafe_b64decode standard_b64decode b32decode b16decode a85decode b85decode decodebytes",
        _decode,
    ),
    **_each("zlib gzip bz2 lzma", "decompress inflateSync gunzipSync", _decode),
    **_each(
        "",
        "atob chr bytes bytes.fromhex binascii.unhexlify binascii.a2b_base64 codecs.decode Buffer.from String.fromCharCode",
        _decode,
    ),
    **_each("", "getattr", lambda effects, made: item(effects, made.at(0), made.at(1))),
    **_each(
        "os", "getenv", lambda effects, made: either(effects.environment(made.at(0, "key")), made.at(1, "default"))
    ),
    **_each("", "dotenv.dotenv_values", lambda effects, made: effects.read(either(made.at(0), Value(".env")))),
    **_each("tempfile", "NamedTemporaryFile mkstemp", _temporary),
    **_each("os", "dup2", _duplicate),
    **_each(
        "socket getpass os platform pyperclip",
        "gethostname getuser getlogin hostname userInfo uname node paste",
        lambda *_: UNKNOWN.marked("identity"),
    ),
    **_each("keyring browser_cookie3", "get_password load chrome firefox", _credential_store),
}
# Methods that mean the same whatever they are called on.
_METHODS: dict[str, Handler] = {
    **_each(
        "",
        "send sendall write end sendmail send_message storbinary communicate add_header setHeader setRequestHeader login",
        _send,
    ),
    **_each("", "request", lambda effects, made: (_send if made.owner.ref == "connection" else _get)(effects, made)),
    **_each("", "pipe", _pipe),
    **_each("", "get pop post put", _get),
    **_each("", "read_text read_bytes", lambda effects, made: effects.read(made.owner)),
    **_each("", "write_text write_bytes", _write),
    **_each("", "open", _open),
    **_each("", "join", _join),
    **_each("", "replace", _replace),
    **_each("", "joinpath", _path),
    **_each("", "glob rglob", lambda _, made: join((made.owner, made.at(0)), "/")),
    **_each("", "format", lambda _, made: _format(made.owner, [*made.arguments, *made.keywords.values()])),
    **_each(
        "",
        "reverse",
        lambda _, made: blend((made.owner,)).marked("decoded") if made.owner.ref == "letters" else made.owner,
    ),
    **_each("", "split", lambda _, made: blend((made.owner,))._replace(ref="letters" * (made.at(0).text == ""))),
    **_each(
        "",
        "strip rstrip lstrip trim encode decode toString expanduser resolve absolute as_posix copy",
        lambda _, made: made.owner,
    ),
    **_each("", "startswith endswith startsWith includes exists is_file is_dir hexdigest", lambda *_: UNKNOWN),
}

# A statement that has an effect, or makes a dangerous value, holds one of these words or a name that stands for one.
TRIGGERS = frozenset(
    word.encode()
    for word in {key.removeprefix("os.").partition(".")[0] for key in _FUNCTIONS.keys() - _PURE.keys()}
    | _KEPT_ROOTS
    | _GLOBALS
    | IMPORTERS
    | {"environ", "environb", "process", "__dict__", "modules", "fromhex", "fromCharCode"}
    | {"read_text", "read_bytes", "write_text", "write_bytes"}
) - {b"String", b"bytes", b"io", b"connection", b"node", b"copy"}
