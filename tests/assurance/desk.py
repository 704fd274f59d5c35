"""One person with a writer and a reviewer, and an article in which everything is right."""

import json

from skillvisor.runtime.models import ScriptedModel
from tests.machines import skill_md, write_files

REPORT = 'The council voted 7 to 2\nto reopen the bridge. The chair said: "The bridge is safe again for everyone."\n'
VOTE = "The council voted 7 to 2 to reopen the bridge."
SAFE = '"The bridge is safe again for everyone," the chair said.'
TEXT = f"# Bridge\n\n{VOTE} {SAFE}\n\nA last line.\n"


def claim(name, text, quote="", source="report", **more):
    return {"id": name, "text": text, "evidence": [{"source": source, "quote": quote}] * bool(quote), **more}


CLAIMS = [claim("vote", VOTE, "voted 7 to 2 to reopen the bridge"), claim("safe", SAFE, "The bridge is safe again")]
SOURCES = [{"id": "report", "path": "report.txt"}]


class Desk:
    def __init__(self, machine):
        self.machine, self.api = machine, machine.api
        self.person = self.api.artifacts
        self.writer, self.reviewer = self.person.as_agent("writer"), self.person.as_agent("reviewer")
        self.write({"report.txt": REPORT})
        self.save()

    def write(self, files):
        write_files(self.machine.cwd, files)

    def save(self, text=TEXT, claims=CLAIMS, sources=SOURCES):
        self.write({"post.md": text, "post.md.claims.json": json.dumps({"sources": sources, "claims": claims})})
        return "post.md"

    def configure(self, text):
        self.machine.configure({"config.toml": text})

    def skill(self, body="Write short sentences.", files=None, allow=()):
        self.write({"style/SKILL.md": skill_md("style", body), **(files or {})})
        return self.api.add("./style", yes=True, allow=allow).skills[0].digest

    def run(self, *calls, skills=(), name="writer", **options):
        """The steps as a workload that has made these calls."""
        contract = self.api.execute_with_skill(
            "Write.", list(skills), ScriptedModel([*calls, "Done."], name), **options
        )
        return self.person.as_workload(contract.workload)

    def reviewed(self, writer=None, objections=(), **options):
        return self.reviewer.review((writer or self.writer).propose("post.md", **options).id, objections)

    def assured(self, writer=None, **options):
        return self.person.assure(self.reviewed(writer, **options).id)

    def approve(self, artifact):
        return self.person.approve(artifact.id, self.person.brief(artifact.id).digest)

    def approved(self, writer=None, **options):
        return self.approve(self.assured(writer, **options))


def codes(artifact):
    return sorted(finding.code for finding in artifact.findings)
