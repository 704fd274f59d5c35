import pytest

from skillvisor import Refusal, Skillvisor, SkillvisorError
from skillvisor.state.home import Home
from tests.machines import skill_md, write_files

PERMIT = "permit (principal, action, resource);"
FORBID = (
    '@id("no-pdf") @reason("Not here.") forbid (principal, action, resource is Skill) when { resource.name == "pdf" };'
)


@pytest.fixture
def folders(machine, tmp_path):
    return {"system": tmp_path / "etc", "user": machine.home, "project": machine.atskills}


@pytest.fixture
def api(machine, folders):
    return Skillvisor(Home(machine.home, system_folder=str(folders["system"])), machine.cwd)


@pytest.mark.parametrize("forbidding", ["system", "user", "project"])
def test_a_forbid_in_any_layer_wins_and_is_named(api, machine, folders, forbidding):
    for layer, folder in folders.items():
        write_files(
            folder, {"policy.d/a.cedar": PERMIT, "policy.d/b.cedar": f"// Note\r\n{FORBID}" * (layer == forbidding)}
        )
    with pytest.raises(Refusal) as refused:
        api.add(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}), yes=True)
    assert f"Not here. [no-pdf, {folders[forbidding]}/policy.d/b.cedar]" in refused.value.message


def test_only_the_highest_layer_with_a_policy_can_permit(api, folders):
    def granting():
        return [file.name for file in api.home.config(str(folders["project"])).policy().granting]

    for layer, expected in (("project", None), ("user", "user"), ("system", "system")):
        write_files(folders[layer], {"policy.cedar": PERMIT})
        assert granting() == ([f"{folders[expected]}/policy.cedar"] if expected else [])


def test_the_machines_settings_outrank_the_users_and_strict_cannot_be_undone(api, folders):
    write_files(folders["system"], {"config.toml": '[limits]\nmenu = 5\n[policy]\npreset = "strict"'})
    write_files(
        folders["user"], {"config.toml": '\ufeff[limits]\r\nmenu = 9\r\nfiles = 7\r\n[policy]\r\npreset = "default"'}
    )
    config = api.home.config()
    assert (config.limits.menu, config.limits.files, config.policy().preset) == (5, 7, "strict")


@pytest.mark.parametrize(
    ("layer", "text", "cause"),
    [
        ("project", "[limits]\nfiles = 99999", "'limits' is not one of its sections"),
        ("user", "[limit]", "'limit' is not one of its sections"),
        ("user", "[limits]\nfile = 1", "'file' is unknown"),
        ("user", '[limits]\nfiles = "1"', "must be a whole number"),
        ("user", "[policy]\npreset = strict", "line 2"),
        ("user", '[policy]\npreset = "stricter"', "not one of default, strict"),
        ("user", "[policy]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_setting_names_its_file_and_cause(api, machine, folders, layer, text, cause):
    write_files(folders[layer], {"config.toml": text})
    with pytest.raises(SkillvisorError) as refused:
        api.add(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}), yes=True)
    assert str(folders[layer] / "config.toml") in refused.value.message
    assert cause in refused.value.message


def test_a_database_from_a_newer_release_is_left_alone(machine):
    machine.ok("list")
    machine.sql("INSERT INTO migrations VALUES ('999_future.sql')")
    assert machine.fails("list", status=1)["code"] == "newer_format"


def test_a_home_that_cannot_be_used_gives_a_message(machine):
    machine.configure({"skillvisor.db": "Not a database" * 100})
    assert machine.fails("load", "pdf", status=1)["code"] == "storage_failed"
