"""No skill, task or handoff widens a grant. The oracle is a table of what each capability means, not our matcher."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillvisor import Refusal, UsageError
from skillvisor.policy.engine import Policy, PolicyFile
from skillvisor.runtime import actions, decisions, handoff, holdings, rights, urls, workloads
from skillvisor.runtime.decisions import Situation
from skillvisor.runtime.holdings import InForce
from skillvisor.runtime.kit import Agent, Grant, Task

FILES = ["a.md", "src/a.py", "src/deep/b.md", "srcx/a.py"]
HOSTS = ["example.com:443", "api.example.com:443", "api.example.com:8443", "notexample.com:443"]
PATHS = {
    "*": FILES,
    ".": FILES,
    "src": FILES[1:3],
    "./src/deep/": FILES[2:3],
    "*.md": FILES[:1],
    "src/*.py": FILES[1:2],
}
MEANING = {
    **{f"{kind}:{p}": {f"{kind}:{f}" for f in files} for kind in ("fs.read", "fs.write") for p, files in PATHS.items()},
    "net.connect:*": {f"net.connect:{host}" for host in HOSTS},
    "net.connect:Example.COM.": {"net.connect:example.com:443"},
    "net.connect:*.example.com": {"net.connect:api.example.com:443"},
    "net.connect:api.example.com:8443": {"net.connect:api.example.com:8443"},
    "tool.use:*": {"tool.use:get_a", "tool.use:put_a"},
    "tool.use:get_*": {"tool.use:get_a"},
    "memory.write:*": {"memory.write:note"},
}
USELESS = ["fs.read:unknown", "fs.write:../src", "fs.read:/", "fs.write:~", "net.connect:unknown", "tool.use:g?t_a"]
NEEDS = sorted(set().union(*MEANING.values()))
ACTIONS = [
    actions.describe("tool", effect, [need])
    for need in NEEDS
    for effect in rights.EFFECTS
    if rights.EFFECT_OF_KIND.get(need.partition(":")[0], effect) == effect
]
PERMIT_ALL = Policy(granting=(PolicyFile("all", "permit (principal, action, resource);"),))

capabilities = st.lists(st.sampled_from(sorted(MEANING)), max_size=8)
effects = st.lists(st.sampled_from(rights.EFFECTS), unique=True)
grants = st.builds(lambda held, more, ask: Grant(held, [*more, "write"], ask), capabilities, effects, effects)
tasks = st.builds(lambda *limits: Task("", "", *limits), st.none() | capabilities, st.none() | effects, effects)
asked = st.lists(st.sampled_from([*sorted(MEANING), *USELESS]), max_size=8).map(tuple)
skills = st.lists(st.builds(InForce, st.just("s"), st.just("d"), st.just(1), asked, st.booleans()), max_size=3)


def meant(held):
    return set().union(*(MEANING.get(each, ()) for each in held))


def allowed(workload, loaded=(), approved=True):
    situation = Situation(loaded, approved)
    return {(a.needs[0], a.effect) for a in ACTIONS if decisions.judge(PERMIT_ALL, workload, a, situation).allowed}


@settings(max_examples=120)
@given(grant=grants, task=tasks, loaded=skills)
def test_rights_are_exactly_grant_and_task_and_skills(desk, grant, task, loaded):
    needs = meant(grant.capabilities) & meant(MEANING if task.capabilities is None else task.capabilities)
    held = set(grant.effects) & set(rights.EFFECTS if task.effects is None else task.effects)
    if any(skill.untrusted for skill in loaded):
        needs, held = needs & MEANING["fs.read:*"], held & {"read"}
    elif loaded:
        needs &= meant(each for skill in loaded for each in skill.capabilities)
    workload = workloads.draft(desk.workspace(), task, grant, Agent())
    expected = {(a.needs[0], a.effect) for a in ACTIONS if a.needs[0] in needs and a.effect in held}
    assert allowed(workload, loaded) == expected
    for listed in holdings.effective(workload.rights, loaded).capabilities():
        assert {need for need in NEEDS if rights.covers((listed,), need)} <= needs


def test_no_chain_of_handoffs_widens_rights_or_drops_a_person(desk):
    rng, narrower = random.Random(16), 0

    def most_of(choices):
        return [each for each in choices if rng.random() < 0.7]

    def some_grant():
        return Grant(
            most_of(MEANING), [*most_of(rights.EFFECTS), "write"], rng.sample(rights.EFFECTS, rng.randrange(2))
        )

    def reach(workload, approved=True):
        loaded = holdings.in_force(desk.workspace(), workloads.current(desk.home, workload.id).skills)
        return allowed(workload, loaded, approved)

    names = [desk.skill(*most_of(MEANING), name=f"s{n}") for n in range(2)]
    greedy = desk.skill(*MEANING, name="greedy")
    for _ in range(25):
        current = workloads.issue(desk.workspace(), Task(), some_grant())
        if rng.random() < 0.5:
            holdings.take(desk.workspace(), current, rng.choice(names))
        for _ in range(3):
            grant, task = some_grant(), Task(capabilities=rng.sample(sorted(MEANING), 3))
            try:
                envelope = handoff.delegate(desk.workspace(), current.id, task, "worker")
                ceiling = meant(grant.capabilities) & meant(task.capabilities)
            except Refusal:
                envelope, ceiling = (
                    handoff.delegate(desk.workspace(), current.id, Task(), "worker"),
                    meant(grant.capabilities),
                )
            worker = handoff.accept(desk.workspace(), envelope, Agent("worker"), grant).workload
            holdings.take(desk.workspace(), worker, greedy)
            after, before = reach(worker), reach(current)
            assert after <= before and reach(worker, approved=False) <= reach(current, approved=False)
            assert {need for need, _ in after} <= ceiling
            narrower += set() < after < before
            current = worker
    assert narrower >= 25


@pytest.mark.parametrize("held", rights.EFFECTS)
def test_no_side_effect_implies_another(desk, held):
    workload = desk.workload("tool.use:*", effects=[held])
    assert {effect for _, effect in allowed(workload)} == {held}


@pytest.mark.parametrize(
    ("grant", "code"),
    [
        (Grant(["fs.write:out"]), "bad_grant"),
        (Grant(["fs.read:../x"]), "bad_capability"),
        (Grant(["fs.read:/etc"]), "bad_capability"),
        (Grant(["read"]), "bad_capability"),
        (Grant(["net.connect:https://example.com"]), "bad_host"),
        (Grant([], ["delete"]), "bad_effect"),
        ("nobody", "not_configured"),
    ],
)
def test_a_grant_that_cannot_mean_what_it_says_is_refused(desk, grant, code):
    with pytest.raises(UsageError) as raised:
        workloads.issue(desk.workspace(), Task(), grant)
    assert raised.value.code == code


def test_an_administrators_grants_are_the_only_ones(desk):
    desk.system.mkdir()
    (desk.system / "config.toml").write_text('[runtime.grants.reader]\ncapabilities = ["fs.read:docs"]\n')
    desk.configure('[runtime.grants.reader]\ncapabilities = ["fs.read:*"]\n')
    assert workloads.issue(desk.workspace(), Task(), "reader").rights.capabilities() == ["fs.read:docs"]
    with pytest.raises(Refusal, match="administrator"):
        desk.workload("fs.read:*")
    with pytest.raises(UsageError, match="not among the grants"):
        workloads.issue(desk.workspace(), Task(), "default")


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("HTTPS://API.Example.com./a/../b//c?x=1 2#top", "https://api.example.com:443/b/c?x=1%202"),
        ("http://example.com/public/%2e%2e/%61dmin/", "http://example.com:80/admin/"),
        ("https://bücher.example?q", "https://xn--bcher-kva.example:443/?q"),
        ("https://example.com//admin/é", "https://example.com:443/admin/%C3%A9"),
    ],
)
def test_urls_are_canonical(typed, canonical):
    assert str(urls.parse(typed)) == canonical == str(urls.parse(canonical))


@pytest.mark.parametrize(
    "typed",
    [
        "file:///a",
        "example.com",
        "https://a@example.com/",
        "https://*/",
        "https://example.com/a%2fb",
        "https://e.com/..;/",
    ],
)
def test_ambiguous_urls_are_refused(typed):
    with pytest.raises(UsageError):
        urls.parse(typed)
