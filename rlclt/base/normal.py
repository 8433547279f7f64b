"""The confidence level that every interval has, and its quantiles."""

from scipy import special

LEVEL = 0.95
Z = float(special.ndtri((1 + LEVEL) / 2))


def student(draws: int) -> float:
    """What takes the place of Z when the deviation is estimated from `draws` values."""
    return float(special.stdtrit(draws - 1, (1 + LEVEL) / 2))
