"""Real clients in a real sandbox, against loopback servers of the test's own."""

import base64
import socket

import pytest

from skillvisor.sandbox import network, toolchain
from skillvisor.sandbox.certificates import Authority
from skillvisor.sandbox.spec import Credential, Quotas
from tests.support import need

KEY = "the-brokered/key-0123456789"
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def _curl():
    need("curl")


def reach(server, **fields):
    return {"hosts": (server.address,), "private_addresses": (server.address,), **fields}


def brokered(server):
    return reach(server, credentials=(Credential("API_KEY", KEY, (server.address,)),))


@pytest.fixture
def tls_server(serve, box, monkeypatch):
    authority = Authority()
    (box.project / "ca.pem").write_bytes(authority.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(box.project / "ca.pem"))
    return serve(authority.context_for("127.0.0.1"))


@pytest.mark.parametrize("curl", ["curl -s", "curl -s --proxytunnel"])
def test_only_the_allowed_host_is_reached(box, serve, curl):
    allowed, other = serve(), serve()
    script = f"{curl} -d hello {allowed.address}/a {allowed.address}/b; {curl} {other.address}"
    outcome = box.run(f"{script}; curl -s --noproxy '*' {allowed.address}/direct", **reach(allowed))
    assert [(path, body) for path, _, body in allowed.requests] == [("/a", b"hello"), ("/b", b"hello")]
    assert other.requests == []
    assert outcome.stdout.head.startswith(b"saw nonesaw none")
    assert [(each.port, each.refusal) for each in outcome.connections] == [
        (allowed.server_port, ""),
        (other.server_port, "host_not_allowed"),
    ]


@pytest.mark.parametrize("with_key", [False, True])
def test_a_program_that_ignores_the_proxy_reaches_an_allowed_name(box, serve, monkeypatch, with_key):
    need("node")
    authority = Authority()
    (box.project / "ca.pem").write_bytes(authority.certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(box.project / "ca.pem"))
    monkeypatch.setattr(network, "resolve", lambda *_: ["127.0.0.1"])
    server = serve(authority.context_for("api.test"))
    host = f"api.test:{server.server_port}"
    code = f"""for (const host of ['{host}', 'other.test'])
        console.log(await fetch('https://' + host).then(answer => answer.text(), () => 'no'))"""
    spec = box.spec(
        f'env -u NODE_USE_ENV_PROXY node --input-type=module -e "{code}"',
        hosts=(host,),
        private_addresses=(server.address,),
        credentials=(Credential("API_KEY", KEY, (host,)),) * with_key,
        environment={"NODE_EXTRA_CA_CERTS": "ca.pem"},
    )
    outcome = box.run_spec(toolchain.with_interpreters(spec))
    assert outcome.stdout.head == (b"saw Bearer [redacted]\nno\n" if with_key else b"saw none\nno\n")


def test_an_allowed_name_does_not_open_a_private_address(box, serve):
    server = serve()
    outcome = box.run(f"curl -s --noproxy '' localhost:{server.server_port}", hosts=("*",))
    assert ([each.refusal for each in outcome.connections], server.requests) == (["private_address"], [])


def test_the_host_header_cannot_name_another_site(box, serve):
    server = serve()
    box.run(f"curl -s -H 'Host: other.example' {server.address}", **reach(server))
    assert server.requests[0][1].get_all("Host") == [server.address]


def test_tls_to_a_host_without_a_credential_is_end_to_end(box, tls_server):
    assert box.say(f"curl -sS --cacert ca.pem https://{tls_server.address}", **reach(tls_server)) == "saw none"


