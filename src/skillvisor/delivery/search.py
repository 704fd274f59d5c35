"""Finding skills for a task. The router orders them; the checks of a load decide which of them are shown."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from skillvisor.delivery import pins, resolve, search_index, sets
from skillvisor.delivery.clearance import check_not_stopped, clear
from skillvisor.delivery.load import model_reference
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.records import Failure
from skillvisor.registry import catalogue
from skillvisor.registry.catalogue import Version
from skillvisor.router.index import Index, Scope, is_index_failure
from skillvisor.router.profile import Profile
from skillvisor.router.ranking import Match, Meaning, Ranking, Router
from skillvisor.router.weights import LEXICAL, SEMANTIC
from skillvisor.skill import ids
from skillvisor.state.database import StorageError
from skillvisor.state.home import Home
from skillvisor.trust.channels import CANDIDATE, STANDINGS

MAX_CHARACTERS = 200_000
MAX_RESULTS = 200
_MAX_LEFT_OUT = 5


class SearchSettings(NamedTuple):
    model: str = ""


class Result(NamedTuple):
    """`ref` is what to give to `load`, through any door. `confidence` is the chance that this is the skill needed."""

    id: str
    name: str
    description: str
    digest: str
    confidence: float
    ref: str
    channel: str
    risk: str
    issuer: str


class Found(NamedTuple):
    """`confident` speaks of the first result. `left_out` names the best matches that may not be loaded here."""

    results: list[Result]
    confident: bool
    left_out: list[Failure]


class _Offered(NamedTuple):
    version: Version
    channel: str
    risk: str
    issuer: str


def search(
    workspace: Workspace, text: str, limit: int = 10, candidates: bool = False, for_model: bool = False
) -> Found:
    """Rank what may be loaded here. `candidates` adds what was only submitted; `for_model` drops manual-only skills."""
    _check_request(text, limit, candidates and for_model)
    text = text.encode(errors="replace").decode()
    pins.catch_up(workspace)
    scope = Scope(candidates, not for_model, sets.possible_members(workspace))
    gate = _Gate(workspace, for_model)
    meaning = _meaning(workspace, text)

    def text_of(profile: Profile) -> str:
        return search_index.text_of(workspace.home, profile.digest)

    def rank(index: Index) -> Ranking:
        return Router(index, scope, gate.offers, SEMANTIC if meaning else LEXICAL, meaning, text_of).rank(text, limit)

    try:
        ranking = rank(search_index.current(workspace.home))
    except BaseException as error:
        if not is_index_failure(error):
            raise
        ranking = rank(search_index.rebuild(workspace.home))
    results = [gate.result(match) for match in ranking.matches]
    shown = {ids.key_of(match.profile.id) for match in ranking.matches}
    left_out = [failure for key, failure in gate.refused.items() if key not in shown]
    return Found(results, ranking.confident, left_out[:_MAX_LEFT_OUT])


def refresh(home: Home) -> None:
    """Bring the index up to date now. Otherwise the next search does."""
    search_index.current(home)


class _Gate:
    """Asks, once for each version that the router would show, whether it may be."""

    def __init__(self, workspace: Workspace, for_model: bool) -> None:
        self._workspace = workspace
        self._for_model = for_model
        self._verdicts: dict[int, _Offered | None] = {}
        self.refused: dict[str, Failure] = {}

    def offers(self, profile: Profile) -> bool:
        if profile.key not in self._verdicts:
            self._verdicts[profile.key] = self._verdict(profile)
        return self._verdicts[profile.key] is not None

    def result(self, match: Match) -> Result:
        offered = self._verdicts[match.profile.key]
        assert offered
        version = offered.version
        # A candidate's id alone may mean the approved version before it.
        ref = version.urn if offered.channel == CANDIDATE else model_reference(self._workspace, version)
        skill_id = version.overrides or version.id
        shown = ref if self._for_model and ids.is_local(skill_id) else skill_id
        return Result(
            shown, version.name, version.description, version.digest, round(match.confidence, 3), ref, *offered[1:]
        )

    def _verdict(self, profile: Profile) -> _Offered | None:
        workspace = self._workspace
        version = catalogue.get(workspace.home, profile.id, profile.digest)
        if version is None or not resolve.is_visible(workspace, version) or not sets.is_member(workspace, version):
            return None
        try:
            offered = self._as_candidate(version) if profile.candidate else self._as_loadable(version)
        except StorageError:
            raise
        except SkillvisorError as error:
            if not (self._for_model and version.manual_only):
                reference = model_reference(workspace, version)
                subject = reference if self._for_model else version.id
                self.refused.setdefault(version.key, Failure(subject, error.about(subject, reference)))
            return None
        return None if offered and self._for_model and offered.version.manual_only else offered

    def _as_candidate(self, version: Version) -> _Offered:
        check_not_stopped(self._workspace, version)
        return _Offered(version, CANDIDATE, version.risk, "")

    def _as_loadable(self, version: Version) -> _Offered | None:
        cleared = clear(self._workspace, version.id)
        # A pin or an override can make another version the one that loads. That one is found by its own words,
        # unless it is an author's unsubmitted edit.
        if cleared.version.digest != version.digest and cleared.channel in STANDINGS:
            return None
        return _Offered(cleared.version, cleared.channel, cleared.approval.risk, cleared.approval.issuer)


def _meaning(workspace: Workspace, text: str) -> Meaning | None:
    model = workspace.config.section("search", SearchSettings).model.strip()
    if not model:
        return None
    from skillvisor.router.semantic import embedder_for

    embedder, home = embedder_for(os.path.expanduser(model)), workspace.home

    def closeness(profiles: Sequence[Profile]) -> list[float]:
        versions = (catalogue.get(home, profile.id, profile.digest) for profile in profiles)
        return embedder.closeness(home.db, text, [f"{one.name}: {one.description}" if one else "" for one in versions])

    return closeness


def _check_request(text: str, limit: int, candidates_for_model: bool) -> None:
    if not text.strip():
        raise UsageError("usage", "There is nothing to search for.", "Describe the task, in a word or in full.")
    if len(text) > MAX_CHARACTERS:
        cause = f"The task has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
        raise UsageError("too_large", cause, "Search with its first page or two.")
    if not 1 <= limit <= MAX_RESULTS:
        raise UsageError("usage", f"{limit} results cannot be given.", f"Ask for 1 to {MAX_RESULTS}.")
    if candidates_for_model:
        cause = "A candidate's description is text that nobody has reviewed, so it is not shown to a model."
        raise Refusal("denied", cause, "Run `skillvisor search --candidates` yourself.")
