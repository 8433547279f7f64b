"""The confidence level that every interval has, and its normal quantile."""

from statistics import NormalDist

LEVEL = 0.95
Z = NormalDist().inv_cdf((1 + LEVEL) / 2)
