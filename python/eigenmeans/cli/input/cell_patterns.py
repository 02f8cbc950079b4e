"""Patterns for numbers, missing values, units and formulas, valid for both ``re`` and DuckDB."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_MISSING = re.compile(r"(?i)|[-?.]|na|#?n/a|<na>|nan|null|none|\\n")
_FORMULA = re.compile(r"^\s*[-+=@].")  # A spreadsheet evaluates this, unless it is a number.
_TIME_OFFSET = r"\s*[-+]([0-9]+ days? \+?)?[0-9]+(:[0-9]{2}){1,2}(\.[0-9]+)?"  # +02:00, -1 days +23:00:00
# Text that denotes a measurement without a value: not detected, below the limit, withheld, #REF!.
_PLACEHOLDER = re.compile(
    r"(?i)[(\[<]? ?(n[./]? ?[adr]\.?|bdl|b?l?lo[dq]|tbd|missing|unknown|pending|err(or)?|failed|invalid|trace"
    r"|not (detected|available|measured|applicable)|no data|[-+]?inf)[)\]]?|#[A-Z/0]+[!?]|[*.-]{2,}"
)
_UNIT = re.compile(
    r"[pnuµμmcdhkMG]?(m|g|s|[lL]|mol|Pa|bar|Hz|Wh?|V|Ah?|J|N|S|Ω|B|cal|eq|U)|[mµμun]M"
    r"|[%‰$€£¥₹°Khdt]|[°º] ?[CFKNEW]"
    r"|(?i:deg(rees?)? ?[cf]?|celsius|rad|sec(ond)?s?|min(ute)?s?|h(ou)?rs?|days?|weeks?|months?|y(ea)?rs?"
    r"|(kilo|centi|milli)?(met(er|re)|gram|lit(er|re))s?|in(ch(es)?)?|ft|feet|mi(les?)?|lbs?|oz|gal|ha|ton(ne)?s?"
    r"|mp[hg]|kph|knots?|[rb]pm|pp[mbt]|psi|psu|ntu|atm|mmhg|dbm?|hp|lux|ohms?|px|percent|pct|counts?|pcs"
    r"|units?|points?|k?(usd|eur|gbp|jpy|chf|cny|inr|cad|aud)|dollars?|euros?)"
)

_DIGIT = "[0-9\uff10-\uff19]"
_GROUP_SEPARATORS = " '\u2019\u00a0\u202f"  # thousands separators other than point and comma
_INDIAN_GROUPING = "[0-9]{1,2}(,[0-9]{2})+,[0-9]{3}"  # 12,34,567
_CURRENCY = "[$€£¥₹]"

# Numeric text, including forms that the parser rejects: 1.5e3, 1 234,5, (12), $5, 40%, 12 kg, <0.1.
_NUMBER_LIKE = re.compile(
    f"[-+\u2212(<>~]?{_CURRENCY}? ?-?"
    f"(({_DIGIT}{{1,3}}([.,{_GROUP_SEPARATORS}]{_DIGIT}{{3}})+|{_INDIAN_GROUPING}|{_DIGIT}+)([.,]{_DIGIT}*)?|[.,]{_DIGIT}+)"
    f"([eE][-+]?[0-9]+)?([-)]|[{_GROUP_SEPARATORS}]?(%|{_CURRENCY})| [A-Za-z°µ]{{1,3}})?"
)
_SINGLE_MARK_NUMBER = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_number_like(cell: str) -> bool:
    """Return whether `cell` is numeric text, possibly with a currency, unit or thousands separators."""
    return _NUMBER_LIKE.fullmatch(cell.strip()) is not None


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing value."""
    return not is_number_like(cell) and not _MISSING.fullmatch(cell.strip())


def is_placeholder(cell: str) -> bool:
    """Return whether `cell` is text such as ``ND`` or ``#REF!``, which replaces a value in a row of data."""
    return is_text(cell) and _PLACEHOLDER.fullmatch(cell.strip()) is not None


