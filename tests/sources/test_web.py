import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from skillvisor import Refusal
from skillvisor.sources.web import vet
from skillvisor.sources.wellknown import SCHEMA
from tests.machines import skill_md
from tests.sources.archives import as_tar, as_zip

NEW, OLD = "/.well-known/agent-skills/", "/.well-known/skills/"


class Site(ThreadingHTTPServer):
    """Serves `pages` on loopback: bytes, JSON, or a text that is the address to redirect to."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        page = self.server.pages.get(self.path)
        self.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
        if isinstance(page, str):
            self.send_header("Location", page)
        self.end_headers()
        self.wfile.write(page if isinstance(page, bytes) else json.dumps(page).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def sites():
    with Site() as one, Site() as other:
        yield one, other
        one.shutdown()
        other.shutdown()


def entry(name, kind, url, content):
    return {
        "name": name,
        "type": kind,
        "url": url,
        "digest": "sha256:" + hashlib.sha256(content).hexdigest(),
        "more": 1,
    }


def test_the_newer_index(machine, sites):
    site = sites[0]
    plain, zipped, tarred = (
        skill_md("a").encode(),
        as_zip([("SKILL.md", skill_md("b"))]),
        as_tar([("SKILL.md", skill_md("c"))]),
    )
    skills = [
        entry("a", "skill-md", "a/SKILL.md", plain),
        entry("b", "archive", "/b", zipped),
        entry("c", "archive", "/moved", tarred),
    ]
    skills += [entry("d", "skill-md", "/b", plain), entry("e", "hologram", "/b", plain)]
    site.pages = {f"{NEW}index.json": {"$schema": SCHEMA, "skills": skills}, f"{NEW}a/SKILL.md": plain}
    site.pages |= {"/b": zipped, "/moved": "/c", "/c": tarred}
    added = machine.cli("add", site.url, "--all", "--yes", "--json").json
    assert [one["id"] for one in added["skills"]] == [f"{site.url}#{name}" for name in "abc"]
    assert [one["error"]["code"] for one in added["failed"]] == ["tampered", "bad_index"]
    assert machine.loaded(f"{site.url}/#b")["body"] == skill_md("b")
    site.pages[f"{NEW}index.json"]["$schema"] = "https://schemas.invalid/9"
    assert [one["status"] for one in machine.cli("update", "--json").json["skills"]] == ["unknown"] * 3


def test_the_older_index_behind_a_front_page(machine, sites):
    site = sites[0]
    skills = [
        {"name": "pdf", "files": ["SKILL.md", "a b.txt"]},
        {"name": "bad", "files": ["SKILL.md", "../../private"]},
    ]
    site.pages = {f"{NEW}index.json": b"<html>", f"{OLD}index.json": {"skills": skills}}
    site.pages |= {f"{OLD}pdf/SKILL.md": skill_md().encode(), f"{OLD}pdf/a%20b.txt": b"x"}
    assert machine.cli("add", site.url, "--all", "--yes", "--json").code == "not_portable"
    assert machine.loaded("pdf")["files"] == ["SKILL.md", "a b.txt"]
    assert not any("private" in path for path, _ in site.requests)


def test_the_hub_and_its_token(machine, sites, upstream):
    hub, other = sites
    assert machine.fails("add", "hub:acme/pdf", status=1)["code"] == "no_hub"
    upstream.push({"xls/SKILL.md": skill_md("xls")})
    hub.pages = {
        "/api/resolve/hub:acme/pdf": {"entry": {"content": skill_md(), "visibility": "private"}},
        "/api/resolve/hub:acme/xls": {"entry": {"content": None, "github_skill_path": "acme/skills/xls"}},
        "/api/resolve/hub:acme/moved": f"{other.url}/there",
        "/api/resolve/hub:acme/loop": "/api/resolve/hub:acme/loop",
    }
    other.pages = {"/there": {"entry": {"content": skill_md("moved")}}}
    machine.configure({"config.toml": f'[sources]\nhub = "{hub.url}/api/"\n'})
    machine.env["SKILLVISOR_HUB_TOKEN"] = "t0ken"
    assert [one["id"] for one in machine.ok("add", "hub:Acme/PDF:save", "hub:acme/xls", "--yes")["skills"]] == [
        "hub:acme/pdf",
        "hub:acme/xls",
    ]
    assert (machine.atskills / "hub/acme/pdf/.source").read_text().endswith(" rev:unknown\n")
    assert machine.fails("add", "hub:acme/none", status=1)["code"] == "not_found"
    assert "redirects" in machine.fails("add", "hub:acme/loop", status=1)["message"]
    assert (machine.fails("add", "hub:acme/moved", "--yes")["code"], other.requests) == ("denied", [])

    machine.configure({"config.toml": f'[sources]\nhub = "{hub.url}/api"\nprivate_hosts = ["127.0.0.1"]\n'})
    machine.add("hub:acme/moved")
    assert ({token for _, token in hub.requests}, other.requests) == ({"Bearer t0ken"}, [("/there", None)])


def test_a_download_past_the_limit_is_cut_off(machine, sites):
    sites[0].pages = {"/pdf.zip": b"PK" + bytes(100_000)}
    machine.configure({"config.toml": "[limits]\nskill_bytes = 5000\n"})
    assert machine.fails("add", f"{sites[0].url}/pdf.zip", status=1)["code"] == "limit_exceeded"


@pytest.mark.parametrize(
    "address",
    [
        "10.0.0.1",
        "169.254.169.254",
        "127.0.0.1",
        "::1",
        "::ffff:192.168.0.1",
        "64:ff9b::a00:1",
        "fd00::1",
        "100.64.0.1",
    ],
)
def test_a_server_cannot_send_us_to_a_private_address(address):
    chosen, onward = httpx2.URL("https://site.invalid"), httpx2.URL("https://cdn.invalid/x")
    assert vet(onward, chosen, [], lambda host: ["1.1.1.1"]) == ["1.1.1.1"]
    with pytest.raises(Refusal, match="private or link-local"):
        vet(onward, chosen, [], lambda host: ["1.1.1.1", address])
    assert vet(onward, chosen, ["cdn.invalid"], lambda host: [address]) is None


def test_plain_http_is_for_loopback():
    url = httpx2.URL("http://site.invalid")
    with pytest.raises(Refusal, match="not HTTPS"):
        vet(url, url, [], lambda host: ["1.1.1.1"])
