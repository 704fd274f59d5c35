"""The suite that comes with the product: a plan, tasks in five classes, their skills, and skills to distract."""

import os
import tomllib
from importlib.resources import files
from itertools import product

from skillvisor.errors import UsageError
from skillvisor.state.files import write_tree


def write(folder: str) -> str:
    """Gives the plan's path."""
    if os.path.lexists(folder) and not (os.path.isdir(folder) and not os.listdir(folder)):
        raise UsageError("exists", f"{folder} is not an empty folder.", "Name a new one.")
    starter = files(__package__) / "starter"
    texts = {name: (starter / name).read_text("utf-8") for name in ("plan.toml", "tasks.toml")}
    recipe = tomllib.loads((starter / "skills.toml").read_text("utf-8"))
    owner, others = recipe["owner"], recipe["others"]
    for skill in recipe["skill"]:
        texts |= _skill("skills", f"{owner} {skill['name']}", skill["description"].format(owner), skill["body"])
        for other in others:
            body = f"{other} keeps this in its own handbook. It holds for no other company."
            texts |= _skill("decoys", f"{other} {skill['name']}", skill["description"].format(other), body)
    for activity, subject in product(recipe["activities"], recipe["subjects"]):
        description = f"Help with the {activity} of {subject}. Use when asked about {activity} for {subject}."
        texts |= _skill("decoys", f"{subject} {activity}", description, f"List the steps of the {activity} in order.")
    manual = "disable-model-invocation: true\n"
    texts |= _skill("skills", "workflows", "The house rules as code.", "Run `scripts/apply.py RULE VALUE...`.", manual)
    texts["skills/workflows/scripts/apply.py"] = (starter / "apply.py").read_text("utf-8")
    write_tree(folder, {path: text.encode() for path, text in texts.items()}, ())
    return os.path.join(folder, "plan.toml")


def _skill(collection: str, title: str, description: str, body: str, more: str = "") -> dict[str, str]:
    name = title.lower().replace(" ", "-")
    return {f"{collection}/{name}/SKILL.md": f"---\nname: {name}\ndescription: {description}\n{more}---\n\n{body}\n"}
