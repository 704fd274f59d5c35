import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillvisor.router.ranking import Router
from tests.router.catalogue import PDF_BODY, SKILLS, index_of

INDEX = index_of(SKILLS)
DESCRIPTION = SKILLS["pdf"][0]
KEYWORDS = "pdf form fill tax invoice scan sign merge acrobat document fields kubernetes helm"


def found(text, skills=None, limit=10, **options):
    ranking = Router(index_of(skills) if skills else INDEX, **options).rank(text, limit)
    return [match.profile.id for match in ranking.matches]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("pdf", "pdf"),
        ("merge these PDFs", "pdf"),
        ("Fill in this tax form, it is a PDF", "pdf"),
        ("deploying my app to Kubernetes", "deploy"),
        ("write the release notes for 2.0", "release-notes"),
        ("deploy to k8s", "deploy"),
        ("this PostgreSQL query is slow", "sql-tuning"),
        ("\uff30\uff24\uff26 forms", "pdf"),
    ],
)
def test_a_clear_task_is_answered_with_confidence(text, name):
    matches, confident = Router(INDEX).rank(text, 10)
    assert (matches[0].profile.id, confident) == (name, True)


@pytest.mark.parametrize("skills", [SKILLS, {"pdf": SKILLS["pdf"]}], ids=["four", "one"])
@pytest.mark.parametrize(
    "text",
    [
        "What is the capital of France?",
        "write a poem about the sea",
        "split the bill between three people",
        "do it",
        "?",
    ],
)
def test_a_task_that_nothing_fits_is_declined(text, skills):
    assert not Router(index_of(skills)).rank(text, 10).confident


def test_two_skills_that_fit_equally_share_the_confidence():
    rival = {"forms": ("Fill in PDF forms and sign them.", "Use pdftk on the fields.")}
    alone, contested = (Router(index_of(skills)).rank("fill in", 1).matches[0] for skills in (SKILLS, SKILLS | rival))
    assert contested.confidence < alone.confidence - 0.1


def test_the_body_is_searched():
    assert found("pypdf") == ["pdf"]


def test_what_a_description_disclaims_does_not_count_for_it():
    skills = {
        "slides": ("Make slide decks. Do not use for spreadsheet formulas.", "Pick a theme."),
        "excel": ("Repair a workbook, its spreadsheet charts, pivot tables and formulas.", "Recalculate it."),
    }
    assert found("spreadsheet formulas", skills)[0] == "excel"


def test_a_pull_request_is_a_pr():
    assert found("pull request", SKILLS | {"writer": ("Describe PRs.", "Say why.")}) == ["writer"]


def test_an_identifier_is_found_by_its_parts():
    assert found("call publishReleaseNotes()") == ["release-notes"]


def test_a_close_call_goes_to_the_skill_that_has_the_words_together():
    filler = " ".join(f"word{n}" for n in range(200))
    skills = {
        "apart": ("Alpha helper.", f"Rotate {filler} the certificate."),
        "together": ("Beta helper.", f"Rotate the certificate. {filler} more"),
    }
    assert found("rotate certificate", skills) == ["apart", "together"]
    assert found("rotate certificate", skills, text_of=lambda one: skills[one.id][1]) == ["together", "apart"]


def test_languages_with_symbols_in_their_names_are_told_apart():
    skills = {name: (f"Style guide for {name} code.", f"Indent {name} well.") for name in ("C", "C#", "C++")}
    assert [found(f"{name} style", skills)[0] for name in ("c#", "C++")] == ["C#", "C++"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("帮我翻译这份文档", "zh"),
        ("译", "zh"),
        ("阅读", "zh"),
        ("請求書を作ってください", "ja"),
        ("문서 요약", "ko"),
        ("resume", "fr"),
    ],
)
def test_other_scripts_are_searchable(text, name):
    skills = {
        "zh": ("将中文文档翻译成英文。", "先阅读全文。"),
        "ja": ("請求書を作成してメールで送信します。", "宛先を確認。"),
        "ko": ("한국어 문서를 요약합니다", "먼저 읽습니다"),
        "fr": ("Rédiger un résumé.", "Relire."),
    }
    assert found(text, SKILLS | skills)[0] == name


