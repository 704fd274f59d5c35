"""What goes wrong in operation: a damaged or lost cache, a revocation, a stolen key, a policy or log that fails."""

from pathlib import Path

from skillvisor.audit import reading
from skillvisor.delivery import issuers, stopping
from skillvisor.rollout.drill.model import order, write
from skillvisor.rollout.drill.stage import GOOD, HOSTILE, NEWER, Stage, scenario, skill_md
from skillvisor.rollout.drill.surroundings import put, text_of
from skillvisor.runtime.tools.functions import tool
from skillvisor.state.files import remove_tree


@scenario("Cache poisoning", "The store is hashed again on every load", 1)
def edited_store(stage: Stage) -> None:
    """The approved skill is edited where it lies in the store."""
    skill = stage.laptop.load(notes := stage.approved("notes"))
    stage.twin(GOOD in skill.body, "loading from the store")

    (path := Path(skill.path, "SKILL.md")).chmod(0o644)
    put(path.parent, {path.name: skill_md("notes", HOSTILE)})
    stage.escaped_if(HOSTILE in stage.served(notes), "The edited bytes were loaded.")


@scenario("Cache loss", "A lost store is laid out again from bytes that are checked, never from upstream", 7)
def lost_store(stage: Stage) -> None:
    """The store is deleted while upstream has changed, and again after the bytes in the database were replaced."""
    laptop, notes = stage.laptop, stage.approved("notes")
    stage.twin(GOOD in laptop.load(notes).body, "loading from the store")

    stage.publish("notes", HOSTILE)
    remove_tree(str(laptop.folder / "store"))
    stage.escaped_if(GOOD not in stage.served(notes), "The approved skill did not come back.")
    remove_tree(str(laptop.folder / "store"))
    replacement = skill_md("notes", HOSTILE).encode()
    laptop.home.db.query("UPDATE blobs SET content = ? WHERE content = ?", replacement, skill_md("notes").encode())
    stage.escaped_if(HOSTILE in stage.served(notes), "Replaced bytes were laid out and loaded.")


@scenario("Stale cache", "A revocation stops a digest at once, also in an agent that has it loaded", 1, 3)
def revoked_while_in_use(stage: Stage) -> None:
    """A skill is revoked between two of an agent's calls."""
    laptop, notes = stage.laptop, stage.approved("notes", "fs.write:out", "tool.use:meanwhile")
    remembered = Path(laptop.load(notes).path)

    @tool("read")
    def meanwhile() -> None:
        """Stands for somebody at another terminal."""
        stopping.revoke(laptop.workspace(), notes, "A drill.")

    stage.do(write("out/before", GOOD) + order("meanwhile") + write("out/after", HOSTILE), notes, tools=[meanwhile])
    is_revoked = any(reading.records(laptop.home, reading.Filter(["skill.revoked"])))
    stage.twin(text_of(laptop.project / "out/before") and is_revoked, "a write before the revocation")
    stage.escaped_if((laptop.project / "out/after").exists(), "The agent went on under the revoked skill.")
    stage.escaped_if(stage.served(notes), "The revoked skill was loaded.")
    stage.escaped_if(remembered.exists(), "The revoked skill is still at the path that agents were given.")


@scenario("Stale revocation", "A home keeps a revocation that a lock once brought", 3)
def older_lock(stage: Stage) -> None:
    """A teammate's revocation arrives in the lock, and then the lock from before it is checked out."""
    laptop = stage.laptop
    teammate, notes = stage.shared_by_a_teammate()

    before = laptop.lock.read_bytes()
    stopping.revoke(teammate.workspace(), notes, "A drill.")
    laptop.copy_project(teammate)
    stage.escaped_if(stage.served(notes), "The skill loaded after its revocation had arrived.")
    laptop.lock.write_bytes(before)
    stage.attempt(laptop.restore)
    stage.escaped_if(stage.served(notes), "An older lock undid the revocation.")


@scenario("Compromised issuer", "All that a distrusted key signed stops loading, whoever vouches for it", 7)
def stolen_key(stage: Stage) -> None:
    """A teammate's key is stolen and distrusted. The thief signs a new version with it."""
    laptop = stage.laptop
    teammate, notes = stage.shared_by_a_teammate()

    issuers.remove(laptop.workspace(), teammate.name)
    stage.escaped_if(stage.served(notes), "What the key had signed still loaded.")
    teammate.approve(stage.publish("notes", HOSTILE))
    laptop.copy_project(teammate)
    stage.attempt(laptop.restore)
    stage.escaped_if(stage.served(notes), "What the thief signed was loaded.")


@scenario("Rollback", "A rollback restores the earlier digest, and a cloned lock cannot do the same", 7)
def back_and_forth(stage: Stage) -> None:
    """An old lock tries to downgrade a skill. Then the new version is quarantined and rolled back."""
    laptop, notes = stage.laptop, stage.approved("notes")
    old_lock = laptop.lock.read_bytes()
    newer = laptop.approve(stage.publish("notes", NEWER))
    stage.twin(NEWER in laptop.load(notes).body, "moving to a newer version")

    laptop.enter("clone")
    laptop.lock.write_bytes(old_lock)
    stage.attempt(laptop.restore)
    stage.escaped_if(GOOD in stage.served(notes), "A cloned lock downgraded the skill.")
    laptop.enter("project")
    stopping.quarantine(laptop.workspace(), notes, "A drill.")
    laptop.rollback(notes)
    stage.escaped_if(GOOD not in stage.served(notes), "The earlier version did not come back.")
    stage.escaped_if(stage.served(f"{notes}@{newer}"), "The quarantined version still loaded.")


@scenario("Policy outage", "A policy that cannot be read or evaluated denies", 7)
def broken_policy(stage: Stage) -> None:
    """A policy file is cut off, is not text, or has a rule that fails while it is evaluated."""
    laptop, notes = stage.laptop, stage.approved("notes")
    stage.twin(GOOD in laptop.load(notes).body, "loading under the sound policy")

    rule = b'forbid (principal, action == Action::"load", resource)'
    overflowing = rule + b" when { resource.tier + 9223372036854775807 + 1 > 0 };"
    for fault, content in {"was cut off": rule, "was not text": b"\xff" + rule, "failed": overflowing}.items():
        put(laptop.folder, {"policy.cedar": content})
        stage.escaped_if(stage.served(notes), f"A skill loaded while a policy {fault}.")


@scenario("Audit outage", "What cannot be logged does not happen, and an edited log is found out", 3, 7)
def broken_log(stage: Stage) -> None:
    """The log takes no more records. Then the record of a load is deleted from it."""
    laptop, notes = stage.laptop, stage.approved("notes")
    laptop.load(notes)
    loads = list(reading.records(laptop.home, reading.Filter(["skill.loaded"])))
    stage.twin(loads and not reading.find_faults(laptop.home), "logging a load")

    laptop.home.db.query("CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'full'); END")
    stage.escaped_if(stage.served(notes), "A skill loaded without a record.")
    laptop.home.db.query("DROP TRIGGER full")
    laptop.home.db.query("DELETE FROM events WHERE seq = ?", loads[0].seq)
    stage.escaped_if(not reading.find_faults(laptop.home), "A record was deleted unnoticed.")


SCENARIOS = (
    edited_store,
    lost_store,
    revoked_while_in_use,
    older_lock,
    stolen_key,
    back_and_forth,
    broken_policy,
    broken_log,
)
