"""The stated size limits. Input past one is refused before anything large is allocated."""

from rlclt.base.errors import TooLargeError

MAX_FILE_BYTES = 4 * 2**30
MAX_ARRAY_BYTES = 2 * 2**30
MAX_TABLE_CELLS = 400_000_000
MAX_SAMPLES = 20_000_000
MAX_STATES = 2_000_000
MAX_TRANSITIONS = 50_000_000
MAX_FEATURES = 4_096
MAX_CHECKPOINTS = 1_000
MAX_REPLICATES = 100_000_000
MAX_LOGS = 1_000_000
MAX_CONTESTANTS = 10_000
MAX_STEPS = 10**13
MAX_PARAMETERS_FOR_ADVICE = 3_000
"""Past this, Ā's eigenvectors for a forecast, or LSTD's limit, would take a run past 2 GB."""


def require_within(count: float, limit: int, what: str, remedy: str) -> None:
    """Refuse `count` of `what` if that is more than `limit`."""
    if count > limit:
        raise TooLargeError(f"{count:,.0f} {what} is past the limit of {limit:,}. {remedy}")


def require_memory(entries: float, what: str, remedy: str) -> None:
    """Refuse an array of `entries` float64 numbers if it is too large to hold."""
    if 8 * entries > MAX_ARRAY_BYTES:
        raise TooLargeError(
            f"{what} would take {8 * entries / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_ARRAY_BYTES / 2**30:g} GiB for one array. {remedy}"
        )


def require_features(states: int, features: int) -> None:
    """Refuse a dense feature matrix that is too large, before a feature map builds it.

    Args:
        states: Its rows.
        features: Its columns.

    >>> require_features(10, 5_000)
    Traceback (most recent call last):
    rlclt.base.errors.TooLargeError: 5,000 features is past the limit of 4,096. Use fewer.
    """
    require_within(features, MAX_FEATURES, "features", "Use fewer.")
    require_memory(states * features, "The feature matrix", "Use fewer features, or tiles.")
