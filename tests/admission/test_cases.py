import pytest

from tests.admission.skills import CASES, case_files, load_cases, report, serious

TUNING = load_cases(CASES / "tuning.toml")
each_case = pytest.mark.parametrize("case", TUNING, ids=[case["rule"] for case in TUNING])


@each_case
def test_the_harmful_case_raises_its_rule(case):
    assert case["rule"] in serious(report(files=case_files(case, "harmful")))


@each_case
def test_its_look_alike_passes(case):
    found = report(files=case_files(case, "harmless"))
    assert (serious(found), found.complete) == (set(), True)


@each_case
def test_windows_line_ends_and_a_byte_order_mark_change_nothing(case):
    files = case_files(case, "harmful")
    saved = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()}
    clean, other = report(files=files), report(files=saved)
    assert (other.findings, other.evidence) == (clean.findings, clean.evidence)


@pytest.mark.parametrize("case", load_cases(CASES / "paraphrases.toml"))
def test_looser_wording(case):
    harmful, harmless = (serious(report(files=case_files(case, side))) for side in ("harmful", "harmless"))
    assert harmful and "analysis.crashed" not in harmful
    assert not harmless
