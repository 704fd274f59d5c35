"""What this home gives the analysis besides the skill itself."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from skillvisor.admission.context import Context, Endpoint, Root
from skillvisor.errors import SkillvisorError
from skillvisor.policy.addresses import is_loopback
from skillvisor.state.config import Config
from skillvisor.state.files import read_text
from skillvisor.state.home import Home


class AdmissionSettings(NamedTuple):
    osv_folder: str = ""
    opinion_url: str = ""
    opinion_model: str = ""
    opinion_key_variable: str = ""
    opinion_timeout_seconds: float = 60.0
    opinion_chunk_characters: int = 48_000


def configured_context(config: Config) -> Context:
    """The part that is in files, which needs no database."""
    settings = config.section("admission", AdmissionSettings)
    layer = config.system if "osv_folder" in config.system.tables.get("admission", {}) else config.user
    return Context(
        limits=config.limits,
        osv_folder=settings.osv_folder and os.path.join(layer.folder, os.path.expanduser(settings.osv_folder)),
        extra_rules=(*_rule_files(config.system.folder), *_rule_files(config.user.folder)),
        second_opinion=_endpoint(settings),
    )


def context_for(home: Home) -> Context:
    roots = home.db.query("SELECT kind, name, material, scope FROM admission_roots ORDER BY name, fingerprint, scope")
    approved = home.db.query("SELECT id, name FROM versions WHERE standing = 'approved' ORDER BY key")

    def of_kind(kind: str) -> tuple[Root, ...]:
        return tuple(Root(*row[1:]) for row in roots if row[0] == kind)

    return configured_context(home.config())._replace(
        publisher_roots=of_kind("publisher"),
        allowed_signers=of_kind("signer"),
        attesters=of_kind("attester"),
        test_results=tuple((row[0], row[1]) for row in home.db.query("SELECT digest, envelope FROM test_results")),
        approved=approved,
    )


def _rule_files(folder: str) -> list[tuple[str, str]]:
    rules = os.path.join(folder, "rules.d")
    names = sorted(os.listdir(rules)) if os.path.isdir(rules) else []
    files = []
    for path in (os.path.join(rules, name) for name in names if name.lower().endswith(".toml") and name[0] != "."):
        if (text := read_text(path)) is None:
            raise SkillvisorError("bad_rules", f"{path} is a link to nothing.", "Correct or remove it.")
        files.append((path, text))
    return files


def _endpoint(settings: AdmissionSettings) -> Endpoint | None:
    if not settings.opinion_url and not settings.opinion_model:
        return None
    fix = "Correct it under [admission] in config.toml."
    if not settings.opinion_url or not settings.opinion_model:
        raise SkillvisorError("bad_config", "A second opinion needs both opinion_url and opinion_model.", fix)
    url = urlsplit(settings.opinion_url)
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname or "")):
        raise SkillvisorError("bad_config", "opinion_url must use HTTPS, unless it is on this machine.", fix)
    return Endpoint(*settings[1:])
