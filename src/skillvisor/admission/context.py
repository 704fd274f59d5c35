"""Everything besides the skill itself that a report depends on."""

from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.skill.limits import DEFAULT_LIMITS, Limits

# The id and name of a skill that is trusted already, and so worth imitating. There can be very many.
Approved = tuple[str, str]


class Root(NamedTuple):
    """A trusted key, certificate or SSH signer. `scope` is `*` or the source that it may vouch for."""

    name: str
    material: str
    scope: str = "*"


class Endpoint(NamedTuple):
    """An OpenAI-compatible API. The key is named, not held, so that it is never pickled or hashed."""

    url: str
    model: str
    key_variable: str = ""
    timeout: float = 60
    chunk_characters: int = 48_000


class Context(NamedTuple):
    limits: Limits = DEFAULT_LIMITS
    # PEM public keys or CA certificates, for skill.oms.sig.
    publisher_roots: tuple[Root, ...] = ()
    # OpenSSH public keys, for signed commits.
    allowed_signers: tuple[Root, ...] = ()
    # The keys of the organisation's CI, and the results that it signed as (digest, envelope).
    attesters: tuple[Root, ...] = ()
    test_results: tuple[tuple[str, str], ...] = ()
    approved: Sequence[Approved] = ()
    osv_folder: str = ""
    # The organisation's rule files, as (name, TOML text).
    extra_rules: tuple[tuple[str, str], ...] = ()
    second_opinion: Endpoint | None = None
