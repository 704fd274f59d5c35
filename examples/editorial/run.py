"""An editorial workflow, from sources to a verified publication. It keeps all of its state in one new folder.

python examples/editorial/run.py
python examples/editorial/run.py --url http://127.0.0.1:11434/v1 --writer qwen3 --reviewer llama3.1
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import script

from skillvisor import Skillvisor, SkillvisorError
from skillvisor.assurance.pipeline import Assignment, Stage
from skillvisor.runtime.openai_compatible import OpenAICompatible
from skillvisor.skill.text import one_line

ASSIGNMENT = Assignment(
    "footbridge.md",
    "Write a news item of four sentences about the footbridge.",
    ["sources/minutes.txt", "sources/inspection.html"],
    "public",
)


def models(options):
    if not options.url:
        print("The models are scripted: they play back fixed answers. Give --url for real ones.")
        return script.writer(), script.reviewer()
    key = os.environ.get("OPENAI_API_KEY", "")
    return (OpenAICompatible(name, options.url, api_key=key) for name in (options.writer, options.reviewer))


def main(options):
    folder = Path(options.folder or tempfile.mkdtemp(prefix="editorial-")).resolve()
    project = folder / "project"
    for part in ("sources", "skills"):
        shutil.copytree(Path(__file__).with_name(part), project / part, dirs_exist_ok=True)
    writer, reviewer = models(options)
    with Skillvisor(folder / "home", project) as skillvisor:
        skillvisor.add("./skills/house-style", "./skills/fact-check", yes=True)
        artifacts = skillvisor.artifacts
        item = artifacts.produce(ASSIGNMENT, Stage(writer, ["house-style"]), Stage(reviewer, ["fact-check"]))
        for event in artifacts.dossier(item.id).events:
            print(f"{event.what} {event.artifact[:19]}", *map(one_line, event.details), sep="\n    ")

        # This refuses unless the gate is open.
        briefing = artifacts.brief(item.id)
        print(f"\n{briefing.text}")
        if not options.yes and input("Approve it? [y/N]: ").strip().lower() not in ("y", "yes"):
            sys.exit("Nothing was published.")
        artifacts.approve(item.id, shown=briefing.digest)
        (path,) = artifacts.publish(item.id).published_to
        print(f"Published and verified: {path}, signed by {artifacts.verify(path).signed_by}")
        print(f"The dossier: SKILLVISOR_HOME={folder / 'home'} skillvisor artifact dossier {item.id[:19]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", help="an OpenAI-compatible endpoint; its key is read from OPENAI_API_KEY")
    parser.add_argument("--writer", help="the writer's model")
    parser.add_argument("--reviewer", help="the reviewer's model")
    parser.add_argument("--folder", help="where to keep the state and the publication")
    parser.add_argument("--yes", action="store_true", help="approve without asking")
    arguments = parser.parse_args()
    if arguments.url and not (arguments.writer and arguments.reviewer):
        parser.error("--url needs --writer and --reviewer")
    try:
        main(arguments)
    except SkillvisorError as error:
        sys.exit(one_line(f"{error.code}: {error}"))
    except EOFError:
        sys.exit("\nNobody answered, so nothing was published. --yes approves without asking.")
