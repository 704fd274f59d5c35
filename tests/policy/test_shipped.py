import subprocess
import sys

import pytest

from skillvisor.policy import engine


@pytest.mark.parametrize("area", engine.areas())
def test_the_shipped_policies_fit_the_schema(area):
    files = engine.Policy("strict").shipped(area)
    assert files
    for file in files:
        engine.validate(file)


def test_cedarpy_stays_whole_for_the_program_that_imports_us():
    lean = "import skillvisor.policy.engine, sys; sys.exit('dataclasses' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", lean]) == 0
    program = (
        "import skillvisor.policy.engine, cedarpy as c; print(c.policies_to_pst('permit(principal,action,resource);'))"
    )
    assert b"PolicySet" in subprocess.check_output([sys.executable, "-c", program + "; c.pst.PolicySet"])
