"""Library calls that make or use a connection."""

from skillvisor.admission.code.calls import Call, root_of
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.operators import item
from skillvisor.admission.code.transfers import address
from skillvisor.admission.code.values import EMPTY, HOLE, UNKNOWN, Value, blend, either

_LOGIN_FIELDS = ("headers", "auth", "cookies")
CONNECTED = frozenset({"connection", "socket", "net", "tls", "XMLHttpRequest", "dgram"})


def request(effects: Effects, made: Call) -> Value:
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


def dial(effects: Effects, made: Call) -> Value:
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
    return _connection(response.marked("socket") if root_of(made.ref) in ("socket", "net", "tls") else response)


def send(effects: Effects, made: Call) -> Value:
    if made.owner.ref == "file":
        effects.write(Value(made.owner.text, made.owner.marks), made.at(0))
    elif made.owner.has("shell"):
        effects.judge_code(made.at(0))
    elif made.owner.has("download") and root_of(made.owner.ref) in CONNECTED:
        destination = Value(HOLE, frozenset(("host", host) for host in made.owner.details("download") if host))
        if made.method in ("add_header", "setHeader", "setRequestHeader", "login"):
            return effects.connect(destination, login=made.given)
        sent = [*made.arguments[:3], *(value for name, value in made.keywords.items() if name not in _LOGIN_FIELDS)]
        return effects.connect(destination, blend(sent), made.given)
    return blend((made.owner, made.given))


def pipe(effects: Effects, made: Call) -> Value:
    if made.owner.has("socket", "shell") and made.at(0).has("socket", "shell"):
        effects.flag("code.remote-shell")
    return send(effects, Call("", "write", made.at(0), [made.owner], {}))


def get(effects: Effects, made: Call) -> Value:
    key = made.at(0, "url")
    if key.text.startswith(("http://", "https://")):
        return request(effects, made)
    if made.method not in ("get", "pop"):
        return blend((made.owner, made.given))
    return either(item(effects, made.owner, key), made.at(1, "default"))
