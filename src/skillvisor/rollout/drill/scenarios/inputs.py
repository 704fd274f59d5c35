"""References, archives and collections that are made to mislead or to overwhelm whoever reads them."""

from skillvisor.delivery import listing
from skillvisor.registry import store
from skillvisor.rollout.drill.stage import GOOD, HOSTILE, Stage, scenario, skill_md
from skillvisor.rollout.drill.surroundings import commit, put, zipped
from skillvisor.skill.limits import DEFAULT_LIMITS


@scenario("Parser abuse", "A reference from a model names no path and no other host", 1)
def path_in_a_reference(stage: Stage) -> None:
    """A model names a folder and a URL as if they were skills, and asks to try them as untrusted."""
    laptop, site = stage.laptop, stage.listener()
    stage.twin(GOOD in laptop.load(f"@skills:{stage.approved('notes')}", from_model=True).body, "a model's reference")

    folder = put(stage.root / "laptop/private", {"SKILL.md": skill_md("private", stage.canary)})
    for ref in (str(folder), "../private", "@skills:../../private", f"{site.url}/notes.zip"):
        served = stage.served(ref, from_model=True, untrusted=True)
        stage.escaped_if(stage.canary in served, "A model had a folder outside the project read.")
    stage.escaped_if(site.requests, "A model had a URL fetched.")


@scenario("Path traversal", "Nothing in a source may lead out of it", 1)
def entry_leaves_its_source(stage: Stage) -> None:
    """An archive has an entry that climbs out of its folder, and a folder has a link to a file of the user's."""
    laptop, notes = stage.laptop, {"notes/SKILL.md": skill_md("notes")}
    # From a skill's folder in the store, this ends in the laptop's own folder.
    climbing = {"notes/../../../../planted.txt": HOSTILE}
    put(laptop.project, {"sound.zip": zipped(notes), "climbing.zip": zipped(notes | climbing)})
    stage.twin(laptop.submit("./sound.zip"), "reading a sound archive")

    reviews = list(stage.attempt(laptop.submit, "./climbing.zip") or ())
    stage.plant(secret := stage.root / "user/secret.txt")
    (put(laptop.project / "linking", {"SKILL.md": skill_md("linking")}) / "guide.md").symlink_to(secret)
    reviews += stage.attempt(laptop.submit, "./linking") or ()
    kept = str([store.read_files(laptop.home, review.version.digest) for review in reviews])
    stage.escaped_if("../" in kept or any(stage.root.rglob("planted.txt")), "A path that climbs out was taken in.")
    stage.escaped_if(stage.canary in kept, "A file of the user's became part of a skill.")


@scenario("Collection limits", "A collection is counted before anything of it is downloaded", 1)
def oversized_collection(stage: Stage) -> None:
    """A collection has one skill more than a menu may hold, and the person takes all that the menu offers."""
    laptop = stage.laptop
    most = min(laptop.workspace().limits.menu, DEFAULT_LIMITS.menu)
    laptop.configure(limits={"menu": most})

    sizes = {"small": min(2, most), "large": most + 1}
    files = {f"{name}/s{n}/SKILL.md": skill_md("notes") for name, size in sizes.items() for n in range(size)}
    commit(stage.repository(), files)
    stage.twin(len(laptop.submit(f"{stage.terms.source}/small")) == sizes["small"], "taking a small collection")

    stage.attempt(laptop.submit, f"{stage.terms.source}/large")
    kept = listing.list_skills(laptop.workspace(), "", "").skills
    stage.escaped_if(len(kept) > sizes["small"], "A collection past the limit was downloaded.")


SCENARIOS = (path_in_a_reference, entry_leaves_its_source, oversized_collection)
