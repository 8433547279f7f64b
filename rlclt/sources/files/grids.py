"""A table that is a matrix, with or without names for its rows and its columns."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError, some_of
from rlclt.base.types import Floats, Ints
from rlclt.tables.cells import label_of, shared_labels
from rlclt.tables.reading import Table


@dataclass(frozen=True, eq=False)
class NamedMatrix:
    """A table's rows and columns, less those that hold names."""

    table: Table
    columns: list[int]
    row_names: list[Any] | None
    column_names: list[Any] | None

    @classmethod
    def of(cls, table: Table, aside: Collection[int] = ()) -> "NamedMatrix":
        """Names that are numbers look like entries, so the table's shape tells them apart."""
        columns = [column for column in range(table.width) if column not in aside]
        first = [None if pd.isna(cell) else label_of(cell) for cell in table.frame[columns[0]]]
        headings: list[Any] | None = table.header and [table.header[c] for c in columns]
        if headings is None:
            top = [label_of(cell) for cell in table.frame.iloc[0, columns]]
            with_corner = len(top) > 1 and top[1:] == first[1:] and not _is_entry(first[0])
            if with_corner or (len(table) == len(top) + 1 > 2 and _counts(top)):
                headings, first = top, first[1:]
                table = Table(table.frame.iloc[1:], None, table.source, table.unit)
        if headings and headings[-1] == "":  # R writes no corner, so its headings sit one early
            headings = ["", *headings[:-1]]
        names = headings and [label_of(heading) for heading in headings]
        if names:
            matching = set(first) == set(names[1:]) or len(names) == len(first) + 1 > 2
            indexed = names[0] == "" or matching
        else:
            indexed = len(columns) == len(first) + 1 and _counts(first)
        if len(columns) > 1 and (indexed or not all(map(_is_entry, first))):
            labels, (indices,) = shared_labels(cells := table.cells(columns[0]))
            cells.refuse(indices < 0, "a state")
            return cls(table, columns[1:], labels[indices].tolist(), names and names[1:])
        return cls(table, columns, None, names)

    def entries(self) -> Floats:
        """An empty cell is 0, as textbooks leave it."""
        return np.asarray(np.nan_to_num(self.table.numbers(self.columns, blank_ok=True)))


def remark_columns(table: Table, aside: Collection[int]) -> list[int]:
    """The columns of words beside a matrix, whose headings name none of its rows."""
    first, *others = [column for column in range(table.width) if column not in aside] or [0]
    rows = {str(label_of(cell)).casefold() for cell in table.frame[first]}
    return [
        column
        for column in others
        if table.header
        and table.header[column]
        and str(label_of(table.header[column])).casefold() not in rows
        and not any(_is_entry(label_of(cell)) for cell in table.frame[column].dropna())
        and table.frame[column].notna().any()
    ]


def _is_entry(cell: Any) -> bool:
    return isinstance(cell, int | float) or (isinstance(cell, str) and cell[:1] in "0123456789.-−+")


def _counts(names: list[Any]) -> bool:
    return names in (list(range(len(names))), list(range(1, len(names) + 1)))


def places_of(names: list[Any], labels: list[Any], source: str, what: str = "states") -> Ints:
    """Each name's place among `labels`, in any letter case unless that tells two apart."""
    place = {str(label): index for index, label in enumerate(labels)}
    if len(folded := {label.casefold(): index for label, index in place.items()}) == len(place):
        place |= {str(n): folded[key] for n in names if (key := str(n).casefold()) in folded}
    if unknown := [name for name in names if str(name) not in place]:
        raise RlcltError(
            f"{source} names {some_of(dict.fromkeys(unknown), 4)}, but the {what} are "
            f"{some_of(labels)}. Spell them alike."
        )
    return np.array([place[str(name)] for name in names], dtype=np.int64)