def is_unit(cell: str) -> bool:
    """Return whether `cell` is a known unit or a product of units, such as ``(cm)`` or ``mg/m^3``."""
    factors = re.findall(r"[^-\s/*·^()\[\]\d²³¹⁻.]+", cell)
    return bool(factors) and all(map(_UNIT.fullmatch, factors))


def is_formula(cell: str) -> bool:
    """Return whether a spreadsheet would evaluate `cell` as a formula."""
    return _FORMULA.match(cell) is not None and not (is_number_like(cell) or re.fullmatch(_TIME_OFFSET, cell))


def quote_sql_string(text: str) -> str:
    """Quote text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def build_number_like_sql(cell: str) -> str:
    """Return SQL for `is_number_like` of a text expression."""
    return f"regexp_full_match(trim({cell}), {quote_sql_string(_NUMBER_LIKE.pattern)})"


def build_missing_sql(cell: str) -> str:
    """Return SQL for whether a text expression is a missing-value marker."""
    return f"regexp_full_match(trim({cell}), {quote_sql_string(_MISSING.pattern)})"


def build_formula_sql(cell: str) -> str:
    """Return SQL for `is_formula` of a text expression."""
    is_value = (
        f"({build_number_like_sql(cell)} OR regexp_full_match({cell}, {quote_sql_string(_TIME_OFFSET)}))"
    )
    return f"if(regexp_matches({cell}, {quote_sql_string(_FORMULA.pattern)}), NOT {is_value}, false)"


@dataclass(frozen=True)
class NumberFormat:
    """A decimal mark, and whether thousands separators are accepted.

    1,234 and 1.234 are ambiguous, so thousands separators are accepted only with --decimal.
    """

    decimal: str = "."
    thousands: bool = False

    def build_value_sql(self, cell: str) -> str:
        """Return SQL for the value of the text expression `cell`: NULL where it is not a number."""
        return f"TRY_CAST({self.build_normalization_sql(cell)} AS DOUBLE)"

    def build_normalization_sql(self, cell: str) -> str:
        """Return SQL for the text expression `cell` with a decimal point and no thousands separators."""
        thousands_mark = "," if self.decimal == "." else "."
        if self.thousands:
            mark = f"[{thousands_mark}{_GROUP_SEPARATORS}]"
            integer_part = rf"[1-9]\d{{0,2}}({mark}\d{{3}})+" + (
                f"|{_INDIAN_GROUPING}" if thousands_mark == "," else ""
            )
            grouped = rf"\s*[-+]?({integer_part})([{self.decimal}]\d*)?\s*"
            ungrouped = f"regexp_replace({cell}, {quote_sql_string(mark)}, '', 'g')"
            cell = f"if(regexp_full_match({cell}, {quote_sql_string(grouped)}), {ungrouped}, {cell})"
        if self.decimal == ",":
            cell = f"replace(replace({cell}, '.', 'x'), ',', '.')"
        # DuckDB would read the code 2024_01 as 202401.
        return f"replace({cell}, '_', 'x')"


def infer_number_format(cells: Iterable[str], separator: str) -> NumberFormat:
    """Infer the decimal mark from the unambiguous cells."""
    decimal_marks, ambiguous_cells = set(), {}
    for cell in map(str.strip, cells):
        if match := _SINGLE_MARK_NUMBER.fullmatch(cell):
            if _AMBIGUOUS_NUMBER.fullmatch(cell):
                ambiguous_cells[match[1]] = cell
            else:
                decimal_marks.add(match[1])
    # Locales that separate cells by semicolons often use the point as thousands separator.
    if separator == ";" and not decimal_marks and "." in ambiguous_cells:
        raise ValueError(
            f"the point in {ambiguous_cells['.']!r} may mark decimals or thousands. "
            "Name the decimal mark with --decimal point or --decimal comma."
        )
    return NumberFormat("," if decimal_marks == {","} else ".")
