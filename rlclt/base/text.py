"""Numbers as people read them."""

import math


def count(n: float) -> str:
    """A number of steps, in a form that `--steps` also takes.

    >>> count(4096), count(2_500_000), count(1e12)
    ('4096', '2.5e6', '1e12')
    """
    if n < 100_000:
        return f"{n:.0f}"
    mantissa, exponent = f"{n:.2e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def roughly(n: float) -> str:
    """A number of steps, to two digits."""
    return count(float(f"{n:.1e}"))


def short(value: float) -> str:
    """Two digits, with an exponent only where the number would be long without one.

    >>> short(0.0412), short(1.0), short(4940.0), short(3.1e-9)
    ('0.041', '1.0', '4900', '3.1e-09')
    """
    if not math.isfinite(value):
        return "–"
    rounded = float(f"{value:.2g}")
    return f"{rounded:.0f}" if 10 <= abs(rounded) < 1e6 or not rounded else f"{rounded:#.2g}"


def p_value(chance: float) -> str:
    return f"p = {chance:.2g}" if chance >= 1e-16 else "p < 1e-16"


def percent(share: float, replicates: float) -> str:
    """A share of `replicates`, with a decimal only if there are enough of them.

    >>> percent(0.9512, 2000), percent(0.9512, 200)
    ('95.1%', '95%')
    """
    return f"{share:.{int(replicates >= 1000)}%}" if math.isfinite(share) else "–"


def to_error(value: float, error: float) -> str:
    """`value` with only the digits that an uncertainty of `error` supports.

    >>> to_error(0.123456, 0.004), to_error(1234.5, 300)
    ('0.123', '1230')
    """
    if not math.isfinite(value):
        return "–"
    if not 0 < error < math.inf:
        return f"{value:.4g}"
    decimals = -math.floor(math.log10(error / 4))
    rounded = round(value, decimals) + 0.0
    if decimals > 7 or abs(value) >= 1e7:
        digits = decimals + math.floor(math.log10(max(abs(value), error)))
        return f"{value:.{min(max(digits, 0), 12)}e}"
    return f"{rounded:.{max(decimals, 0)}f}"


def with_interval(value: float, low: float, high: float) -> str:
    """An estimate and its interval.

    >>> with_interval(0.41234, 0.3921, 0.4333)
    '0.412 [0.392, 0.433]'
    """
    if not (math.isfinite(low) and math.isfinite(high)):
        return to_error(value, math.nan)
    if low == high:
        return f"{value:.3g}"
    error = (high - low) / 2
    return f"{to_error(value, error)} [{to_error(low, error)}, {to_error(high, error)}]"


def listed(value: object) -> str:
    """A setting, without the brackets and quotes of a list.

    >>> listed(["uniform", "tail"])
    'uniform, tail'
    """
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
