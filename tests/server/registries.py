"""A real server on a loopback port, and the people who call it."""

import re
import threading
from contextlib import ExitStack, closing, contextmanager

import httpx2

from skillvisor.audit import reading
from skillvisor.delivery.workspace import Workspace
from skillvisor.fleet import nodes
from skillvisor.registry.mirror.remote import NodeKey
from skillvisor.server import credentials, people
from skillvisor.server.listening import prepare
from skillvisor.server.settings import read_settings
from skillvisor.state.home import Home
from tests.machines import skill_md, write_files

ALLOWED = '[server]\nallowed_sources = ["gh:acme"]\n'
UNLIMITED = "requests_per_second = 1000000\nanonymous_per_second = 1000000\n"
PDF = "gh:acme/skills/pdf"
SCRIPTED = {"pdf/SKILL.md": skill_md(body="Run `scripts/fill.py`."), "pdf/scripts/fill.py": "#!/usr/bin/env python3\n"}


class Client(httpx2.Client):
    def ok(self, method, path, **options):
        answer = self.request(method, path, **options)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def send_json(self, path, /, **body):
        return self.ok("POST", path, json=body)

    def refused(self, path, status=403, /, **body):
        answer = self.post(path, json=body)
        assert answer.status_code == status, answer.text
        return answer.json()["error"]

    def press(self, path, /, **fields):
        """Send a form of the console, as a browser would."""
        token = re.search('name="csrf" value="(\\w+)"', self.get("/account").text)[1]
        return self.post(path, data=fields | {"csrf": token})


class Registry(ExitStack):
    """`machine` is the server's own, for the command line. `skew` moves the server's clock."""

    def __init__(self, machine, config=ALLOWED + UNLIMITED, database=""):
        super().__init__()
        self.machine, self.skew = machine, 0
        write_files(machine.home, {"config.toml": config})
        self.home = self.enter_context(closing(Home(machine.home, database=database)))
        real = self.home.clock
        self.home.clock = lambda: real() + self.skew
        self.server = self.enter_context(self._serving())
        self.url = self.server.url

    @property
    def workspace(self):
        return Workspace(self.home, is_global=True)

    def client(self, authorization="", **options):
        headers = {"Authorization": authorization} if authorization else {}
        # Reading the system's certificates would take longer than most tests.
        return self.enter_context(Client(base_url=self.url, headers=headers, verify=False, timeout=30, **options))

    def key(self, name, *roles):
        people.grant(self.workspace, name, roles)
        return credentials.make_key(self.workspace, name, "test", roles).key

    def person(self, name, *roles):
        return self.client(f"Bearer {self.key(name, *roles)}")

    def link(self, name, *roles):
        people.grant(self.workspace, name, roles)
        return credentials.make_link(self.workspace, name, self.url)

    def browser(self, name, *roles):
        client = self.client()
        assert client.post("/signin", data={"link": self.link(name, *roles).partition("=")[2]}).status_code == 303
        return client

    def node(self, machine):
        """Have `machine` join, and give a client with its credential."""
        machine.ok("join", self.url, nodes.invite(self.workspace).token)
        return self.client(f"Node {NodeKey.of(Home(machine.home), self.url).credential}")

    def submit(self, ref=PDF):
        return self.person("submitter", "submitter").send_json("/v1/submissions", ref=ref)["skills"][0]

    def approved(self, ref=PDF, **consent):
        approver, skill = self.person("approver", "approver"), self.submit(ref)
        return approver.send_json("/v1/approvals", ref=ref, digest=skill["digest"], **consent)["skills"][0]

    def events(self, *kinds):
        return [reading.cloud_event(record, "") for record in reading.records(self.home, reading.Filter(kinds))]

    @contextmanager
    def _serving(self):
        with prepare(self.home, read_settings(self.home.config(), port=0)) as listener:
            thread = threading.Thread(target=listener.run, args=[[listener.socket]])
            thread.start()
            try:
                yield listener.server
            finally:
                listener.should_exit = True
                thread.join()
