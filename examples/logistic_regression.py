"""Logistic regression by SGD on Markov data: how wrong are the averaged weights?

The input wanders slowly over five values, and each step brings a fresh label. No logistic curve
fits the labels exactly, so gradients stay correlated for as long as the input stays put.
"""

import numpy as np
from scipy.special import expit

import rlclt

INPUTS = np.linspace(-2, 2, 5)
CHANCE_OF_ONE = np.array([0.1, 0.5, 0.3, 0.8, 0.7])
STAY = 0.9


def logistic_problem(sampling: str = "markov") -> rlclt.Problem:
    """A state is an input with its label, and θ is the intercept and the slope."""
    moves = STAY * np.eye(5) + (1 - STAY) / 5
    labels = np.column_stack([1 - CHANCE_OF_ONE, CHANCE_OF_ONE]).ravel()
    chain = rlclt.Chain.from_matrix(np.kron(moves, np.ones((2, 2))) * labels, np.zeros(10))
    state = chain.transitions.state
    x, y = np.column_stack([np.ones(len(state)), INPUTS[state // 2]]), state % 2

    def gradient(theta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        seen = x[rows]
        return (expit((theta * seen).sum(axis=1)) - y[rows])[:, None] * seen

    return rlclt.Problem.from_function(chain, gradient, theta0=[0, 0], sampling=sampling)


if __name__ == "__main__":
    problem = logistic_problem()
    run = rlclt.evaluate(problem, [20_000], 1_000, averaging="tail", forecast=False)
    print(f"{run.verdict.status}: {run.verdict.text}")
    markov, independent = rlclt.limit(problem), rlclt.limit(logistic_problem("iid"))
    print("θ* =", markov.theta_star.round(4))
    print("Γ =", markov.covariance.round(3).tolist())
    print("With independent data it would be", independent.covariance.round(3).tolist())
