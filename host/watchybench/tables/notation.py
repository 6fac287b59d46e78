"""How people write numbers, missing values and names in cells."""

import math
import re
import unicodedata
from collections.abc import Iterable

from watchybench.tables.table import DecimalMark

MISSING = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "null")
"""In lower case."""
_WORDS = (
    dict.fromkeys(MISSING, math.nan)
    | {"true": 1.0, "false": 0.0}
    | {sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity", "nan")}
)
_SPACING = str.maketrans("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'", "    ")
_EXPONENT = r"(?:e[+-]?\d+)?"
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number. Empty for any other text."""
    text = cell.strip().lower().translate(_SPACING).replace("\N{MINUS SIGN}", "-")
    if text in _WORDS:
        return dict.fromkeys(_NUMBER, _WORDS[text])
    return {
        mark: float(text.replace(" ", "").replace(group, "").replace(mark, "."))
        for mark, group in (".,", ",.")
        if _NUMBER[mark].fullmatch(text)
    }


def number(cell: str, decimal: DecimalMark) -> float:
    """The cell's value, and NaN if it is missing. A ValueError's message completes "The cell ..."."""
    values = readings(cell)
    if not values:
        raise ValueError("is not a number")
    if not decimal.shown and len(values) == 2 and ("," if decimal.mark == "." else ".") in cell:
        small, large = sorted(values.values(), key=abs)
        raise ValueError(f"could be {small:g} or {large:g}, and the first rows do not show which")
    return values.get(decimal.mark, next(iter(values.values())))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    return not is_missing(cell) and bool(readings(cell))


def decimal_mark(cells: Iterable[str], separator: str) -> DecimalMark:
    """The one mark shown by cells that have only one reading, such as 0,25 and 1234.5."""
    shown = {mark for cell in cells if len(values := readings(cell)) == 1 for mark in values if mark in cell}
    if len(shown) == 1:
        return DecimalMark("," if "," in shown else ".")
    return DecimalMark("," if separator == ";" else ".", shown=False)


def folded(name: object) -> str:
    """What is left of a name without its case and spacing. LightGBM stores spaces as underscores."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())
