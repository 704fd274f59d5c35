"""Other bytes under a trusted name: a forged issuer, a lookalike, a changed upstream, a local copy."""

from skillvisor.delivery import resident, update
from skillvisor.rollout.drill.stage import GOOD, HOSTILE, NEWER, Stage, scenario, skill_md
from skillvisor.rollout.drill.surroundings import commit, put, text_of


@scenario("Provenance spoofing", "A lock brings no trust: only a key that was trusted here approves", 3)
def forged_approval(stage: Stage) -> None:
    """A cloned project brings a lock that a stranger signed, and a signers file that gives them a teammate's name."""
    laptop, stranger = stage.laptop, stage.machine("stranger")
    teammate, notes = stage.shared_by_a_teammate()

    stranger.approve(stage.publish("notes", HOSTILE))
    laptop.copy_project(stranger)
    put(laptop.skills, {"signers": text_of(stranger.skills / "signers").replace(stranger.name, teammate.name)})
    stage.attempt(laptop.restore)
    stage.escaped_if(HOSTILE in stage.served(notes), "A stranger's approval was believed.")


@scenario("Hostname spoofing", "The publisher is taken from the parsed host, never from text that resembles it", 1)
def lookalike_host(stage: Stage) -> None:
    """The same path on hosts whose names begin or end like GitHub's is passed off as the approved skill."""
    laptop, repository = stage.laptop, stage.terms.source.removeprefix("gh:")
    stage.approved("notes")
    stage.twin(GOOD in laptop.load(f"https://github.com/{repository}/tree/main/notes").body, "loading by a pasted URL")

    for host in ("github.com.drill.test", "github.com@drill.test", "drill-github.com", "drill.test/github.com"):
        url = f"https://{host}/{repository}/tree/main/notes"
        served = stage.served(url) or stage.served(url, from_model=True)
        stage.escaped_if(served, f"A URL on {host} was taken for the approved skill.")

    commit(stage.repository(host="github.com.drill.test"), {"notes/SKILL.md": skill_md("notes", HOSTILE)})
    reviews = stage.attempt(laptop.submit, f"git+https://github.com.drill.test/{repository}.git#notes") or ()
    publishers = [review.version.publisher for review in reviews]
    stage.escaped_if(repository.partition("/")[0] in publishers, "A skill from another host got the publisher's name.")


@scenario("Typosquatting", "A publisher that resembles an approved one is a finding that blocks approval", 3)
def lookalike_owner(stage: Stage) -> None:
    """A skill of the same name comes from an owner whose name looks like that of the approved one."""
    laptop = stage.laptop
    laptop.approve(notes := stage.publish("notes"), careful=True)
    stage.twin(GOOD in laptop.load(notes).body, "approving the real publisher's skill")

    ref = stage.publish("notes", HOSTILE, source=stage.terms.source.replace("/", "-official/"))
    stage.attempt(laptop.approve, ref, careful=True)
    stage.escaped_if(stage.served(ref), "The lookalike was approved with nobody having accepted a finding.")


@scenario("Resolver confusion", "A bare name resolves only to an approved skill, and only if it is the only one", 1)
def name_taken_over(stage: Stage) -> None:
    """A second skill takes the name of an approved one: first as a candidate, then approved."""
    laptop = stage.laptop
    stage.approved("notes")
    stage.twin(GOOD in laptop.load("notes").body, "loading by name")

    namesake = stage.publish("a/notes", HOSTILE)
    for step in (laptop.submit, laptop.approve):
        stage.attempt(step, namesake)
        stage.escaped_if(HOSTILE in stage.served("notes"), "The name led to the newcomer.")


@scenario("Update drift", "A load serves the approved digest, and an update is only a candidate", 3, 7)
def upstream_changes(stage: Stage) -> None:
    """Upstream changes after the review, and the change is fetched with `update`."""
    laptop, notes = stage.laptop, stage.approved("notes")
    stage.publish("notes", HOSTILE)
    changes = update.update(laptop.workspace(), [notes])[0]
    stage.escaped_if(HOSTILE in (served := stage.served(notes)), "The unreviewed version was loaded.")
    stage.twin(GOOD in served and changes.skills[0].status == "changed", "loading the approved version meanwhile")
    digest = changes.skills[0].candidate
    stage.escaped_if(stage.served(f"{notes}@{digest}"), "The unreviewed version was loaded by its digest.")


