import pytest

import rlclt

ONE_WAY = """\
state,action,next_state,probability,reward,start
a,stay,a,.5,2,1
a,stay,a,.5,0,1
a,go,b,1,0,1
b,wait,b,.5,.1,0
b,wait,b,.5,0,0
"""


def test_a_start_that_is_left_for_good_keeps_its_own_value(write):
    chain = rlclt.Chain.from_file(write("one_way.csv", ONE_WAY), policy="uniform")
    found = rlclt.inspect(rlclt.Problem(chain, 0.9, algorithm="q-learning"))
    assert found.control.start_value == pytest.approx(1 / (1 - 0.9))
    assert not found.control.start_revisited
    assert "never learnt" in found.verdict.text
    assert found.control.untried == []  # b has no other action to try
