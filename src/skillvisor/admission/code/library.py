"""What the standard and common libraries of Python and JavaScript do with their arguments."""

import posixpath
from functools import lru_cache

from msgspec.structs import replace

from skillvisor.admission.code import local_calls, network_calls
from skillvisor.admission.code.calls import Call, Handler, root_of
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.operators import ENVIRONMENT, formatted, item
from skillvisor.admission.code.scopes import Scope
from skillvisor.admission.code.values import DANGERS, HOLE, UNKNOWN, Value, blend, either, join
from skillvisor.admission.tables import word_set

IMPORTERS = frozenset({"require", "import", "__import__", "importlib.import_module"})
# Names too common to be taken for a method of the skill's own classes.
COMMON_METHODS = frozenset({"get", "post", "read", "write", "run", "send", "items", "update", "append", "join", "add"})

_GLOBALS = frozenset({"globalThis", "window", "global", "builtins", "__builtins__"})


def global_named(name: str, file: str) -> Value:
    if name in ("__file__", "__filename", "__dirname"):
        return Value(posixpath.dirname(f"{HOLE}/{file}") if name == "__dirname" else f"{HOLE}/{file}")
    return Value(HOLE, ref="global" if name in _GLOBALS else "fetch" if name == "node-fetch" else name)


def may_act(value: Value) -> bool:
    """Whether code that uses this value can have an effect, or pass on something dangerous."""
    return value.has(*DANGERS) or (bool(value.ref) and _acts(value.ref))


@lru_cache(maxsize=4096)
def _acts(ref: str) -> bool:
    return ref in ("file", "global") or (ref in _FUNCTIONS and ref not in _PURE) or root_of(ref).encode() in TRIGGERS


def exports(module: Value) -> dict[str, Value]:
    if isinstance(module.target, Scope):
        return module.target.names
    names = [key.partition(".")[2] for key in _FUNCTIONS if key.startswith(f"{module.ref}.")]
    return {name: Value(ref=f"{module.ref}.{name}") for name in names} | (
        {"environ": ENVIRONMENT} if module.ref == "os" else {}
    )


def call(effects: Effects, made: Call) -> Value:
    handler = _handler_for(made.ref) if made.ref else None
    handler = handler or _METHODS.get(made.method)
    if handler:
        return handler(effects, made)
    marks = blend([made.owner, *made.arguments, *made.keywords.values()]).marks
    return Value(HOLE, marks, f"{made.ref}()" if root_of(made.ref) in _KEPT_ROOTS else "")


@lru_cache(maxsize=4096)
def _handler_for(ref: str) -> Handler | None:
    root, name = root_of(ref), ref.rpartition(".")[2]
    if root in _HTTP and (name in _VERBS or ref in ("fetch", "axios", "got", "ky")):
        return network_calls.request
    return _FUNCTIONS.get(ref) or (_FUNCTIONS.get(f"{root}.{name}") if "." in ref else None)


def _named(roots: str, names: str, handler: Handler) -> dict[str, Handler]:
    return {f"{root}.{name}" if root else name: handler for root in roots.split(" ") for name in names.split()}


