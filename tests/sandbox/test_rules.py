"""The pure rules. Nothing here opens a connection: the resolver is a fake."""

import base64
import random

import pytest

from skillvisor.errors import Refusal, UsageError
from skillvisor.sandbox import exchange, leaks, paths
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.network import Endpoint, matches, parse_endpoint, permitted_addresses
from skillvisor.sandbox.spec import Credential, Spec

PUBLIC = "93.184.216.34"
API = Endpoint("api.example.com", 443)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("API.Example.com.", "api.example.com"),
        ("bücher.example:8443", "xn--bcher-kva.example:8443"),
        ("[0:0::1]:80", "[::1]:80"),
        ("::1", "[::1]"),
        ("*.example.com", "*.example.com"),
    ],
)
def test_hosts_have_one_spelling(text, canonical):
    assert str(parse_endpoint(text)) == canonical


@pytest.mark.parametrize(
    "text", ["", "https://a.com", "a.com/x", "u@a.com", "a.com:0", "a.com:70000", "a b", "0x7f.1", "2130706433", "a..b"]
)
def test_what_is_not_a_host_is_refused(text):
    with pytest.raises(UsageError):
        parse_endpoint(text)


@pytest.mark.parametrize(
    ("target", "rule", "expected"),
    [
        ("a.com:443", "a.com", True),
        ("a.com:22", "a.com", False),
        ("a.com:22", "a.com:22", True),
        ("a.com:443", "a.com:22", False),
        ("x.a.com:443", "a.com", False),
        ("x.a.com:443", "*.a.com", True),
        ("xa.com:443", "*.a.com", False),
        ("a.com.evil.example:443", "a.com", False),
        ("a.com:22", "*", True),
        ("unknown:443", "unknown", False),
    ],
)
def test_host_rules(target, rule, expected):
    assert matches(parse_endpoint(target), [rule]) is expected


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.0.0.5", "169.254.169.254", "100.100.100.200", "0.0.0.0", "::1", "fd00:ec2::254", "::ffff:a00:5"],
)
def test_private_addresses_are_refused_after_resolving(address):
    with pytest.raises(Refusal, match="not a public address"):
        permitted_addresses(API, ["*"], ["*", "api.example.com", "10.0.0.6"], lambda *_: [address])
    assert permitted_addresses(API, ["*"], [], lambda *_: [address, PUBLIC]) == [PUBLIC]
    assert permitted_addresses(API, ["*"], [address], lambda *_: [address]) == [address]


def test_naming_an_address_opens_only_that_port():
    with pytest.raises(Refusal):
        permitted_addresses(API, ["*"], ["10.0.0.5:8080"], lambda *_: ["10.0.0.5"])


def test_a_name_that_is_not_allowed_is_not_looked_up():
    with pytest.raises(Refusal, match="--allow-host"):
        permitted_addresses(API, ["example.com"], [], lambda *_: pytest.fail("looked up"))


def test_a_credential_is_not_sent_unencrypted(monkeypatch):
    egress = Egress(Spec((), "", "", credentials=(Credential("K", "0123456789", (API.host,)),)))
    monkeypatch.setattr(egress, "addresses", lambda _: [PUBLIC])
    with pytest.raises(Refusal, match="unencrypted"):
        exchange.forward(None, None, b"/", API._replace(port=80), False, egress)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", "a private key"),
        ("k=-----BEGIN+RSA+" + "PRIVATE+KEY", "a private key"),
        ("AKIA" + "Q2W3E4R5T6Y7U2I3", "an AWS access key"),
        ("sk-ant-" + "api03-" + "x" * 80, "an Anthropic key"),
        ("AKIAIOSFODNN7EXAMPLE", ""),
        ("-----BEGIN PUBLIC KEY----- sha256:" + "ab" * 32 + " password=hunter2 ghp_short", ""),
    ],
)
def test_secret_formats(data, kind):
    assert leaks.find_secret(data.encode()) == kind


@pytest.mark.parametrize("prefix", [b"", b"u", b"u:"])
@pytest.mark.parametrize("encode", [bytes, base64.b64encode, base64.urlsafe_b64encode, lambda raw: raw.hex().encode()])
def test_a_known_secret_is_found_however_it_is_written(prefix, encode):
    assert leaks.find_secret(encode(prefix + b"s3cr?t/>>value!"), {"KEY": "s3cr?t/>>value!"}) == "the credential KEY"


@pytest.mark.parametrize("seed", range(20))
def test_redaction_does_not_depend_on_where_a_stream_is_cut(seed):
    chance, redactor = random.Random(seed), leaks.Redactor(["abababcd-key"])
    data = b"".join(chance.choices([b"abababcd-key", b"ab", b"abababcd", b" "], k=30))
    cuts = [0, *sorted(chance.sample(range(len(data)), 25)), len(data)]
    pieces = [redactor.feed(data[cuts[n] : cuts[n + 1]]) for n in range(len(cuts) - 1)]
    assert b"".join(pieces) + redactor.finish() == data.replace(b"abababcd-key", leaks.REDACTED)


@pytest.mark.parametrize(
    "folder",
    [
        "/",
        "/home",
        "/srv/me",
        "/srv",
        "/home/you",
        "/etc",
        "/tmp",
        "/proc/1",
        "/srv/me/.ssh/x",
        "/srv/me/.claude",
        "/data/sv/x",
    ],
)
def test_folders_that_are_no_project(folder):
    with pytest.raises(Refusal, match="one project"):
        paths.check_project(folder, ["/srv/me"], ["/data/sv"])
    paths.check_project("/srv/me/code", ["/srv/me"], ["/data/sv"])


def test_grants_are_canonical_and_inside_the_project(tmp_path):
    project = str(tmp_path.resolve())
    (tmp_path / "out").symlink_to("..")
    (tmp_path / "hooks").symlink_to(".git/hooks")
    assert [paths.grant(path, project) for path in ("./a//b/", f"{project}/a", "a/..")] == ["a/b", "a", "."]
    for path in ("..", "out/x", "/etc", "~/x", "$HOME/x", ""):
        with pytest.raises(UsageError):
            paths.grant(path, project)
    for path in (".git", "hooks", "a/.claude/x", ".env"):
        with pytest.raises(Refusal):
            paths.grant(path, project)
