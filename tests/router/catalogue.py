"""A few skills, as short as a team writes them."""

from skillvisor.router.index import Index
from skillvisor.router.profile import Skill
from tests.machines import skill_md

PDF_BODY = """Open the document with pypdf and list its fields. Ask for any value that is missing.
Write each value to its field. Flatten the form only when asked to. Render the first page to check the result."""
SKILLS = {
    "pdf": ("Fill in PDF forms, merge and split PDF files, and extract text from them.", PDF_BODY),
    "deploy": ("Deploy a service to Kubernetes with Helm.", "Run helm upgrade and watch the rollout."),
    "release-notes": ("Write release notes from the git history.", "Group the commits by kind."),
    "sql-tuning": ("Speed up slow PostgreSQL queries with indexes.", "Read the EXPLAIN plan first."),
}


def files(skills=SKILLS):
    return {f"{name}/SKILL.md": skill_md(name, body, description) for name, (description, body) in skills.items()}


def index_of(skills):
    """Skills are as old as their place in `skills`."""
    index = Index()
    index.update(
        Skill(key, name, "", name, description, skill_md(name, body, description))
        for key, (name, (description, body)) in enumerate(skills.items())
    )
    return index


def names(machine, *arguments):
    return [result["name"] for result in machine.ok("search", *arguments)["results"]]