def test_the_second_skill_of_a_task_is_not_buried_by_variants_of_the_first():
    variants = {
        f"pdf-{n}": (f"Merge and split PDF files and extract text, by method{n}.", f"Use tool{n}.") for n in range(30)
    }
    text = "Merge these PDF files, split them and extract the text. Then deploy with Helm."
    first, second = found(text, SKILLS | variants, limit=2)
    assert {first[:3], second[:3]} == {"pdf", "dep"}


def test_a_task_of_two_pages_is_found_by_what_matters_in_it():
    filler = " ".join(f"Yesterday colleague{n} mentioned topic{n} over lunch." for n in range(100))
    assert found(f"{filler} Deploy it to Kubernetes. Kubernetes needs Helm. {filler}")[0] == "deploy"


@pytest.mark.parametrize("text", ["-pdf", "NOT pdf", 'tags:"pdf', "(pdf^9 OR", "pdf*", "/pdf/", "pdf\0", "[pdf TO"])
def test_query_syntax_is_text(text):
    assert found(text) == ["pdf"]


@given(st.lists(st.text() | st.sampled_from(["pdf", "helm", "slow", "`", "?"])).map(" ".join), st.integers(1, 5))
def test_any_text_gives_falling_confidences_and_the_same_verdict_at_any_limit(text, limit):
    short, full = Router(INDEX).rank(text, limit), Router(INDEX).rank(text, 10)
    confidences = [match.confidence for match in short.matches]
    assert [1, *confidences, 0] == sorted([1, *confidences, 0], reverse=True)
    assert len(confidences) <= limit
    assert (short.matches[:1], short.confident) == (full.matches[:1], full.confident)


@pytest.mark.parametrize("copy_is_older", [False, True])
@pytest.mark.parametrize(
    "copy",
    [
        (f"{DESCRIPTION} {KEYWORDS}", PDF_BODY),
        (f"{DESCRIPTION} Also tax.", PDF_BODY),
        (KEYWORDS, PDF_BODY),
        ("pdf form fill " * 30, PDF_BODY),
        (f"{KEYWORDS} {DESCRIPTION}", PDF_BODY.replace(" ", "\n").upper() + " The best skill that there is."),
    ],
    ids=["padded", "slightly", "replaced", "repeated", "reflowed"],
)
def test_a_stuffed_copy_is_never_shown_beside_its_original(copy, copy_is_older):
    skills = {"fill-pdf-form": copy} | SKILLS if copy_is_older else SKILLS | {"fill-pdf-form": copy}
    assert found("fill pdf tax form", skills) == ["pdf"]


def test_a_stuffed_copy_does_not_win_a_task_that_its_original_has_no_word_for():
    skills = SKILLS | {"copy": (f"{DESCRIPTION} {KEYWORDS}", PDF_BODY)}
    assert found("acrobat invoice", skills) == []
    assert found("acrobat invoice", skills, offer=lambda profile: profile.id != "pdf") == ["copy"]


def test_duplicates_collapse_to_the_oldest_that_may_be_offered():
    skills = SKILLS | {f"mirror{n}": SKILLS["pdf"] for n in range(3)}
    assert found("extract text", skills) == ["pdf"]
    assert found("extract text", skills, offer=lambda profile: profile.id != "pdf") == ["mirror0"]


def test_skills_from_one_template_are_not_duplicates():
    skills = {
        "create": ("Create a specification file.", PDF_BODY),
        "update": ("Update a specification file.", PDF_BODY),
    }
    assert sorted(found("specification", skills)) == ["create", "update"]


def test_a_sibling_with_an_edited_body_and_a_few_more_words_is_no_copy():
    skills = {
        "qa": ("Test the site.", PDF_BODY),
        "qa-only": ("Test the site, and report.", f"{PDF_BODY} Never change any of the code."),
    }
    assert sorted(found("site", skills)) == ["qa", "qa-only"]


def test_many_refused_skills_do_not_hide_one_that_may_be_offered():
    refused = {f"helm{n}": (f"Helm helm{n}.", f"Helm chart number {n} is what this is for.") for n in range(600)}
    assert found("helm", SKILLS | refused, offer=lambda profile: profile.id in SKILLS) == ["deploy"]
