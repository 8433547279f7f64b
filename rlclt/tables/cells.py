"""A column's cells as numbers, truth values or labels. A bad cell is named by its line."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlclt.base.errors import RlcltError
from rlclt.base.types import Array, Bools, Floats, Ints

_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?(/\d+| ?%)?|[-+]?(nan|inf)", re.I)
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+")
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "0,0"), False
)
NO_LABEL = -1


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


@dataclass(frozen=True, eq=False)
class Cells:
    frame: pd.DataFrame
    column: int
    name: str
    place: Callable[[Any], str]

    @property
    def series(self) -> pd.Series:
        return self.frame[self.column]

    def refuse(self, bad: Bools, wanted: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            cell = self.series.iloc[row]
            found = "is empty" if np.all(pd.isna(cell)) else f"is {str(cell)[:40]!r}"
            raise RlcltError(f"{self.place(row)}: {self.name} {found}, but must be {wanted}.")

    def numbers(self, blank_ok: bool = False) -> Floats:
        if pd.api.types.is_numeric_dtype(self.series):
            values = self.series.to_numpy(dtype=np.float64, na_value=np.nan)
            blank = np.isnan(values)
        else:
            codes, texts = _distinct(self.series)
            self._refuse_if_ambiguous(codes, texts)
            values = np.array([*map(_number, texts), np.nan])[codes]
            blank = codes < 0
        self.refuse(~np.isfinite(values) & ~(blank & blank_ok), "a finite number")
        return np.asarray(values)

    def _refuse_if_ambiguous(self, codes: Ints, texts: list[str]) -> None:
        """1,234 may be a thousand or a little over one. Other cells usually tell which."""
        if not any(_GROUPED.fullmatch(text) for text in texts):
            return
        worded = self.frame.select_dtypes(exclude=["number", "bool"])
        every = [t for column in worded for t in _distinct(worded[column])[1] if is_number(t)]
        decimals = {mark for t in every if not _GROUPED.fullmatch(t) for mark in ",." if mark in t}
        decimals = decimals or {"."}
        unsure = [bool(_GROUPED.fullmatch(t)) and decimals != set(t) & {",", "."} for t in texts]
        self.refuse(
            np.array([*unsure, False])[codes],
            "written without a thousands separator, and with a decimal point",
        )

    def truths(self, blank_is_false: bool = False) -> Bools:
        codes, texts = _distinct(self.series)
        meanings = [_TRUTHS.get(text.lower(), -1) for text in texts]
        values = np.array([*meanings, 0 if blank_is_false else -1], np.int8)[codes]
        self.refuse(values < 0, "true or false")
        return np.asarray(values == 1)


def _distinct(series: pd.Series) -> tuple[Ints, list[str]]:
    if series.dtype == object and isinstance(series.iloc[0], list | np.ndarray):
        series = series.map(lambda cell: cell if cell is None else tuple(np.ravel(cell).tolist()))
    codes, distinct = pd.factorize(series)
    return codes.astype(np.int32), [str(cell).strip() for cell in distinct]


def _number(text: str) -> float:
    """NaN for what is not a number.

    >>> [_number(text) for text in ("0,75", "−2", "25%", "1/4")]
    [0.75, -2.0, 0.25, 0.25]
    """
    top, _, bottom = text.replace("−", "-").replace(",", ".").replace("%", "/100").partition("/")
    try:
        return float(top) / float(bottom or 1) if is_number(text) else np.nan
    except (ValueError, ZeroDivisionError):
        return np.nan


def label_of(value: Any) -> Any:
    """A state's name in one form, whatever wrote it: a number, a tuple of them, or a word.

    >>> [label_of(value) for value in ("7.0", "(13, 2, True)", "[0.5 1. ]", " sun ")]
    [7, (13, 2, 1), (0.5, 1), 'sun']
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str):
        value = value.strip()
        if re.fullmatch(r"-?\d+", value):
            return int(value)
        if re.fullmatch(r"[(\[].*[)\]]", value, re.S):
            try:
                parts = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", value)[1:-1].replace(",", " ").split()
                return label_of([ast.literal_eval(part) for part in parts])
            except (ValueError, SyntaxError):
                return value
        if not np.isfinite(_number(value)) or "/" in value or ("," in value and value[-2:] != ",0"):
            return value
        value = _number(value)
    if isinstance(value, list | tuple):
        return tuple(map(label_of, value))
    return int(value) if isinstance(value, bool | float) and value % 1 == 0 else value


def label_array(labels: Sequence[Any]) -> Array:
    """Labels as one array: of integers if all are, and otherwise of objects."""
    if all(isinstance(label, int) and abs(label) < 2**63 for label in labels):
        return np.array(labels, dtype=np.int64)
    return np.fromiter(labels, dtype=object, count=len(labels))


def labels_from_json(listed: list[Any]) -> Array:
    """JSON turns a tuple into a list."""
    return label_array([tuple(label) if isinstance(label, list) else label for label in listed])


def shared_labels(*columns: Cells) -> tuple[Array, list[Ints]]:
    """The columns' labels in ascending order, and each column as indices, NO_LABEL if blank."""
    found = [_distinct(column.series) for column in columns]
    named = [[label_of(text) for text in texts] for _, texts in found]
    distinct = {label for labels in named for label in labels} - {""}
    try:
        ordered = sorted(distinct)
    except TypeError:
        ordered = sorted(distinct, key=str)
    index = {label: place for place, label in enumerate(ordered)} | {"": NO_LABEL}
    indices = [
        np.array([*(index[label] for label in labels), NO_LABEL], dtype=np.int32)[codes]
        for labels, (codes, _) in zip(named, found, strict=True)
    ]
    return label_array(ordered), indices  # type: ignore[return-value]


def case_warning(labels: Array) -> str:
    """A sentence on two labels that differ only in letter case, if there are such.

    >>> case_warning(label_array(["SUN", "rain", "sun"]))
    'SUN and sun are read as two states: if they are one, spell them alike.'
    """
    seen: dict[str, str] = {}
    for label in labels.tolist() if labels.dtype == object else ():
        if isinstance(label, str) and (other := seen.setdefault(label.casefold(), label)) != label:
            return f"{other} and {label} are read as two states: if they are one, spell them alike."
    return ""
