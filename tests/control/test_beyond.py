"""Each simulated row beyond the paper disagrees once what it tests is broken."""

import dataclasses

import pytest

from rlclt.studies.paper import beyond

EFFORT = 1 / 16


def outcomes(part):
    return [claim.outcome for claim in part(0, EFFORT).claims]


@pytest.mark.parametrize("part", [beyond.six_states, beyond.gaps, beyond.logistic])
def test_a_covariance_half_as_large_disagrees(part, monkeypatch):
    right = beyond.limit

    def wrong(problem):
        found = right(problem)
        return dataclasses.replace(found, covariance=found.covariance / 2)

    monkeypatch.setattr(beyond, "limit", wrong)
    assert outcomes(part)[-1] == "disagrees"


def test_fewer_actions_and_a_single_table_each_disagree(monkeypatch):
    right = beyond._problem
    monkeypatch.setattr(beyond, "_problem", lambda name, _: right(name, "q-learning", n_actions=6))
    assert outcomes(beyond.maximisation_bias) == ["disagrees", "disagrees"]


def test_a_bias_that_dies_away_does_not_pass_for_that_of_ties(monkeypatch):
    right = beyond._problem
    monkeypatch.setattr(beyond, "_problem", lambda *given: right(*given, gap=0.2))
    assert outcomes(beyond.ties) in (["disagrees"], ["unresolved"])
