import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from skillvisor import SkillvisorError, parse_reference
from skillvisor.skill import ids
from skillvisor.skill.locators import parse_locator
from skillvisor.skill.urn import publisher_of

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@skills:Team/Deploy//", "team/deploy"),
        ("@workflow:c#/style", "c#/style"),
        ("skills:ghostly/hubs", "ghostly/hubs"),
        ("HUB/Acme/PDF/", "hub:acme/pdf"),
        ("Gh:Acme/Skills/.agents/PDF@v2", "gh:Acme/Skills/.agents/PDF@v2"),
        ("gh:acme/skills/na%C3%AFve%20set", "gh:acme/skills/naïve set"),
        ("gh:acme/skills/50%", "gh:acme/skills/50%"),
        ("gh:acme/skills/x%20y%q1", "gh:acme/skills/x%20y%q1"),
        ("gh:acme/skills/x%FE", "gh:acme/skills/x%FE"),
        ("gh:acme/skills/x%2541", "gh:acme/skills/x%41"),
        ("gh:acme/skills/pdf%3Ainstall", "gh:acme/skills/pdf:install"),
        ("gh:acme/skills/pdf:save:other", "gh:acme/skills/pdf:save:other"),
        ("gh:acme/skills.git/tree/main/SKILL.md", "gh:acme/skills.git/tree/main/SKILL.md"),
        ("https://www.github.com/acme/skills.git", "gh:acme/skills"),
        ("gh:github.com/acme/skills/blob/v1/pdf/SKILL.md?plain=1#top", "gh:acme/skills/pdf"),
        ("code.example/acme/skills", "code.example/acme/skills"),
    ],
)
def test_ids(text, expected):
    assert parse_reference(text).id == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "@skills:", ":install", "/etc/passwd", "./pdf", "../pdf", "a\\b", "a//b", "c:/users", "x" * 5000),
        *("hub:acme", "hub:a/b/c", "gh:acme", "gh:a/b/%2E%2E", "gh:a/b/c%2fd", "gh:a/b/c%1b", "gh%3Aa/b"),
        *("https://github.com.example/a/b", "https://not-github.com/a/b", "https://github.com@example.invalid/a/b"),
        *("https://mirror.example/github.com/a/b", "git+https://example.invalid/a.git", "file:///etc"),
        *("pdf@sha256:abc", "sha256:ABC", "urn:acme:skill:a/b", f"urn:acme:tool:a/b@{DIGEST}"),
    ],
)
def test_what_a_prompt_may_not_name(text):
    with pytest.raises(SkillvisorError) as refused:
        parse_reference(text)
    assert refused.value.exit_status == 2


def test_suffixes_digests_and_revisions():
    reference = parse_reference(f"@skills:https://github.com/a/b/tree/v2/pdf/@{DIGEST}:install:index:save")
    assert (reference.id, reference.save, reference.install) == ("gh:a/b/pdf", True, True)
    assert (reference.rev, reference.digest, reference.whole_directory) == ("v2", DIGEST, True)
    assert parse_reference(f"urn:acme:skill:a/b@{DIGEST}").is_identity
    assert not parse_reference(f"gh:a/b@{DIGEST}").is_identity


@pytest.mark.parametrize(
    ("text", "expected", "rev", "publisher"),
    [
        ("./a/../pdf/SKILL.md", "/project/pdf", "", "_local"),
        ("/x.tar.gz#pdf", "/x.tar.gz#pdf", "", "_local"),
        (
            "git+ssh://git@Host.example:2222/g/p.git#a/b/",
            "git+ssh://git@host.example:2222/g/p.git#a/b",
            "",
            "host.example~g",
        ),
        ("git@Host.example:g//p.git#pdf", "git+git@host.example:g/p.git#pdf", "", "host.example~g"),
        ("https://lab.example/g/s/t/p/-/tree/v1/a/b", "git+https://lab.example/g/s/t/p.git#a/b", "v1", "lab.example~g"),
        (
            "https://mirror.example/github.com/a/b.git",
            "git+https://mirror.example/github.com/a/b.git",
            "",
            "mirror.example~github.com",
        ),
        ("git+https://GitHub.com:443/Acme/b.git#pdf", "gh:Acme/b/pdf", "", "acme"),
        (
            "https://Docs.example:443/.well-known/skills/pdf/SKILL.md",
            "https://docs.example#pdf",
            "",
            "docs.example~web",
        ),
        (
            "https://docs.example/v2/.well-known/agent-skills/index.json",
            "https://docs.example/v2",
            "",
            "docs.example~web",
        ),
    ],
)
def test_locators(text, expected, rev, publisher):
    reference = parse_locator(text, "/project")
    assert (reference.id, reference.rev, publisher_of(reference.id)) == (expected, rev, publisher)


@pytest.mark.parametrize(
    "text",
    [
        "git+ext::sh -c id",
        "git+--upload-pack=id",
        "git+ssh://-oProxyCommand=id/x",
        "git+https://example.invalid/a/../b.git",
        "git+https://example.invalid/a.git#../x",
        "ftp://example.invalid/a",
        "https://example.invalid:port/",
    ],
)
def test_locators_that_are_refused(text):
    with pytest.raises(SkillvisorError):
        parse_locator(text, "/project")


def test_a_credential_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(SkillvisorError) as refused:
        parse_locator("git+https://me:hunter2@example.invalid/a.git", "/")
    assert "hunter2" not in str(refused.value)


def test_scopes_end_at_a_segment():
    assert ids.is_within("gh:Acme/Skills/pdf", "gh:acme")
    assert ids.is_within("git+https://h.example/a.git#pdf", "git+https://h.example/a.git")
    assert not ids.is_within("gh:acme-labs/skills", "gh:acme")
    assert not ids.is_within("gh:acme/skills/PDF", "gh:acme/skills/pdf")


segments = st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="/\\\x7f"), min_size=1).filter(
    lambda text: text not in (".", "..")
)
fragments = st.sampled_from(
    ["@skills:", "gh:", "hub:", "/", "..", "%2e", "%2F", ":save", "https://", "github.com", "a", "#"]
)


@given(st.lists(segments, min_size=2, max_size=5), st.booleans(), st.booleans())
def test_a_printed_id_parses_back_and_survives_a_prompt(parts, save, install):
    assume(parts[0] not in ("github.com", "www.github.com"))
    skill_id = "gh:" + "/".join(parts)
    text = "@skills:" + ids.as_reference(skill_id) + ":save" * save + ":install" * install
    assert text.split() == [text]
    assert parse_reference(text)[:3] == (skill_id, save, install)


@given(st.lists(fragments | st.text(max_size=3), max_size=10).map("".join))
def test_no_text_yields_an_id_that_leaves_its_root(text):
    try:
        reference = parse_reference(text)
    except SkillvisorError:
        return
    path = reference.id.removeprefix("gh:").removeprefix("hub:")
    assert not {"", ".", ".."} & set(path.split("/"))
    assert "\\" not in path
