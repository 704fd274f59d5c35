import pytest

from skillvisor import SkillvisorError
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.skill.text import printable


def parse(text):
    return parse_frontmatter(text if isinstance(text, bytes) else text.encode(), "folder")


@pytest.mark.parametrize(
    "text",
    [
        "---\nname: pdf\ndescription: 'Forms: fill them'\n---\nBody",
        "---\nname: pdf\ndescription: Forms: fill them\n---\nBody",
        "---\nname: pdf\ndescription: Forms:\n  fill them\n---\nBody",
        "---\nname: pdf\ndescription:\n  Forms: fill them\n---\nBody",
        "\ufeff---\r\nname: pdf\r\ndescription: >-\r\n  Forms:\r\n  fill them\r\n---\r\nBody",
        "\n--- \rname: pdf\rdescription: |\r  Forms:\r  fill them\r---\rBody",
        '---\n{name: pdf, description: "Forms: fill them", tags: [a, b]}\n---\nBody',
        "---\nname:pdf\ndescription:\tForms: fill them\nargument-hint: [file] [page]\n---\nBody",
    ],
)
def test_the_ways_people_write_it(text):
    found = parse(text)
    assert (found.name, found.description, found.body) == ("pdf", "Forms: fill them", "Body")


def test_a_repair_is_reported_with_its_line():
    assert parse("---\nname: a\ndescription: b: c\n---\n").warnings[0].startswith("SKILL.md:3:")


def test_without_frontmatter_the_folder_names_it():
    found = parse("# Title\n---\nname: not this\n---\n")
    assert (found.name, found.description, found.body_line) == ("folder", "", 1)


def test_extension_keys_are_kept_as_typed_and_typos_are_noticed():
    found = parse("---\nname: no\ndescripton: x\nversion: 1.10\nuser-invocable: false\nteam: a\n---\n")
    assert (found.name, found.fields["version"], found.fields["user-invocable"]) == ("no", "1.10", "false")
    assert [warning for warning in found.warnings if "did you mean" in warning] == [
        "SKILL.md has the key 'descripton'; did you mean 'description'?"
    ]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\nname: a\nname: b\n---\n", "SKILL.md:3: the key 'name' appears twice"),
        ("---\ndescription: a: b\n'description': c\n---\n", "appears twice"),
        ("---\nx: &x {name: a}\n<<: *x\n---\n", "merge key"),
        ("---\nname: a\n", "never closed"),
        ("---\nhooks:\n  a: [\n---\n", "not YAML"),
        ("---\n- a\n---\n", "key: value"),
        pytest.param(f"---\n{ALIAS_BOMB}---\n", "aliases", id="alias bomb"),
        ("---\na: &a [*a]\n---\n", "aliases"),
        pytest.param("---\na: " + "[" * 99 + "]" * 99 + "\n---\n", "nests deeper", id="deep"),
        pytest.param("---\na: " + "x" * 70000 + "\n---\n", "limits.frontmatter_bytes", id="long"),
        ("---\nname: a\n---\n".encode("utf-16"), "UTF-16"),
        ("one\ncaf\u00e9".encode("cp1252"), "SKILL.md:2: the text is not UTF-8"),
    ],
)
def test_what_is_ambiguous_or_too_large_is_refused_with_its_cause(text, cause):
    with pytest.raises(SkillvisorError) as refused:
        parse(text)
    assert cause in refused.value.message


def test_only_what_could_drive_a_terminal_is_escaped():
    assert printable("a\tb\r\nné 中 👩\u200d💻\n") == "a\tb\r\nné 中 👩\u200d💻\n"
    assert printable("\x1b[2J\r\x07") == "\\x1b[2J\\r\\x07"
    assert printable("\x9b\u202e\U000e0041") == "\\x9b\\u202e\\U000e0041"
