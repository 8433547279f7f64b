"""The one reader of tables: policies, features, chains and logs, as people really save them."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base import limits
from rlclt.base.errors import RlcltError, some_of
from rlclt.base.files import readable
from rlclt.tables.cells import Cells, is_number, label_of

# A comma comes late, because it also turns up inside numbers.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_SAMPLED_LINES = 60
_CHUNK_CELLS = 2**21


def normalised(name: object) -> str:
    """A column's name without its case, spacing or hyphens.

    >>> normalised(" Next-State "), normalised("nextState")
    ('nextstate', 'nextstate')
    """
    return re.sub(r"[\s_-]+", "", str(name)).lower()


@dataclass(frozen=True, eq=False)
class Table:
    """Cells by column. The frame's index holds each row's line, or its row number."""

    frame: pd.DataFrame
    header: list[str] | None
    source: str
    unit: str = "row"

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str) -> "Table":
        numbered = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        return cls(numbered, [str(name) for name in frame.columns], source)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def width(self) -> int:
        return int(self.frame.shape[1])

    def place(self, row: Any) -> str:
        return f"{self.source}, {self.unit} {self.frame.index[row]}"

    def cells(self, column: int) -> Cells:
        name = (
            self.header[column] if self.header and self.header[column] else f"column {column + 1}"
        )
        return Cells(self.frame, column, name, self.place)

    def numbers(self, columns: Collection[int], blank_ok: bool = False) -> np.ndarray:
        return np.column_stack([self.cells(column).numbers(blank_ok) for column in columns])

    def find(self, spellings: Collection[str]) -> Cells | None:
        """The column with one of these normalised names, if there is one."""
        found = [i for i, name in enumerate(self.header or []) if normalised(name) in spellings]
        cells = [self.cells(column) for column in found]
        if len(cells) > 1 and not all(cells[0].series.equals(each.series) for each in cells):
            names = some_of(repr(each.name) for each in cells)
            raise RlcltError(f"In {self.source}, the columns {names} mean the same. Keep one.")
        return cells[0] if cells else None

    def led_by(self, spellings: Collection[str]) -> "Table":
        """The table with the column of one of these names first, if it has one."""
        found = self.find(spellings)
        if found is None or self.header is None:
            return self
        order = [found.column, *(i for i in range(self.width) if i != found.column)]
        frame = self.frame[order].set_axis(range(self.width), axis=1)
        return Table(frame, [self.header[i] for i in order], self.source, self.unit)

    def require(self, spellings: Mapping[str, Collection[str]], name: str) -> Cells:
        found = self.find(spellings[name])
        if found is None:
            present = some_of(self.header, 12) if self.header else "not named"
            raise RlcltError(
                f"{self.source} has no {name} column; its columns are {present}. Add or rename one."
            )
        return found


def read_table(path: str | Path, known: Collection[str] = ()) -> Table:
    """A text or Parquet table. A header is a row with two `known` names, or else of words."""
    file = readable(path)
    try:
        if file.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(file)
        return _read_text(file, known)
    except UnicodeDecodeError as error:
        raise RlcltError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (ValueError, OSError, csv.Error) as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise RlcltError(f"Cannot read {path} as a table: {cause}. Correct the file.") from error


def _read_parquet(file: Path) -> Table:
    from pyarrow import parquet

    described = parquet.read_metadata(file)
    _require_size(described.num_rows * described.num_columns, file)
    frame = pd.read_parquet(file)
    return Table.of(frame.reset_index(drop=not any(frame.index.names)), str(file))


def _require_size(cells: int, file: Path) -> None:
    limits.require_within(cells, limits.MAX_TABLE_CELLS, f"cells in {file}", "Use part of it.")


def _read_text(file: Path, known: Collection[str]) -> Table:
    with file.open(encoding="utf-8-sig") as text:
        lines = enumerate(iter(lambda: text.readline(2**20), ""))
        sample = dict(
            itertools.islice((p for p in lines if p[1].strip("\t;|, \n")), _SAMPLED_LINES)
        )
    if any("\0" in line for line in sample.values()):
        raise RlcltError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    sample = {number: line for number, line in sample.items() if not line.startswith("sep=")}
    if not sample:
        raise RlcltError(f"{file} is empty. Give a table.")
    separator = _separator(list(sample.values()))
    rows = {number: _split(line, separator) for number, line in sample.items()}
    header, first = _header(rows, known)
    width = max([len(header or []), *(len(row) for number, row in rows.items() if number >= first)])
    chunks, cells = [], 0
    with pd.read_csv(
        file,
        sep=r"\s+" if separator == " " else separator,
        encoding="utf-8-sig",
        names=range(width),
        index_col=False,
        skiprows=first,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        chunksize=max(_CHUNK_CELLS // width, 1),
    ) as reader:
        for chunk in reader:
            _require_size(cells := cells + chunk.size, file)
            chunks.append(_compact(chunk))
    frame = pd.concat(chunks)
    frame.index += first + 1
    names = [*(header or []), *[""] * width][:width]
    used = [column for column in frame if names[column] or frame[column].notna().any()]
    if frame.empty or not used:
        raise RlcltError(f"{file} has a header but no rows. Give a table.")
    frame = frame[used].set_axis(range(len(used)), axis=1)
    return Table(frame, header and [names[column] for column in used], str(file), "line")


def _compact(chunk: pd.DataFrame) -> pd.DataFrame:
    blank = chunk.isna().all(axis=1)
    chunk = chunk[~blank] if blank.any() else chunk
    for column in chunk.select_dtypes("int64"):
        chunk[column] = pd.to_numeric(chunk[column], downcast="integer")
    return chunk


def _split(line: str, separator: str) -> list[str]:
    source = line.strip() if separator == " " else line
    return [
        c.strip() for c in next(csv.reader([source], delimiter=separator, skipinitialspace=True))
    ]


def _separator(lines: list[str]) -> str:
    """The first that splits most of the later lines, which are past any title, into equal rows."""
    later = lines[len(lines) // 2 :]
    for separator in _SEPARATORS:
        width, count = Counter(len(_split(line, separator)) for line in later).most_common(1)[0]
        if width > 1 and count >= len(later) / 2:
            return separator
    return ","


def _header(rows: dict[int, list[str]], known: Collection[str]) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the number of lines before the first row of data."""
    for number, row in rows.items():
        if sum(normalised(cell.lstrip("#")) in known for cell in row) >= 2:
            return [row[0].lstrip("# "), *row[1:]], number + 1
    width = sum(map(bool, list(rows.values())[-1]))
    above: list[str] | None = None
    for number, row in rows.items():
        filled = [cell for cell in row if cell]
        numeric = sum(map(is_number, filled))
        if _numbers_its_columns(row, list(rows.values())[-1]):
            return row, number + 1
        if numeric and numeric >= len(filled) - (width > 1) and 2 * len(filled) > width:
            return above, number
        above = row if len(filled) >= max(width - 1, min(width, 2)) else None
    first = next(iter(rows))
    return rows[first], first + 1


def _numbers_its_columns(row: list[str], last_row: list[str]) -> bool:
    """pandas leaves the corner blank, or names it, beside columns numbered from 0."""
    names = sorted(str(label_of(cell)) for cell in row[1:] if cell)
    named = len(names) > 1 and not is_number(row[0]) and is_number(last_row[0])
    return bool(names) and names == sorted(map(str, range(len(names)))) and (named or not row[0])
