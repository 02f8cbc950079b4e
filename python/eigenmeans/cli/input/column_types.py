"""Distinguishes feature columns from text, IDs, indexes, class labels and dates.

A name alone decides only where it has one meaning. Otherwise the values must agree with it.
"""

import re
from collections.abc import Sequence

import numpy as np

from .column_names import normalize_name
from .table import ColumnArrays, Table

# The name patterns match the result of `_split_words`: lowercase words separated by single spaces.
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=Id$)|[-.]")
_PERSON = (
    "customer|cust|client|user|patient|subject|participant|respondent|employee|emp|student|member|person"
)
_ENTITY = (
    f"{_PERSON}|account|acct|order|invoice|ticket|transaction|policy|contract|case|record|serial|sample|batch"
    "|product|item|part|store|shop|session|tweet|post|job|video|photo|media|movie|team|room|form|object|row"
)
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid|uid|key|identifier|zip|zip ?code|post ?code|postal code)|id .*"
    r"|#|idx|index level \d+|level 0|unnamed: \d+( \d+)?|row ?(n|num|names?)?|cluster( \d+)?"
    rf"|(.* )?({_ENTITY}) ?(id|no|nr|nbr|number|ref|#)|(?!.* of )(.* )?code"
)
# Words that end in "id" without naming an ID.
_ID_HOMOGRAPH = re.compile(r".*(aid|[bg]rid|acid|lipid|uid|[ao]lid|rapid|[mbk]id|vid|oid|rigid)")
_POSSIBLE_ID_NAME = re.compile(rf"(.* )?(no|nr|nbr|ref|pk|sku|serial|\w+id)|(.* )?({_ENTITY}) ?num|{_PERSON}")
# Names of row counters that also name measurements: nitric oxide, or an index of air quality.
_COUNTER_NAME = re.compile(r"no|nr|index")
# ID1 is also a gene, with integer read counts.
_NUMBERED_ID_NAME = re.compile(rf"(.* )?(({_ENTITY})?id|uid|key|identifier) ?\d+")
# A column named `ticket` or `order` can contain the entity's ID or its price.
_ENTITY_NAME = re.compile(rf"({_ENTITY}|booking|reservation|receipt|shipment|claim|loan|card)( ?\d+)?")
_POSSIBLE_CODE_NAME = re.compile(
    r"(.* )?(num|number|phone|telephone|mobile|ssn|isbn|ean|upc|barcode|imei|fips)"
)
_CLASS_WORD = "target|labels?|class|category|group|cluster|segment|type|species|outcome|diagnosis"
_CLASS_NAME = re.compile(rf"{_CLASS_WORD}|ground truth|y (true|pred)")
_POSSIBLE_CLASS_NAME = re.compile(
    rf"(?!(.* )?(per|of|in|to|on) ).* ({_CLASS_WORD})|({_CLASS_WORD}) (\d+|idx|index)"
)
_MEASUREMENT_NAME = re.compile(
    r"\b(age|height|weight|length|width|depth|size|temp|temperature|dose|price|cost|income|score|count"
    r"|quantity|amount|distance|speed|duration|years|days|hours|minutes)\b"
)
# Measurements whose values are often large, distinct integers.
_LARGE_MEASUREMENT_NAME = re.compile(
    r"\b(income|price|cost|salary|salaries|wage|revenue|sales|profit|budget|balance|value|total|gdp|pop"
    r"|population|area|volume|mileage|view|byte)s?\b"
)
_DATE_NAME = re.compile(r"date|(.* )?(date ?time|time ?stamp)")
_POSSIBLE_DATE_NAME = re.compile(r"(.* )?(date|dob)( .*)?|(created|updated) at")
_CUMULATIVE_NAME = re.compile(r"(?!valid|effective).+ to date\b")  # sales_to_date

