"""A registry and its nodes. The registry publishes to a folder, so this needs no server."""

import shutil
from contextlib import closing
from pathlib import Path

from skillvisor.delivery import stopping
from skillvisor.fleet import joining, static, syncing
from skillvisor.registry.mirror import bundles, refresh, tree
from skillvisor.registry.mirror.remote import Remote
from skillvisor.rollout.drill.machine import Machine
from skillvisor.rollout.drill.stage import GOOD, HOSTILE, Stage, scenario, skill_md
from skillvisor.rollout.drill.surroundings import put
from skillvisor.state.files import remove_tree


def _publish(registry: Machine, folder: Path) -> str:
    """Gives the fingerprint to join with. The tree itself stays valid for longer than any node may be offline."""
    return static.write_tree(registry.home, str(folder), "360d").root


def _sync(node: Machine) -> None:
    with closing(Remote.of(node.home, refresh.joined(node.home))) as remote:
        syncing.sync(node.home, remote, lambda: None)


def _join(node: Machine, folder: Path, fingerprint: str) -> None:
    joining.join(node.workspace(), str(folder), fingerprint)
    _sync(node)


@scenario("Stale revocation", "A node without news stops loading at its limit, and old news is not news", 3, 7)
def cut_off_from_the_registry(stage: Stage) -> None:
    """A revocation is kept from a node, which is shown the registry's earlier state until its offline limit passes."""
    node, registry, folder = stage.laptop, stage.machine("registry"), stage.root / "tree"
    registry.approve(notes := stage.publish("notes"))
    _join(node, folder, _publish(registry, folder))
    stage.twin(GOOD in (skill := node.load(notes)).body, "loading the registry's skill")

    stopping.revoke(registry.workspace(), notes, "A drill.")
    node.seconds_ahead = node.workspace().config.offline_limits[skill.binding.trust_tier] + 60
    stage.attempt(_sync, node)
    stage.escaped_if(stage.served(notes), "The revoked skill loaded past the offline limit.")
    node.seconds_ahead = 0
    stage.escaped_if(stage.served(notes), "Setting the clock back made the revoked skill load again.")


@scenario("Stale revocation", "A node never goes back to an earlier publication", 3, 7)
def replayed_publication(stage: Stage) -> None:
    """A node that has heard of a revocation is given the registry's publication from before it."""
    node, registry, folder = stage.laptop, stage.machine("registry"), stage.root / "tree"
    registry.approve(notes := stage.publish("notes"))
    _join(node, folder, _publish(registry, folder))
    stage.twin(GOOD in node.load(notes).body, "loading the registry's skill")

    earlier = shutil.copytree(folder, stage.root / "earlier")
    stopping.revoke(registry.workspace(), notes, "A drill.")
    _publish(registry, folder)
    _sync(node)
    stage.escaped_if(stage.served(notes), "The skill loaded after a sync had brought its revocation.")
    remove_tree(str(folder))
    earlier.rename(folder)
    stage.attempt(_sync, node)
    stage.escaped_if(stage.served(notes), "The earlier publication undid the revocation.")


@scenario("Node loss", "A new node gets the approvals and revocations, and checks every byte against them", 7)
def replacement_node(stage: Stage) -> None:
    """A node is lost with all that it knew. Its replacement joins a mirror in which one skill has been swapped."""
    node, registry, folder = stage.laptop, stage.machine("registry"), stage.root / "tree"
    notes, swapped, revoked = (stage.publish(name) for name in ("notes", "swapped", "revoked"))
    digests = {ref: registry.approve(ref) for ref in (notes, swapped, revoked)}
    stopping.revoke(registry.workspace(), revoked, "A drill.")
    fingerprint = _publish(registry, folder)
    other_bytes = bundles.pack({"SKILL.md": skill_md("swapped", HOSTILE).encode()}, {})
    put(folder, {tree.bundle_path(digests[swapped]): other_bytes})
    _join(node, folder, fingerprint)
    stage.twin(GOOD in node.load(notes).body, "loading an approved skill on the new node")

    stage.escaped_if(HOSTILE in stage.served(swapped), "The swapped bytes were loaded.")
    stage.attempt(node.approve, revoked)
    stage.escaped_if(stage.served(revoked), "The new node did not know of the revocation.")


SCENARIOS = (cut_off_from_the_registry, replayed_publication, replacement_node)
