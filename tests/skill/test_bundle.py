import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillvisor import SkillvisorError
from skillvisor.skill.bundle import make_bundle
from skillvisor.skill.limits import Limits
from tests.machines import write_files
from tests.support import need

RECIPE = "find . -type f -printf '%P\\0' | LC_ALL=C sort -z | xargs -0 sha256sum -- | sha256sum"
names = st.text("ab-_ é中\U0001f600\uff5e", min_size=1, max_size=4).map(lambda name: name + "x")
paths = st.tuples(st.lists(names, max_size=2), names).map(lambda parts: "/".join([*parts[0], parts[1] + ".txt"]))
trees = st.dictionaries(paths, st.binary(max_size=20), max_size=6).map(lambda files: files | {"SKILL.md": b"Text"})


@settings(max_examples=25)
@given(trees)
def test_the_digest_is_what_sha256sum_gives(tmp_path_factory, files):
    need("sha256sum")
    folder = write_files(tmp_path_factory.mktemp("skill"), files)
    printed = subprocess.run(RECIPE, shell=True, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert make_bundle(files).digest == "sha256:" + printed[:64]


@given(trees, trees)
def test_digests_are_equal_exactly_when_the_files_are(one, other):
    assert (make_bundle(one).digest == make_bundle(dict(reversed(other.items()))).digest) == (one == other)


def test_what_is_and_is_not_part_of_a_skill():
    kept = {"SKILL.md": b"x", ".env.example": b"A=", "lib/__init__.py": b"", "lib/.source": b"x", "caf\u00e9": b""}
    given = {name.replace("\u00e9", "e\u0301"): content for name, content in kept.items()}
    dropped = {".source": b"x", ".git/config": b"x", "lib/__pycache__/a.pyc": b"x", "lib/.DS_Store": b"x"}
    assert make_bundle(given | dropped).files == kept


@pytest.mark.parametrize(
    "paths",
    [
        *(["skill.md"], ["Docs/a", "docs/b"], ["a", "a/b"], ["caf\u00e9", "cafe\u0301"], ["ab", "a\u200cb"]),
        *(["aux.txt"], ["COM1"], ["a:b"], ["a?"], ["a\\b"], ["a\nb"], ["end."], ["end /x"], ["../x"], ["/x"]),
        *([".GIT/config"], ["git~1/config"], ["x" * 256], ["bad\udcff"]),
    ],
)
def test_paths_that_are_not_portable(paths):
    with pytest.raises(SkillvisorError) as refused:
        make_bundle({"SKILL.md": b""} | dict.fromkeys(paths, b""))
    assert refused.value.code == "not_portable"


@pytest.mark.parametrize(
    ("limit", "extra"), [("files", {"a": b""}), ("skill_bytes", {"a": b"12"}), ("depth", {"a/b/c": b""})]
)
def test_each_limit_is_refused_by_name(limit, extra):
    with pytest.raises(SkillvisorError, match=f"limits.{limit}"):
        make_bundle({"SKILL.md": b""} | extra, (), Limits()._replace(**{limit: 1}))