_SERIAL_DATE_RANGE = 32_874, 51_136  # 1990 to 2040, as spreadsheets count days
_DATE_RANGES = (
    (1_800, 2_100),  # years
    (10_000, 73_051),  # days since 1900 (spreadsheets), 1960 (SAS, Stata) or 1970 (R)
    (190_001, 210_012),  # YYYYMM
    (2_400_000, 2_500_000),  # Julian days
    (19_000_101, 21_001_231),  # YYYYMMDD
    (1.9e13, 2.1e13),  # YYYYMMDDhhmmss
    *((3e8 * 1000**power, 4.1e9 * 1000**power) for power in range(4)),  # Unix time in s, ms, us and ns
)
_MAX_CLASS_COUNT = 20  # More distinct values are classes only if they are numbered densely from 0 or 1.
_MIN_LONG_ID = 1e15  # float64 holds integers exactly only up to 9e15, and no count is this large.
_MIN_DISTINCT_FRACTION = 0.9  # A column of IDs can have a few duplicate rows.
_MIN_EXPECTED_COLLISIONS = 10  # Independent values then have no duplicate with probability exp(-10).
MIN_ROWS_FOR_PATTERN = 8  # Fewer rows can be consecutive, or sum to the last row, by chance.


def find_non_features(table: Table, values: ColumnArrays, missing: ColumnArrays) -> dict[int, str]:
    """Return the reason for each column that is not a feature. Columns not in `missing` are all finite."""
    is_number = {j: ~np.isnan(values[j]) for j in missing}
    filled_counts = {j: np.count_nonzero(~is_missing) for j, is_missing in missing.items()}
    reasons = {j: "empty" for j in missing if not filled_counts[j]}
    mostly_unparsed = [j for j in missing if 2 * np.count_nonzero(is_number[j]) < filled_counts[j]]
    for j, number_like in table.find_number_like(mostly_unparsed).items():
        if 2 * np.count_nonzero(is_number[j] | number_like) < filled_counts[j]:
            reasons[j] = "not numbers"

    for j in values.keys() - reasons.keys():
        if reason := _classify_numeric_column(
            table, j, values[j][is_number[j]] if j in missing else values[j]
        ):
            reasons[j] = reason
    return reasons


def find_possible_serial_dates(X: np.ndarray) -> list[int]:
    """Return the integer columns of `X` that lie in the range of spreadsheet serial dates."""
    min_day, max_day = _SERIAL_DATE_RANGE
    in_range = (X.min(axis=0) >= min_day) & (X.max(axis=0) <= max_day)
    return [j for j in np.flatnonzero(in_range).tolist() if _is_integer(X[:, j])]


def find_possible_identifiers(names: Sequence[str], X: np.ndarray) -> list[int]:
    """Return the columns of the feature matrix `X` that could be either IDs or measurements."""
    return [j for j, name in enumerate(names) if _is_possible_identifier(_split_words(name), X[:, j])]


def _is_possible_identifier(name: str, values: np.ndarray) -> bool:
    if _MEASUREMENT_NAME.search(name) or _LARGE_MEASUREMENT_NAME.search(name):
        return False
    if values.min() < 0 or values.max() >= _MIN_LONG_ID or not _is_integer(values):
        return False
    if _NUMBERED_ID_NAME.fullmatch(name) or name in ("nr", "index"):
        return True
    if name == "no" or _ENTITY_NAME.fullmatch(name):
        return _is_wide(values) or _is_mostly_distinct(values) or _is_counter(values)
    return len(values) >= MIN_ROWS_FOR_PATTERN and _is_wide(values) and _is_mostly_distinct(values)


def _classify_numeric_column(table: Table, column: int, numbers: np.ndarray) -> str | None:
    name = _split_words(table.names[column])
    is_integer = _is_integer(numbers)
    if is_integer and _is_identifier(table, column, name, numbers):
        return "an ID"
    if column in table.non_features:
        return table.non_features[column]
    if name == "null dask index" or name.startswith("index level "):
        return "a stored index"
    if _is_date(name, numbers):
        return "a date"
    if is_integer and _is_class_label(name, numbers):
        return "a class label"
    return "row numbers" if _is_consecutive(numbers) and not _MEASUREMENT_NAME.search(name) else None


def _split_words(name: str) -> str:
    """Convert ``CustomerID``, ``customer.id`` and ``customer_id`` to ``customer id``."""
    return normalize_name(_WORD_BOUNDARY.sub(" ", name))


