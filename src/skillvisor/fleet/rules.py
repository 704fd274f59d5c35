"""The issuers, policy and offline limits that a registry hands its nodes."""

import os

import msgspec

from skillvisor.fleet import ledger
from skillvisor.policy.engine import PolicyFile, validate
from skillvisor.registry.mirror.tree import Authority, Rules
from skillvisor.state import keyring
from skillvisor.state.files import read_text, write_atomically
from skillvisor.state.home import Home
from skillvisor.trust.freshness import parse_limits
from skillvisor.trust.keys import Issuer


def adopt_edits(home: Home) -> None:
    """Make this home's policy and limits the registry's, if they were edited here. Broken ones raise.

    Only an edit counts, so a new replica without files does not wipe out what another has published.
    """
    config = home.config()
    policy = config.own_policy()
    offline = parse_limits(config.registry.offline)
    rules = Rules(policy.preset, _by_name(policy.granting), _by_name(policy.restricting), offline)
    path, text = os.path.join(home.path, "published-rules.json"), msgspec.json.encode(rules).decode()
    was_published = text == (read_text(path, 1 << 26) or msgspec.json.encode(Rules()).decode())
    if was_published and (rules == Rules() or ledger.recall(home, "rules")):
        return
    for file in policy.granting + policy.restricting:
        validate(file)
    ledger.remember(home, "rules", msgspec.to_builtins(rules))
    write_atomically(path, text.encode())


def in_force(home: Home) -> Rules:
    return msgspec.convert(ledger.recall(home, "rules", {}), Rules)


def authority(home: Home) -> Authority:
    """Keys that another registry vouches for are left out: trust is not passed on."""
    issuers: dict[str, Issuer] = {}
    for key in keyring.list_keys(home):
        if key.trusted and key.origin != keyring.REGISTRY:
            earlier = issuers[key.keyid].scopes if key.keyid in issuers else ()
            issuers[key.keyid] = Issuer(key.keyid, key.name, key.public_key, tuple(sorted({*earlier, *key.scopes})))
    return Authority([issuers[keyid] for keyid in sorted(issuers)], in_force(home))


def _by_name(files: tuple[PolicyFile, ...]) -> dict[str, str]:
    return {f"{number}-{os.path.basename(file.name)}": file.text for number, file in enumerate(files, start=1)}
