import pytest

from skillvisor import Refusal, Skillvisor
from skillvisor.state.home import Home
from tests.machines import write_files
from tests.router.catalogue import SKILLS, files, names

EVERYTHING = "pdf helm release postgresql"


def usable(machine):
    """What loads, which must be what is found."""
    loading = {name for name in SKILLS if machine.cli("load", name).status == 0}
    assert set(names(machine, EVERYTHING)) == loading
    return loading


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (["PDF", " deploy "], {"pdf", "deploy"}),
        (["*-notes", "sql*"], {"release-notes", "sql-tuning"}),
        (["@skills:gh:Acme/skills/pdf/"], {"pdf"}),
        (["https://github.com/acme/skills/tree/main/pdf"], {"pdf"}),
        (["gh:acme", "!deploy", "!gh:acme/skills/pdf"], {"release-notes", "sql-tuning"}),
        (["*", "!pdf"], set(SKILLS) - {"pdf"}),
        (["gh:acme/skills/*"], set(SKILLS)),
        (["gh:acm", "gh:acme/skills/pd"], set()),
    ],
)
def test_a_set_in_use_narrows_search_and_load(stocked, members, expected):
    stocked.ok("sets", "add", "mine", *members)
    stocked.ok("sets", "use", "mine")
    assert usable(stocked) == expected


def test_sets_of_one_file_add_up_and_count_only_while_in_use(stocked):
    stocked.ok("sets", "add", "docs", "pdf", "release-notes")
    stocked.ok("sets", "add", "ops", "deploy")
    assert usable(stocked) == set(SKILLS)
    stocked.ok("sets", "use", "docs", "ops")
    stocked.ok("sets", "remove", "docs", "release-notes")
    assert usable(stocked) == {"pdf", "deploy"}
    assert "docs, ops" in stocked.fails("load", "sql-tuning")["message"]
    stocked.ok("sets", "clear")
    assert usable(stocked) == set(SKILLS)


def test_a_project_cannot_widen_the_users_choice(stocked):
    stocked.configure({"config.toml": '[sets]\nuse = ["mine"]\nnamed.mine = ["pdf", "deploy"]'})
    project = '[sets]\nuse = ["theirs"]\nnamed.mine = ["*"]\nnamed.theirs = ["pdf", "sql-tuning"]'
    write_files(stocked.atskills, {"config.toml": project})
    assert usable(stocked) == {"pdf"}


def test_a_user_cannot_widen_the_machines_choice(stocked, tmp_path):
    system = write_files(tmp_path / "etc", {"config.toml": '[sets]\nuse = ["role"]\nnamed.role = ["pdf"]'})
    stocked.configure({"config.toml": '[sets]\nuse = []\nnamed.role = ["*"]'})
    api = Skillvisor(Home(stocked.home, system_folder=str(system)), stocked.cwd)
    assert api.load("pdf").skills
    with pytest.raises(Refusal, match="role"):
        api.load("deploy")


def test_the_variable_picks_a_role(stocked):
    stocked.ok("sets", "add", "ops", "deploy", "--global")
    stocked.env["SKILLVISOR_SETS"] = "ops"
    assert usable(stocked) == {"deploy"}


def test_a_set_approves_nothing(machine, upstream):
    upstream.push(files())
    machine.ok("submit", "gh:acme/skills", "--all")
    machine.ok("sets", "add", "mine", "pdf")
    machine.ok("sets", "use", "mine")
    assert usable(machine) == set()
    assert names(machine, EVERYTHING, "--candidates") == ["pdf"]


def test_an_undefined_set_stops_everything_until_it_is_corrected(stocked):
    stocked.configure({"config.toml": '[sets]\nuse = ["typo"]'})
    write_files(stocked.atskills, {"config.toml": '[sets.named]\ntypo = ["*"]'})
    assert "typo" in stocked.fails("load", "pdf")["message"]
    assert "typo" in stocked.fails("search", "pdf")["message"]
    stocked.ok("sets", "clear", "--global")
    assert usable(stocked) == set(SKILLS)


def test_a_folder_of_the_project_is_written_the_same_for_every_checkout(machine):
    write_files(machine.cwd / "skills", files())
    machine.add("./skills", "--all")
    machine.at(machine.cwd / "skills").ok("sets", "add", "mine", "./pdf")
    machine.ok("sets", "use", "mine")
    assert '"./skills/pdf"' in (machine.atskills / "config.toml").read_text()
    assert usable(machine) == {"pdf"}


def test_editing_keeps_the_rest_of_the_file(stocked):
    written = '# Ours\n[policy]\npreset = "default"  # for now\n\n[sets.named]\ndocs = ["pdf"]  # why\n'
    write_files(stocked.atskills, {"config.toml": written})
    stocked.ok("sets", "add", "docs", "nothing-yet", "pdf")
    stocked.ok("sets", "use", "docs")
    assert all(part in (stocked.atskills / "config.toml").read_text() for part in ("# Ours", "# for now", "# why"))
    (listed,) = stocked.ok("sets")["sets"]
    assert (listed["members"], listed["unmatched"]) == (["pdf", "nothing-yet"], ["nothing-yet"])
    assert (listed["skills"], listed["used_by"]) == (["gh:acme/skills/pdf"], [listed["defined_in"]])


@pytest.mark.parametrize(
    "arguments",
    [
        ("use", "absent"),
        ("remove", "absent"),
        ("remove", "docs"),
        ("remove", "docs", "deploy"),
        ("add", "two words", "pdf"),
        ("add", "docs", "pdf, deploy"),
        ("add", "docs", "pdf@sha256:" + "0" * 64),
        ("add", "global", "pdf"),
    ],
)
def test_a_mistake_changes_nothing(machine, arguments):
    machine.ok("sets", "add", "global", "pdf", "--global")
    machine.ok("sets", "add", "docs", "pdf")
    machine.ok("sets", "use", "docs")
    before = (machine.atskills / "config.toml").read_text()
    assert machine.fails("sets", *arguments, status=2)["fix"]
    assert (machine.atskills / "config.toml").read_text() == before


@pytest.mark.parametrize("value", ['"pdf"', "[1]", '[""]', '["gh:acme/*/pdf"]'])
def test_a_malformed_set_is_named_with_its_file(stocked, value):
    write_files(stocked.atskills, {"config.toml": f'[sets]\nuse = ["docs"]\nnamed.docs = {value}'})
    assert "config.toml" in stocked.fails("load", "pdf", status=1)["message"]
