"""Text that may not be what it seems: measurements, dates, or one value typed in two ways.

Nothing is parsed here. The patterns only decide whether to stop and ask.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from .._utils.messages import listing, warn
from ..exceptions import FeatureWarning, LabelWarning

# As spreadsheets format numbers: 1,200 or (5.50) or $5 or 12%.
_NUMBER = re.compile(r"[^\w<>]*\d[\d\s.,'\u2019]*(e[-+]?\d+)?\W*", re.IGNORECASE)
# As laboratories, catalogues and banks write them: <0.5 or 12 kg or 90 km/h or EUR 12.50.
# Without its decimals, the last would be a code, such as the course MAT 101.
_PREFIX = r"[<>]|[A-Z]{1,3}(?=\W{1,2}\d+[.,]\d\d)"
_WITH_UNIT = re.compile(rf"({_PREFIX})?{_NUMBER.pattern}([^\W\d]{{1,8}}[./]?\w{{0,2}})?")
# What spreadsheets and people write where a number is missing.
_NO_VALUE = re.compile(r"#.+|\W+|n[/.]?a\.?|nan|null|none|missing|-?inf", re.IGNORECASE)
_DAY, _YEAR, _NAME = r"[0-3]?\d(st|nd|rd|th|er)?", r"(19|20)\d\d", r"[^\W\d]{3,10}"
_DATE_FORMS = (
    r"\d{1,4}([-/.])(\d\d?|[a-z]{3})\1\d{1,4}",  # 2020-01-05, 5/1/20, 05-Jan-20
    rf"({_NAME}\W+)?{_NAME}\W+{_DAY}\W+([\d:]{{8}} \S+ )?{_YEAR}",  # Sun, Jan 05, 2020
    rf"({_NAME}\W+)?{_DAY}\W*(de |of )?{_NAME}\W*(de )?{_YEAR}",  # 5. März 2020, 05JAN2020
    rf"{_YEAR}(\W+{_NAME}\W+{_DAY}|\w ?\d\d?\w ?\d\d?[^\W\d])",  # 2020 Jan 5, 2020年1月5日
)
_DATE = re.compile(rf"(?:{'|'.join(_DATE_FORMS)})([T ,:]+(at )?\d.*)?", re.IGNORECASE)

# More distinct values than these are measurements: months and grades stay below.
MAX_NUMERALS, MAX_WITH_UNITS = 12, 30
# Values that are enough to judge a column by.
SAMPLE = 5000


def are_dates(values: Sequence[Hashable]) -> bool:
    """Tell whether most of these distinct values spell dates, in any usual way."""
    sample = values[:SAMPLE]
    return 2 * sum(bool(_DATE.fullmatch(str(text).strip())) for text in sample) > len(sample) > 1


def check_text(name: Hashable, values: Sequence[Hashable], n_rows: int) -> None:
    """Refuse measurements that came as text, and warn of dates that did."""
    if are_dates(values):
        warn(
            f"The column {name!r} has dates as text, such as {values[0]!r}, and each was taken "
            "for a category. Convert it with pandas.to_datetime to use its position in time, "
            "or list it in categorical_features.",
            FeatureWarning,
        )
        return
    texts = [str(value).strip() for value in values[:SAMPLE]]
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


def text_remedy(values: Sequence[Hashable]) -> str:
    """Name the cell that most likely made a column text, and say how to convert it."""
    texts = [value for value in values if isinstance(value, str)] or values
    cell = next((text for text in texts if not _is_numeral(str(text))), texts[0])
    return (
        f"it holds text, such as {cell!r}. Clean it and convert it with pandas.to_numeric, "
        "where errors='coerce' turns what is no number into NaN."
    )


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def lookalikes(values: Iterable[Hashable]) -> list[list[str]]:
    """Group the strings that differ only by case, spaces or the encoding of a letter."""
    groups = defaultdict(list)
    for value in values:
        if isinstance(value, str):
            words = unicodedata.normalize("NFKC", value).casefold().split()
            groups[" ".join(words)].append(value)
    return [sorted(group) for group in groups.values() if len(group) > 1]


def warn_of_lookalike_values(name: Hashable, groups: list[list[str]]) -> None:
    """Warn of a column's values that may be one category typed in two ways."""
    if groups:
        warn(
            f"Some values of the column {name!r} differ only by case or spaces: "
            f"{listing(groups)}. They were kept as separate categories. If they are one, clean "
            "the column first, for instance with .str.strip().str.lower().",
            LabelWarning,
        )
