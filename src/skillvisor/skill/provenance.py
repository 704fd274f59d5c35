"""Where a bundle came from, as its source reports it. Nothing here is taken from the skill's own words."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from skillvisor.skill.bundle import Bundle


class Fetched(NamedTuple):
    id: str
    publisher: str
    folder_name: str
    bundle: Bundle
    # The git commit or the index's digest; empty where the source has no revisions.
    revision: str = ""
    # The branch or tag that updates follow; empty for the default branch.
    follows: str = ""
    # The raw git commit object, with its signature if it has one.
    commit: bytes = b""
    # The nearest LICENSE or COPYING files above the skill in its source, by name.
    licences: Mapping[str, bytes] = MappingProxyType({})
