import pytest

from tests.fuzz.targets import SEEDS, TARGETS

FINDINGS = [
    ("reference", b"git@h.i]nvalid:a#b"),
    ("shell_command", b"python -m0'\x0c<<EOF skillvlssion $'\\x20'\x0c<<EOF\n`b`\nEOF"),
    ("agent_configuration", b"{ //\n //\xff\x0c\n}"),
    ("agent_configuration", b"{\r\n  , /* d */\r }"),
]


@pytest.mark.parametrize(("target", "data"), FINDINGS)
def test_what_fuzzing_found_stays_fixed(target, data):
    TARGETS[target](data)


@pytest.mark.parametrize("target", TARGETS)
def test_the_seeds_and_their_beginnings_hold(target):
    for seed in SEEDS[TARGETS[target]]:
        for end in (*range(0, len(seed), 7), len(seed)):
            TARGETS[target](seed[:end].encode())
