"""Publishers and URNs. Both come from where a skill was fetched, never from what it says of itself."""

import re
from urllib.parse import quote, urlsplit

from skillvisor.errors import SkillvisorError
from skillvisor.skill.ids import is_local, locate

# No GitHub account starts with an underscore, so other sources cannot borrow one's name.
LOCAL_PUBLISHER = "_local"


def publisher_of(skill_id: str) -> str:
    kind, source, _ = locate(skill_id)
    if kind in ("gh", "hub"):
        owner = source.partition(":")[2].partition("/")[0].lower()
        return owner if kind == "gh" else f"_hub.{owner}"
    if is_local(skill_id) or source.startswith("git+file:"):
        return LOCAL_PUBLISHER
    url = source.removeprefix("git+")
    parts = urlsplit(url if "://" in url else "ssh://" + url.replace(":", "/", 1))
    return f"{parts.hostname}~{parts.path.strip('/').partition('/')[0] if kind == 'git' else 'web'}"


def make_urn(org: str, publisher: str, name: str, digest: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,30}[a-z0-9]", org):
        fix = "Set `org` under [approvals] to 2 to 32 lower-case letters, digits and hyphens."
        raise SkillvisorError("bad_config", f"{org!r} cannot be the organisation in a URN.", fix)
    publisher, name = quote(publisher, safe=""), quote(name, safe="")
    return f"urn:{org}:skill:{publisher}/{name}@{digest}"