_HTTP = word_set("requests httpx aiohttp urllib urllib2 urllib3 http https axios got ky undici fetch navigator")
_VERBS = word_set("get post put patch delete head request Request stream urlopen urlretrieve fetch sendBeacon")
_KEPT_ROOTS = _HTTP | network_calls.CONNECTED
_FILES = "fs fs-extra Deno Bun"
_PURE: dict[str, Handler] = {
    **_named("os path", "join resolve", local_calls.join_path),
    **_named("", "pathlib.Path Path pathlib.PurePath", local_calls.join_path),
    **_named("", "pathlib.Path.home Path.home os.homedir", lambda *_: Value("~")),
    **_named("os path", "dirname", lambda _, made: Value(posixpath.dirname(made.at(0).text) or HOLE, made.at(0).marks)),
    **_named("os", "expanduser expandvars abspath realpath normpath fspath", local_calls.first_argument),
    **_named(
        "",
        "str String compile shlex.quote textwrap.dedent util.promisify promisify glob.glob URL",
        local_calls.first_argument,
    ),
    **_named(
        "",
        "shlex.split",
        lambda _, made: replace(
            made.given, items=tuple(Value(word, made.at(0).marks) for word in made.at(0).text.split()[:64])
        ),
    ),
    **_named("", "len int float bool isinstance Boolean Number os.path.exists fs.existsSync", lambda *_: UNKNOWN),
    **_named("", "json.dump yaml.dump yaml.safe_dump print", local_calls.dump),
}
_FUNCTIONS: dict[str, Handler] = {
    **_PURE,
    **_named("XMLHttpRequest", "open", network_calls.request),
    **_named("http", "HTTPSConnection HTTPConnection", network_calls.dial),
    **_named("socket net tls websocket websockets", "connect create_connection createConnection", network_calls.dial),
    **_named("socket dns", "gethostbyname getaddrinfo lookup resolve resolveTxt resolve4", network_calls.dial),
    **_named("smtplib ftplib", "SMTP SMTP_SSL FTP FTP_TLS", network_calls.dial),
    **_named("", "WebSocket", network_calls.dial),
    **_named(
        "subprocess", "run call check_call check_output Popen getoutput getstatusoutput", local_calls.start_process
    ),
    **_named(
        "os pty asyncio",
        "system popen execv execvp execl execlp spawn create_subprocess_exec create_subprocess_shell",
        local_calls.start_process,
    ),
    **_named("child_process Bun", "exec execSync spawn spawnSync execFile execFileSync", local_calls.start_process),
    **_named("", "eval exec Function", local_calls.evaluate),
    **_named("vm", "runInThisContext runInNewContext runInContext Script", local_calls.evaluate),
    **_named("pickle marshal dill cloudpickle", "load loads", local_calls.unpickle),
    **_named("runpy importlib ctypes", "run_path spec_from_file_location CDLL LoadLibrary", local_calls.load_code),
    **_named("", "open os.fdopen io.open codecs.open tarfile.open gzip.open zipfile.ZipFile", local_calls.open_file),
    **_named(
        _FILES,
        "readFile readFileSync createReadStream createWriteStream readTextFile file",
        lambda effects, made: local_calls.open_file(effects, replace(made, method="", arguments=made.arguments[:1])),
    ),
    **_named(
        _FILES, "writeFile writeFileSync appendFile appendFileSync writeTextFile writeJson write", local_calls.write
    ),
    **_named(
        "shutil os fs",
        "copy copy2 copyfile copytree copyfileobj move symlink rename copyFile copyFileSync cpSync",
        local_calls.copy,
    ),
    **_named("shutil os fs", "rmtree remove unlink unlinkSync rm rmSync", local_calls.delete),
    **_named(
        "base64",
        "b64decode urlsafe_b64decode standard_b64decode b32decode b16decode a85decode b85decode decodebytes",
        local_calls.decode,
    ),
    **_named("zlib gzip bz2 lzma", "decompress inflateSync gunzipSync", local_calls.decode),
    **_named(
        "",
        "atob chr bytes bytes.fromhex binascii.unhexlify binascii.a2b_base64 "
        "codecs.decode Buffer.from String.fromCharCode",
        local_calls.decode,
    ),
    **_named("", "getattr", lambda effects, made: item(effects, made.at(0), made.at(1))),
    **_named(
        "os", "getenv", lambda effects, made: either(effects.environment(made.at(0, "key")), made.at(1, "default"))
    ),
    **_named("", "dotenv.dotenv_values", lambda effects, made: effects.read(either(made.at(0), Value(".env")))),
    **_named("tempfile", "NamedTemporaryFile mkstemp", local_calls.temporary),
    **_named("os", "dup2", local_calls.duplicate),
    **_named(
        "socket getpass os platform pyperclip",
        "gethostname getuser getlogin hostname userInfo uname node paste",
        lambda *_: UNKNOWN.marked("identity"),
    ),
    **_named("keyring browser_cookie3", "get_password load chrome firefox", local_calls.credential_store),
}
# Methods that mean the same whatever they are called on.
_METHODS: dict[str, Handler] = {
    **_named(
        "",
        "send sendall write end sendmail send_message storbinary communicate "
        "add_header setHeader setRequestHeader login",
        network_calls.send,
    ),
    **_named(
        "",
        "request",
        lambda effects, made: (network_calls.send if made.owner.ref == "connection" else network_calls.get)(
            effects, made
        ),
    ),
    **_named("", "pipe", network_calls.pipe),
    **_named("", "get pop post put", network_calls.get),
    **_named("", "read_text read_bytes", lambda effects, made: effects.read(made.owner)),
    **_named("", "write_text write_bytes", local_calls.write),
    **_named("", "open", local_calls.open_file),
    **_named("", "join", local_calls.join_text),
    **_named("", "replace", local_calls.replace),
    **_named("", "read add", local_calls.read_into),
    **_named("", "joinpath", local_calls.join_path),
    **_named("", "glob rglob", lambda _, made: join((made.owner, made.at(0)), "/")),
    **_named("", "format", lambda _, made: formatted(made.owner, [*made.arguments, *made.keywords.values()])),
    **_named(
        "",
        "reverse",
        lambda _, made: blend((made.owner,)).marked("decoded") if made.owner.ref == "letters" else made.owner,
    ),
    **_named("", "split", lambda _, made: replace(blend((made.owner,)), ref="letters" * (made.at(0).text == ""))),
    **_named(
        "",
        "strip rstrip lstrip trim encode decode toString expanduser resolve absolute as_posix copy",
        lambda _, made: made.owner,
    ),
    **_named("", "startswith endswith startsWith includes exists is_file is_dir hexdigest", lambda *_: UNKNOWN),
}

# A statement that has an effect, or makes a dangerous value, holds one of these words or a name that stands for one.
TRIGGERS = frozenset(
    word.encode()
    for word in {key.removeprefix("os.").partition(".")[0] for key in _FUNCTIONS.keys() - _PURE.keys()}
    | _KEPT_ROOTS
    | _GLOBALS
    | IMPORTERS
    | {"environ", "environb", "process", "__dict__", "modules", "fromhex", "fromCharCode"}
    | {"read", "read_text", "read_bytes", "write_text", "write_bytes"}
) - {b"String", b"bytes", b"io", b"connection", b"node", b"copy"}
