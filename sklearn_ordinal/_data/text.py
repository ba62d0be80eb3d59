"""Text that may not be what it seems: measurements, dates, or one value typed in two ways.

Nothing is parsed here. The patterns only decide whether to stop and ask.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .._utils.messages import listing, warn
from ..exceptions import FeatureWarning, LabelWarning

# Digits with separators, amid signs, brackets, percent or currency symbols.
_DIGITS = r"[^\w<>]*\d[\d\s.,'\u2019]*(e[-+]?\d+)?\W*"
_NUMBER = re.compile(_DIGITS, re.IGNORECASE)
_WITH_UNIT = re.compile(rf"([A-Z]{{3}} |R\$|[<>]=? ?)?{_DIGITS}([^\W\d]{{1,8}}[./]?\w{{0,2}})?")
# What spreadsheets and people write where a number is missing.
_NO_VALUE = re.compile(r"#.+|\W+|n[/.]?a\.?|nan|null|none|missing|-?inf", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}([T ].*)?")

# More distinct values than these are measurements: months and grades stay below.
MAX_NUMERALS, MAX_WITH_UNITS = 12, 30
# Values that are enough to judge a column by.
SAMPLE = 5000


def check_text(name: Any, values: list[Any], n_rows: int) -> None:
    """Refuse measurements that came as text, and warn of dates that did."""
    texts = [str(value).strip() for value in values[:SAMPLE]]
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in texts) > len(texts) > 1:
        warn(
            f"The column {name!r} has dates as text, such as {values[0]!r}, and each was taken "
            "for a category. Convert it with pandas.to_datetime to use its position in time, "
            "or list it in categorical_features.",
            FeatureWarning,
        )
        return
    others = [text for text in texts if not _NUMBER.fullmatch(text)]
    n_numerals = len(texts) - len(others)
    n_with_units = n_numerals + sum(bool(_WITH_UNIT.fullmatch(text)) for text in others)
    many = n_numerals > MAX_NUMERALS or n_with_units > MAX_WITH_UNITS
    seldom_repeat = n_numerals >= 5 and 2 * n_numerals > n_rows
    missing_as_text = n_numerals >= 2 and others and all(map(_NO_VALUE.fullmatch, others))
    if missing_as_text or ((many or seldom_repeat) and 2 * n_with_units > len(texts)):
        raise ValueError(
            f"The column {name!r} looks like numbers, but {text_remedy(values)} If its values "
            "are categories, as postcodes are, list it in categorical_features."
        )


def text_remedy(values: list[Any]) -> str:
    """Name the cell that most likely made a column text, and say how to convert it."""
    texts = [value for value in values if isinstance(value, str)] or values
    cell = next((text for text in texts if not _is_numeral(text)), texts[0])
    return (
        f"it holds text, such as {cell!r}. Clean it and convert it with pandas.to_numeric, "
        "where errors='coerce' turns what is no number into NaN."
    )


def _is_numeral(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True


def lookalikes(values: Iterable[Any]) -> list[list[str]]:
    """Group the strings that differ only by case, spaces or the encoding of a letter."""
    groups = defaultdict(list)
    for value in values:
        if isinstance(value, str):
            words = unicodedata.normalize("NFKC", value).casefold().split()
            groups[" ".join(words)].append(value)
    return [sorted(group) for group in groups.values() if len(group) > 1]


def warn_of_lookalike_values(name: Any, groups: list[list[str]]) -> None:
    """Warn of a column's values that may be one category typed in two ways."""
    if groups:
        warn(
            f"Some values of the column {name!r} differ only by case or spaces: "
            f"{listing(groups)}. They were kept as separate categories. If they are one, clean "
            "the column first, for instance with .str.strip().str.lower().",
            LabelWarning,
        )
