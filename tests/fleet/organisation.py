"""An organisation: its owner's machine, a real server on it, and the machines that join."""

import time
from contextlib import ExitStack

from tests.machines import Machine, skill_md
from tests.server.registries import UNLIMITED, Registry

PDF, DEPLOY = "gh:acme/skills/pdf", "gh:acme/skills/deploy"
SKILLS = {
    "pdf/SKILL.md": skill_md(),
    "deploy/SKILL.md": skill_md("deploy", "Ship it.", "Deploy the service to production."),
    "LICENSE": "MIT License\n",
}
HOUR, DAY = 3600, 86400


class Organisation(ExitStack):
    def __init__(self, root, database=""):
        super().__init__()
        self.root, self.database = root, database
        self.owner = outside_a_project(root / "owner")
        if database:
            self.owner.configure({"database.url": database})
        self.registry = None

    def approving(self, *names):
        for name in names:
            # deploy is admitted with a credential, which makes it L3.
            self.owner.add(f"gh:acme/skills/{name}", *(["--allow", "secret.read:TOKEN"] * (name == "deploy")))
        return self

    def serve(self, config=""):
        self.registry = self.enter_context(Registry(self.owner, f"{config}\n[server]\n{UNLIMITED}", self.database))
        return self.registry

    def stop(self):
        self.registry.close()

    def invitation(self, *options):
        return (self.registry or self.serve()).url, self.owner.ok("invite", *options)["token"]

    def node(self, name="laptop", *options):
        machine = outside_a_project(self.root / name)
        machine.ok("join", *self.invitation(*options), "--name", name)
        return machine

    def publish(self, name="tree"):
        """Write the static tree, and give what `join` needs."""
        written = self.owner.ok("registry", "publish", self.root / name)
        return self.root / name, written["root"]

    def static_node(self, name="offline"):
        machine = outside_a_project(self.root / name)
        machine.ok("join", *self.publish())
        return machine


def outside_a_project(root):
    (root / "work").mkdir(parents=True)
    return Machine(root, root / "work")


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.03)
