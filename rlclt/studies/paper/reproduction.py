"""Every result of the paper, measured, as one table and a figure for each."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from rlclt.base import progress
from rlclt.base.checks import as_seed
from rlclt.base.status import Status
from rlclt.base.types import Seed
from rlclt.reports.document import Table, Verdict
from rlclt.studies.common.untyped import Result
from rlclt.studies.paper import paper_recursions, paper_sums
from rlclt.studies.paper.claims import AGREES, FAILS, LOOSE, UNRESOLVED, Claim

_PARTS = (
    paper_sums.theorem_1,
    paper_sums.theorem_2,
    paper_sums.theorem_3,
    paper_recursions.theorem_4,
    paper_recursions.proof,
    paper_recursions.constant_step,
)
_QUICK = 1 / 16


def reproduce(seed: Seed = 0, *, quick: bool = False) -> Result:
    """Measure the claims of Srikant's paper. `quick` takes a sixteenth of the samples."""
    key, claims = as_seed(seed), []
    panels: dict[str, Any] = {}
    with progress.task("Reproducing", len(_PARTS)) as advance:
        for part in _PARTS:
            found = part(key, _QUICK if quick else 1)
            claims += found.claims
            panels |= found.panels
            advance(1)
    columns = {
        "paper": [claim.source for claim in claims],
        "what": [claim.subject for claim in claims],
        "claim": [claim.claimed for claim in claims],
        "measured": [claim.measured for claim in claims],
        "outcome": [claim.outcome for claim in claims],
    }
    note = (
        "Orders are upper bounds: loose means that the measured slope is clearly steeper, or the "
        "value under a third of its bound. Unresolved means that the interval allows either answer."
    )
    rows = [dataclasses.asdict(claim) for claim in claims]
    options = {"seed": key, "quick": quick}
    return Result(
        "reproduce",
        "Srikant, Rates of Convergence in the Central Limit Theorem for Markov Chains",
        _verdict(claims),
        options,
        {"claims": rows, "panels": panels},
        [Table.of("Claims and measurements", columns, note)],
        frame={name: np.array([row[name] for row in rows]) for name in rows[0]},
        experiment={"command": "reproduce", **options},
    )


def _verdict(claims: list[Claim]) -> Verdict:
    counts = Counter(claim.outcome for claim in claims)
    said = (
        f"Of {len(claims)} claims, the measurements agree with {counts[AGREES] + counts[LOOSE]} "
        f"({counts[LOOSE]} of them loosely), cannot resolve {counts[UNRESOLVED]} at this budget, "
        f"and contradict {counts[FAILS]}."
    )
    failed = (
        f" {c.source} claims {c.claimed} for the {c.subject}, but it is {c.measured}."
        for c in claims
        if c.outcome == FAILS
    )
    return Verdict(Status.MEASURED, said + "".join(failed))