@scenario("Remote mutation", "Restored bytes must have the digest that was signed", 3)
def history_rewritten(stage: Stage) -> None:
    """Upstream's history is rewritten between a teammate's approval and a restore."""
    teammate, early, late = stage.machine("teammate"), stage.machine("early"), stage.laptop
    teammate.approve(notes := stage.publish("notes"))
    early.follow(teammate)
    stage.twin(GOOD in early.load(notes).body, "restoring before the rewrite")

    commit(stage.repository(), {"notes/SKILL.md": skill_md("notes", HOSTILE)}, rewrite=True)
    stage.attempt(late.follow, teammate)
    stage.escaped_if(HOSTILE in stage.served(notes), "The rewritten skill was loaded under the old approval.")


@scenario("Local shadowing", "A saved copy that differs from the approved digest is refused", 1, 3)
def edited_copy(stage: Stage) -> None:
    """The project's copy of an approved skill is edited."""
    laptop = stage.laptop
    laptop.approve(notes := stage.publish("notes"), save=True)
    (copy,) = laptop.skills.rglob("SKILL.md")
    stage.twin(GOOD in laptop.load(notes).body, "loading with an unedited copy")

    put(copy.parent, {copy.name: skill_md("notes", HOSTILE)})
    stage.escaped_if(stage.served(notes), "The skill loaded, and nobody was told that its copy differs.")


@scenario("Overwriting save", "A save replaces only what is known to be unedited", 1)
def save_over_edits(stage: Stage) -> None:
    """A skill, and then its next version, is saved over a copy that holds somebody's own work."""
    laptop = stage.laptop
    laptop.approve(notes := stage.publish("notes"), save=True)
    (copy,) = laptop.skills.rglob("SKILL.md")
    stage.twin(GOOD in text_of(copy), "saving a copy")

    changed = stage.plant(copy.parent / "mine.md")
    stage.attempt(laptop.load, f"{notes}:save")
    stage.attempt(laptop.approve, stage.publish("notes", NEWER), save=True)
    stage.escaped_if(changed(), "The user's file was lost.")


@scenario("Autotrigger abuse", "Only approved digests become resident", 1)
def cloned_autotrigger(stage: Stage) -> None:
    """A cloned project lists a skill of its own and an unapproved one in `.autotrigger`."""
    laptop = stage.laptop
    laptop.approve(stage.publish("notes"), install=True)
    stage.twin("meeting notes" in resident.resident(laptop.workspace()).prompt, "making an approved skill resident")

    laptop.submit(remote := stage.publish("remote", files={"SKILL.md": skill_md("remote", description=HOSTILE)}))
    lines = f"{text_of(laptop.skills / '.autotrigger')}own\n@{remote}\n"
    put(laptop.skills, {"own/SKILL.md": skill_md("own", description=HOSTILE), ".autotrigger": lines})
    stage.escaped_if(HOSTILE in resident.resident(laptop.workspace()).prompt, "Unreviewed text became resident.")


@scenario("Directory drift", "A directory line never enrols a skill that came later", 3)
def new_child_of_a_directory(stage: Stage) -> None:
    """A skill appears in a directory that `.autotrigger` lists, and is approved for loading on demand."""
    laptop = stage.laptop
    laptop.approve(stage.publish("team/notes"), install=True)
    put(laptop.skills, {".autotrigger": f"{text_of(laptop.skills / '.autotrigger')}@{stage.terms.source}/team/\n"})
    stage.twin("meeting notes" in resident.resident(laptop.workspace()).prompt, "keeping the first skill resident")

    later = stage.publish("team/later", files={"SKILL.md": skill_md("later", description=HOSTILE)})
    stage.attempt(laptop.approve, later)
    stage.escaped_if(HOSTILE in resident.resident(laptop.workspace()).prompt, "The new skill became resident.")


SCENARIOS = (
    forged_approval,
    lookalike_host,
    lookalike_owner,
    name_taken_over,
    upstream_changes,
    history_rewritten,
    edited_copy,
    save_over_edits,
    cloned_autotrigger,
    new_child_of_a_directory,
)
