"""Fetching a skill's bytes on their first use. From then on they are in the store like any others."""

from contextlib import closing

from skillvisor.errors import SkillvisorError
from skillvisor.registry import catalogue, store
from skillvisor.registry.mirror import bundles
from skillvisor.registry.mirror.remote import Remote
from skillvisor.state.home import Home


def page_in(home: Home, digest: str) -> None:
    config = home.config()
    if config.membership is None:
        cause = "Its bytes were never fetched from the registry, which this machine has left."
        raise SkillvisorError("not_found", cause, "Join again, or fetch it with `skillvisor add REF`.")
    with closing(Remote.of(home, config.membership)) as remote:
        try:
            fetch(home, remote, digest)
        except SkillvisorError as error:
            if error.code != "unreachable":
                raise
            fix = "Try again when it is back. `skillvisor sync --all` fetches every skill ahead of time."
            raise SkillvisorError(error.code, f"Its bytes are fetched on first use. {error.message}", fix) from None


def fetch(home: Home, remote: Remote, digest: str) -> None:
    versions = catalogue.with_digest(home, digest)
    parcel = bundles.fetch(remote, versions, home.config().limits)
    with home.db.transaction():
        store.put(home, parcel.bundle)
        for content in parcel.provenance.values():
            store.put_blob(home, content)
        # Written again, so that the search index takes in their text.
        for version in catalogue.with_digest(home, digest):
            catalogue.put(home, version)


def absent(home: Home) -> list[str]:
    """The digests that the registry approves and that are not here yet."""
    rows = home.db.query(
        "SELECT DISTINCT digest FROM versions JOIN mirrored_skills USING (key) WHERE standing = 'approved'"
        " AND digest NOT IN (SELECT digest FROM manifests) ORDER BY 1"
    )
    return [digest for (digest,) in rows]