def _is_identifier(table: Table, column: int, name: str, integers: np.ndarray) -> bool:
    # An index without a name is written back under the name column1.
    if _ID_NAME.fullmatch(name) or (column == 0 and name == "column1" and not table.has_no_names):
        return True
    if not len(integers) or _DATE_NAME.fullmatch(name) or _POSSIBLE_DATE_NAME.fullmatch(name):
        return False
    if np.mean(abs(integers) >= _MIN_LONG_ID) > 0.5 and not _MEASUREMENT_NAME.search(name):
        return table.compute_match_fraction(column, r"-?\d+") == 1  # and not 6.02e23
    low, high = integers.min(), integers.max()
    if low < 0 or not np.isfinite(high):
        return False
    has_fixed_width = bool(low >= 1000) and len(f"{low:.0f}") == len(f"{high:.0f}")
    if _COUNTER_NAME.fullmatch(name) or _NUMBERED_ID_NAME.fullmatch(name):
        if name in ("nr", "index") and _is_mostly_distinct(integers):
            return True
        if has_fixed_width or _is_wide(integers):
            return True
        # Ascending values with repeats could also be a table that is sorted by nitric oxide.
        return _is_counter(integers) and (name != "no" or _is_mostly_distinct(integers))
    if _POSSIBLE_ID_NAME.fullmatch(name) and not _ID_HOMOGRAPH.fullmatch(name):
        return bool(has_fixed_width or low >= 100_000 or _is_mostly_distinct(integers))
    if _ENTITY_NAME.fullmatch(name):
        is_rounded = np.mean(integers % 10 == 0) > 0.9  # as prices often are
        return not is_rounded and _is_wide(integers) and _is_mostly_distinct(integers)
    return bool(_POSSIBLE_CODE_NAME.fullmatch(name) and (has_fixed_width or low >= 1e6))


def _is_mostly_distinct(integers: np.ndarray) -> bool:
    return len(np.unique(integers)) >= _MIN_DISTINCT_FRACTION * len(integers)


def _is_wide(integers: np.ndarray) -> bool:
    """Return whether all `integers` have at least five digits, or most have at least six."""
    return bool(integers.min() >= 10_000 or np.mean(integers >= 100_000) > 0.5)


def _is_counter(integers: np.ndarray) -> bool:
    """Return whether `integers` mostly ascend, or are distinct in too narrow a range to be so by chance."""
    count, steps = len(integers), np.diff(integers)
    # A counter decreases where it restarts, as in concatenated tables.
    if np.count_nonzero(steps > 0) > 4 * np.count_nonzero(steps < 0):
        return True
    # Birthday problem: n independent draws from m values have at least n (n - 1) / 2m expected equal pairs.
    value_count = np.ptp(integers) + 1
    is_dense = value_count == count or count * (count - 1) / (2 * value_count) >= _MIN_EXPECTED_COLLISIONS
    return bool(is_dense and len(np.unique(integers)) == count)


def _is_class_label(name: str, integers: np.ndarray) -> bool:
    is_class_name = _CLASS_NAME.fullmatch(name)
    if not len(integers) or not (is_class_name or _POSSIBLE_CLASS_NAME.fullmatch(name)):
        return False
    classes = np.unique(integers)
    is_numbered = -1 <= classes[0] <= 1 and classes[-1] <= 2 * len(classes)
    has_few_values = len(classes) <= min(_MAX_CLASS_COUNT, len(integers) / 2)
    return bool(is_numbered or (has_few_values and (is_class_name or classes[-1] < 10)))


def _is_date(name: str, numbers: np.ndarray) -> bool:
    if _DATE_NAME.fullmatch(name):
        return True
    if not _POSSIBLE_DATE_NAME.fullmatch(name) or _CUMULATIVE_NAME.match(name):
        return False
    dates = numbers[numbers != 0]  # 0 often denotes a missing date.
    # The margin allows for sentinels such as 99991231.
    return any(
        np.count_nonzero((dates >= low) & (dates <= high)) > 0.8 * len(dates) for low, high in _DATE_RANGES
    )


def _is_integer(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all())


def _is_consecutive(values: np.ndarray) -> bool:
    """Return whether `values` are consecutive integers, in any order."""
    count = len(values)
    if count < MIN_ROWS_FOR_PATTERN or float(values.max()) - float(values.min()) != count - 1:
        return False
    return _is_integer(values) and bool(np.bincount((values - values.min()).astype(np.intp)).all())
