"""Keeping users' text as text, wherever it is shown. Jinja does the same for HTML."""

import re
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    r"""With control characters spelt out, so that none reaches a terminal.

    >>> print(printable("\x1b[2J"))
    \x1b[2J
    """
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def for_figure(text: object) -> str:
    r"""With dollars escaped, so that Matplotlib reads no mathematics, and cut to a label's length.

    >>> print(for_figure("$x_"))
    \$x_
    """
    shown = printable(text)
    shown = shown if len(shown) <= 70 else shown[:69] + "…"
    return shown.replace("$", r"\$")


def for_spreadsheet(cell: Any) -> Any:
    """With a leading apostrophe where a spreadsheet would otherwise run a formula.

    >>> for_spreadsheet("=1+1"), for_spreadsheet(-1.5)
    ("'=1+1", -1.5)
    """
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell
