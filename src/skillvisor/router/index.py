"""The inverted index. Queries are built from terms and never parsed, so a task's text cannot become syntax."""

import json
import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import tantivy
from tantivy import DocAddress, Occur, Query

from skillvisor.router.profile import MAX_DESCRIPTION, MAX_NAME, MAX_TEXT, Profile, Removal, Skill, profile_of
from skillvisor.router.task import Task, read_task
from skillvisor.router.words import PLAIN, ideographs, segmented

# Changes whenever the schema, or what is put in it, does. An index of another format is never opened.
FORMAT = "1"
SCHEMA = (
    tantivy.SchemaBuilder()
    .add_unsigned_field("key", indexed=True, fast=True)
    .add_unsigned_field("twin_print", indexed=True, fast=True)
    .add_unsigned_field("body_print", indexed=True)
    .add_boolean_field("candidate", fast=True)
    .add_text_field("version", tokenizer_name="raw", index_option="basic")
    .add_text_field("tags", tokenizer_name="raw", index_option="basic")
    .add_text_field("id", tokenizer_name="raw", index_option="basic")
    .add_text_field("summary", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("body", tokenizer_name="plain", index_option="freq")
    .add_bytes_field("stored", stored=True)
    .build()
)
_SUMMARY_BOOST = 0.25
_HITS_PER_RESULT = 22
_MAX_HITS = 4096
_PAGE = 64
_WRITER_MEMORY = 96_000_000
_MAX_CACHED_COUNTS = 50_000
_to_json = json.JSONEncoder(default=list, separators=(",", ":")).encode


class Scope(NamedTuple):
    """The part of the index to search. `ids` of None means every skill."""

    candidates: bool = False
    manual_only: bool = True
    ids: Collection[str] | None = None


class Hit(NamedTuple):
    score: float
    address: DocAddress
    key: int
    twin_print: int
    candidate: bool


class Index:
    """One committed state of the index. `mark` is the text that was committed with it."""

    def __init__(self, folder: str | None = None) -> None:
        """Open or create the index in `folder`, or in memory."""
        self._index = tantivy.Index(SCHEMA, folder)
        self._index.register_tokenizer("plain", PLAIN)
        self._index.config_reader("manual")
        self._read()

    @classmethod
    def open(cls, folder: str) -> "Index | None":
        """The index in `folder` if there is one. Writes nothing, so it needs no turn."""
        return cls(folder) if os.path.isdir(folder) and tantivy.Index.exists(folder) else None

    def _read(self) -> None:
        self._searcher = self._index.searcher()
        self._counts: dict[str, tuple[int, int]] = {}
        # Like every count of the index, this includes removed skills until their segment is merged.
        self.size = self._searcher.doc_freq("tags", "skill")
        marks = self._searcher.search(_tagged("mark"), 1, count=False).hits
        self.mark: str = self._stored(marks[0][1]).decode() if marks else ""

    def update(self, changes: Iterable[Skill | Removal], mark: str = "", threads: int = 1) -> None:
        """Add, replace and remove versions. All of it and `mark` take effect, or none of it."""
        writer = self._index.writer(_WRITER_MEMORY, threads)
        try:
            for change in changes:
                if self.size:
                    writer.delete_documents_by_term("version", change.id + change.digest)
                if isinstance(change, Skill):
                    writer.add_document(_document(change))
            writer.delete_documents_by_query(_tagged("mark"))
            writer.add_document(tantivy.Document(tags="mark", stored=mark.encode()))
            writer.commit()
        finally:
            writer.wait_merging_threads()
        self._index.reload()
        self._read()

    def read_task(self, text: str) -> Task:
        return read_task(text, self.size, self._count)

    def best(self, task: Task, scope: Scope, wanted: int) -> Iterator[Hit]:
        """Skills by BM25 on body and summary, with the task's weights. Read on, and earlier hits come again."""
        summary = {term.stem: term for term in task.terms if term.in_summaries}.values()
        clauses = [self._weighted("body", t.word, t.in_bodies, t.body_weight) for t in task.terms if t.in_bodies]
        clauses += [
            self._weighted("summary", t.stem, t.in_summaries, t.summary_weight * _SUMMARY_BOOST) for t in summary
        ]
        query = self._within(scope, _any_of(clauses))
        # Duplicates and refused skills use up hits, so there must be more than are wanted.
        for depth in (wanted * _HITS_PER_RESULT, _MAX_HITS):
            found = self._searcher.search(query, depth, count=False).hits
            yield from self._hits(found)
            if len(found) < depth:
                return

    def everything(self, scope: Scope) -> Iterator[Hit]:
        return self._search(self._within(scope, _unscored(_tagged("skill"))), _MAX_HITS)

    def same_body(self, profiles: Sequence[Profile], scope: Scope) -> Iterator[Hit]:
        """Skills with the body of one of these and the purpose of none."""
        bodies = _any_number("body_print", {profile.body_print for profile in profiles})
        twins = _any_number("twin_print", {profile.twin_print for profile in profiles})
        return self._search(self._within(scope, bodies.and_must_not_match(twins)), 2 * len(profiles))

    def terms_held(self, task: Task, keys: Sequence[int]) -> dict[int, int]:
        """For each skill, bit n says whether it has the word of the task's nth leading term anywhere."""
        bits = (
            Query.const_score_query(Query.term_query(SCHEMA, "body", term.word, "basic"), 1 << position)
            for position, term in enumerate(task.leading)
        )
        among = _unscored(_any_number("key", keys))
        query = Query.boolean_query([(Occur.Must, among), *((Occur.Should, bit) for bit in bits)])
        return {hit.key: int(hit.score) for hit in self._search(query, len(keys))}

    def profile(self, hit: Hit) -> Profile:
        key, skill_id, digest, name, purpose, sketch, *rest = json.loads(self._stored(hit.address).decode())
        return Profile(key, skill_id, digest, name, purpose, set(sketch), *rest)

    def _stored(self, address: DocAddress) -> bytes:
        stored: bytes = self._searcher.doc(address)["stored"][0]
        return stored

    def _count(self, word: str, stem: str) -> tuple[int, int]:
        if len(self._counts) > _MAX_CACHED_COUNTS:
            self._counts = {}
        if (counts := self._counts.get(word)) is None:
            counts = self._searcher.doc_freq("body", word), self._searcher.doc_freq("summary", stem)
            self._counts[word] = counts
        return counts

    def _weighted(self, field: str, word: str, holders: int, weight: float) -> Query:
        # The engine multiplies by its own inverse document frequency, which the boost takes out again.
        built_in = math.log(1 + (self.size + 1 - holders + 0.5) / (holders + 0.5))
        return Query.boost_query(Query.term_query(SCHEMA, field, word, "freq"), weight / built_in)

    def _within(self, scope: Scope, query: Query) -> Query:
        clauses = [(Occur.Must, query)]
        for tag, wanted in (("candidate", scope.candidates), ("manual", scope.manual_only)):
            # The engine skips ahead faster when it has nothing to exclude.
            if not wanted and self._searcher.doc_freq("tags", tag):
                clauses.append((Occur.MustNot, _tagged(tag)))
        if scope.ids is not None:
            clauses.append((Occur.Must, _unscored(Query.term_set_query(SCHEMA, "id", list(scope.ids)))))
        return Query.boolean_query(clauses)

    def _search(self, query: Query, limit: int) -> Iterator[Hit]:
        return self._hits(self._searcher.search(query, limit, count=False).hits)

    def _hits(self, found: list[tuple[float, DocAddress]]) -> Iterator[Hit]:
        for start in range(0, len(found), _PAGE):
            scores, addresses = zip(*found[start : start + _PAGE], strict=True)
            columns = (self._searcher.fast_field_values(field, list(addresses)) for field in Hit._fields[2:])
            yield from map(Hit._make, zip(scores, addresses, *columns, strict=True))


def is_index_failure(error: BaseException) -> bool:
    """Whether the engine could have raised this over damaged or unwritable files. Its panics cannot be imported."""
    return isinstance(error, ValueError | OSError) or type(error).__name__ == "PanicException"


def _document(skill: Skill) -> tantivy.Document:
    profile = profile_of(skill)
    document = tantivy.Document()
    document.add_unsigned("key", skill.key)
    document.add_unsigned("twin_print", profile.twin_print)
    document.add_unsigned("body_print", profile.body_print)
    for tag, applies in (("skill", True), ("candidate", skill.candidate), ("manual", skill.manual_only)):
        if applies:
            document.add_text("tags", tag)
    document.add_boolean("candidate", skill.candidate)
    document.add_text("id", skill.id)
    document.add_text("version", skill.id + skill.digest)
    # Each word once: saying it again earns nothing.
    summary = {*profile.name, *profile.purpose, *ideographs(skill.name + skill.description[:MAX_DESCRIPTION])}
    document.add_text("summary", " ".join(summary))
    document.add_text("body", segmented(f"{skill.name[:MAX_NAME]} {skill.text[:MAX_TEXT]}"))
    document.add_bytes("stored", _to_json(profile).encode())
    return document


def _tagged(tag: str) -> Query:
    return Query.term_query(SCHEMA, "tags", tag, "basic")


def _any_of(clauses: list[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, clause) for clause in clauses])


def _any_number(field: str, numbers: Iterable[int]) -> Query:
    # For a few values this is much quicker than a term set, which compiles an automaton.
    return _any_of([Query.term_query(SCHEMA, field, number, "basic") for number in numbers])


def _unscored(query: Query) -> Query:
    return Query.const_score_query(query, 0)
