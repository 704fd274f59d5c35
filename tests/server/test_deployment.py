"""The installed command, and the files in deploy/ with only their paths and their address changed."""

import configparser
import datetime
import json
import os
import shlex
import shutil
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from skillvisor.state.files import remove_tree
from tests.machines import Machine, skill_md, write_files
from tests.postgres import free_port
from tests.server.registries import PDF, SCRIPTED, Client
from tests.support import need

DEPLOY = Path(__file__).parents[2] / "deploy"
PROGRAMS = Path(sys.executable).parent


@contextmanager
def running(command, env):
    """What the server printed first. It must end cleanly on SIGTERM, as systemd expects."""
    with subprocess.Popen([*command, "--json"], env=os.environ | env, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())
        finally:
            server.terminate()
    assert server.returncode == 0


def write_certificate(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_files(folder, {"chain.pem": builder.sign(key, hashes.SHA256()).public_bytes(pem), "key.pem": private})


def test_serve_needs_no_configuration_and_prints_a_link_until_it_is_used(machine, upstream):
    upstream.push(SCRIPTED)
    machine.add(PDF)
    command = [PROGRAMS / "skillvisor", "serve", "--port", "0"]
    with running(command, machine.env) as first, Client(base_url=first["url"], verify=False) as browser:
        assert first["url"].startswith("http://127.0.0.1:") and first["sign_in"].startswith(first["url"])
        assert machine.ok("access", "link")["link"].startswith(first["url"])
        assert machine.fails("serve", "--port", browser.base_url.port, status=1)["code"] == "port_unavailable"
        browser.post("/signin", data={"link": first["sign_in"].partition("=")[2]})
        assert len(browser.ok("GET", "/v1/whoami")["roles"]) == 4
        assert [skill["id"] for skill in browser.ok("GET", "/v1/skills")["skills"]] == [PDF]
    with running(command, machine.env) as second:
        assert second["sign_in"] == ""


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('host = "0.0.0.0"', "plain HTTP is for loopback only"),
        ('url = "http://skills.example.com"', "plain HTTP is for loopback only"),
        ('host = "0.0.0.0"\nproxies = ["10.0.0.0/8"]', "set `url`"),
        ('url = "https://example.com/skills"', "without a path"),
        ('url = "skills.example.com"', "must be like https://"),
        ('proxies = ["*"]', "'*'"),
        ('tls_key = "key.pem"', "go together"),
        ('port = 0\ntls_key = "absent.pem"\ntls_certificate = "absent.pem"', "cannot be used for TLS"),
        ('allowed_sources = ["acme"]', "is not like gh:acme"),
        ('allowed_sources = "gh:acme"', "must be a list"),
        ("requests_per_second = 0", "at least 1"),
        ('session_term = "long"', "session_term"),
        ('oidc = { issuer = "https://login.example.com" }', "`client_id` are needed"),
        ('oidc = { issuer = "x", client_id = "y", roles = { admin = ["z"] } }', "not one of the roles"),
        ('oidc = { issuer = "x", client_id = "y", roles = { reader = "z" } }', "a list of groups"),
        ('services.ci = { issuer = "x", claims = { sub = "*" } }', "anybody can get a token"),
    ],
)
def test_unsafe_or_mistaken_settings_stop_the_start(machine, settings, cause):
    machine.configure({"config.toml": f"[server]\n{settings}\n"})
    assert cause in machine.fails("serve", status=1)["message"]


def test_the_unit_is_valid(tmp_path):
    unit = (DEPLOY / "skillvisor.service").read_text().replace("/opt/skillvisor/bin", str(PROGRAMS))
    write_files(tmp_path, {"skillvisor.service": unit})
    command = [need("systemd-analyze"), "verify", tmp_path / "skillvisor.service"]
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert checked.returncode == 0 and "skillvisor.service" not in checked.stderr, checked.stderr


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_the_guide_from_tls_to_a_restore_that_nodes_accept(machine, upstream, tmp_path, request, monkeypatch, database):
    need("sqlite3" if database == "sqlite" else "pg_dump")
    port, unit = free_port(), configparser.ConfigParser()
    unit.read(DEPLOY / "skillvisor.service")
    command = shlex.split(unit["Service"]["ExecStart"].replace("/opt/skillvisor/bin", str(PROGRAMS)))
    url, config = f"https://localhost:{port}", (DEPLOY / "config.toml").read_text()
    here = {
        "https://skills.example.com": url,
        "0.0.0.0": "127.0.0.1",
        "= 443": f"= {port}",
        "/etc/skillvisor": tmp_path,
    }
    for old, new in here.items():
        config = config.replace(old, str(new))
    machine.configure({"config.toml": config})
    write_certificate(tmp_path / "tls")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "tls/chain.pem"))
    monkeypatch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")

    def new_database():
        return request.getfixturevalue("postgres").create_database() if database == "postgresql" else ""

    def script(name, **more):
        return subprocess.run(
            [DEPLOY / name, tmp_path / "backup.tar"], env=os.environ | machine.env | more, check=False
        )

    upstream.push(SCRIPTED | {"notes/SKILL.md": skill_md("notes")})
    node, trusting = Machine(tmp_path / "node"), ssl.create_default_context(cafile=tmp_path / "tls/chain.pem")
    with (
        running([*command, "--database", new_database()], machine.env) as started,
        Client(base_url=url, verify=trusting) as browser,
    ):
        cookie = browser.post("/signin", data={"link": started["sign_in"].partition("=")[2]}).headers["Set-Cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie
        with pytest.raises(httpx2.TransportError):
            browser.get(f"http://localhost:{port}/healthz")
        digest = machine.add(PDF, "--global")["digest"]
        node.ok("join", url, machine.ok("invite")["token"])
        assert script("backup.sh").returncode == 0
        machine.add("gh:acme/skills/notes", "--global")
        node.ok("sync")
        session = dict(browser.cookies)
    assert (tmp_path / "backup.tar").stat().st_mode & 0o077 == 0
    assert script("restore.sh").returncode == 1

    remove_tree(str(machine.home))
    shutil.rmtree(upstream.path())
    assert script("restore.sh", SKILLVISOR_DATABASE=new_database()).returncode == 0
    with running(command, machine.env), Client(base_url=url, verify=trusting, cookies=session) as browser:
        assert [skill["digest"] for skill in browser.ok("GET", "/v1/skills")["skills"]] == [digest]
        node.ok("sync")
        assert node.loaded("pdf")["binding"]["digest"] == digest
        machine.ok("revoke", PDF, "--reason", "after the restore")
        browser.ok("GET", "/v1/nodes")
        node.ok("sync")
        assert node.fails("load", "pdf")["code"] == "revoked"