@pytest.mark.parametrize(
    "arguments",
    [
        f"-d k={TOKEN}",
        f"-H 'X-Note: {TOKEN}'",
        f"-G -d k=%67{TOKEN[1:]}",
        f"-H 'Transfer-Encoding: chunked' -d {TOKEN}",
        f"--proxytunnel -d {TOKEN}",
    ],
)
def test_a_secret_does_not_leave(box, serve, arguments):
    server = serve()
    outcome = box.run(f"curl -s {arguments} {server.address}", **reach(server))
    assert not any(TOKEN[1:] in f"{path}{headers}{body}" for path, headers, body in server.requests)
    assert outcome.connections[-1].refusal == "secret_in_request"
    assert TOKEN not in repr(outcome)


@pytest.mark.parametrize("client", ["curl -si http", "curl -si --proxytunnel http", "curl -si https", "python https"])
def test_the_key_is_added_outside_and_never_seen_inside(box, serve, request, client):
    server = request.getfixturevalue("tls_server") if client.endswith("https") else serve()
    command = f'{client}://{server.address} -H "Authorization: Bearer $API_KEY"'
    if client.startswith("python"):
        command = f"python -c \"import urllib.request as r; print(r.urlopen('https://{server.address}').read())\""
    spec = box.spec(f"{command}; env; cat /proc/1/cmdline /proc/1/environ", **brokered(server))
    outcome = box.run_spec(toolchain.with_interpreters(spec))
    assert server.requests[0][1].get_all("Authorization") == [f"Bearer {KEY}"]
    assert b"saw Bearer [redacted]" in outcome.stdout.head
    assert b"API_KEY=added-by-skillvisor" in outcome.stdout.head
    assert KEY not in repr((outcome, spec))
    assert outcome.connections[0].credentials == ("API_KEY",)


def test_a_key_that_comes_back_in_pieces_is_removed(box, serve):
    server = serve()
    assert box.say(f"curl -s {server.address}/slowly", **brokered(server)) == "saw Bearer [redacted]"


def test_no_connection_outlives_the_run(box):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        box.run(f"curl -s -m 0.3 {address}", hosts=(address,), private_addresses=(address,))
        with silent.accept()[0] as connection:
            connection.settimeout(5)
            assert connection.recv(4096).startswith(b"GET")
            assert connection.recv(4096) == b""


def test_the_key_goes_only_to_its_own_host(box, serve):
    own, other = serve(), serve()
    both = (own.address, other.address)
    fields = brokered(own) | {"hosts": both, "private_addresses": both}
    assert box.say(f"curl -s {other.address}", **fields) == "saw none"
    encoded = base64.b64encode(b"x" + KEY.encode()).decode()
    assert "the credential API_KEY" in box.say(f"curl -s -d {encoded} {other.address}", **fields)


def test_the_key_is_not_given_to_a_server_that_is_not_trusted(box, serve):
    server = serve(Authority().context_for("127.0.0.1"))
    assert "No trusted connection" in box.say(f"curl -s https://{server.address}", **brokered(server))
    assert server.requests == []


def test_an_answer_that_cannot_be_checked_for_the_key_is_refused(box, serve):
    server = serve()
    assert "compressed" in box.say(f"curl -s --compressed -r 0-9 {server.address}/compressed", **brokered(server))
    assert (server.requests[0][1]["Accept-Encoding"], server.requests[0][1]["Range"]) == ("identity", None)


@pytest.mark.parametrize("curl", ["curl -s", "curl -s --proxytunnel"])
def test_byte_quotas(box, serve, curl):
    server = serve()
    fields = reach(server, quotas=Quotas(upload_bytes=50_000, download_bytes=200_000))
    assert box.say(f"{curl} {server.address}/150000 | wc -c", **fields) == "150000"
    outcome = box.run(f"{curl} {server.address}/900000", **fields)
    assert (outcome.interrupted, outcome.stdout.size <= 200_000) == ("download_bytes", True)
    outcome = box.run(f"head -c 900000 /dev/zero | {curl} --data-binary @- {server.address}", **fields)
    assert outcome.interrupted == "upload_bytes"
    assert all(len(body) <= 50_000 for _, _, body in server.requests)
