"""A result's experiment as TOML, and its main table as CSV."""

import io
import re
from collections.abc import Mapping
from typing import Any

import tomli_w

from rlclt.reports.document import plain
from rlclt.reports.escaping import for_spreadsheet

EXPERIMENT = "experiment.toml"


def experiment_text(experiment: Mapping[str, Any], name: str = EXPERIMENT) -> str:
    options = {key: value for key, value in plain(experiment).items() if value is not None}
    written = re.sub(
        r"\[\n((?: +[-+.\de]+,\n)+)\]",  # a list of numbers, at one to a line
        lambda found: f"[{' '.join(found[1].split()).removesuffix(',')}]",
        tomli_w.dumps(options),
    )
    command = f"rlclt {options['command']} --experiment {name}"
    return f"# Written by rlclt. Run it again with: {command}\n{written}"


def csv_of(columns: Mapping[str, Any]) -> str:
    import pandas as pd

    frame = pd.DataFrame(columns).rename(columns=for_spreadsheet)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(for_spreadsheet)
    buffer = io.StringIO()
    frame.to_csv(buffer, index=False, lineterminator="\n")
    return buffer.getvalue()
